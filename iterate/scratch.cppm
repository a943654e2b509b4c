module;

#include <cstddef>
#include <cstdint>
#include <utility>

#include "tensor/status_macros.h"

export module weft.iterate.scratch;

export import weft.tensor.memory;

namespace weft {

struct ScratchBlock {
  AlignedBytes bytes;
  int64_t size = 0;
};

ScratchBlock& SpareBlock() {
  thread_local ScratchBlock spare;
  return spare;
}

}  // namespace weft

export namespace weft {

// Aligned working memory with arbitrary contents, borrowed from the calling thread. The thread
// keeps the block afterwards, so a repeated operation allocates nothing.
//
// Take one block for all of a job's tasks before starting them: then a failure comes before any
// output is written.
class Scratch {
 public:
  static absl::StatusOr<Scratch> Borrow(int64_t size) {
    Scratch scratch(std::exchange(SpareBlock(), {}));
    if (scratch.block_.size < size || size < 0) {
      WEFT_ASSIGN_OR_RETURN(scratch.block_.bytes, AlignedBytes::Allocate(size));
      scratch.block_.size = size;
    }
    return scratch;
  }

  inline Scratch(Scratch&& other) noexcept : block_(std::exchange(other.block_, {})) {}
  Scratch& operator=(Scratch&&) = delete;
  inline ~Scratch() {
    if (block_.size > 0 && block_.size > SpareBlock().size) SpareBlock() = std::move(block_);
  }

  inline std::byte* data() const { return block_.bytes.data(); }

 private:
  inline explicit Scratch(ScratchBlock block) : block_(std::move(block)) {}

  ScratchBlock block_;
};

}  // namespace weft
