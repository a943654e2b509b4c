module;

#include <cstddef>
#include <cstdint>
#include <utility>

export module weft.iterate.scratch;

export import weft.tensor.memory;

export namespace weft {

// Aligned working memory with arbitrary contents, borrowed from the calling thread. The thread
// keeps the block afterwards, so a repeated operation allocates nothing.
//
// Take one block for all of a job's tasks before starting them: then a failure comes before any
// output is written.
class Scratch {
 public:
  // ResourceExhausted if the memory cannot be had.
  static absl::StatusOr<Scratch> Borrow(int64_t size);

  inline Scratch(Scratch&& other) noexcept : block_(std::exchange(other.block_, {})) {}
  Scratch& operator=(Scratch&&) = delete;
  inline ~Scratch() {
    if (block_.size > 0) GiveBack();
  }

  inline std::byte* data() const { return block_.bytes.data(); }

 private:
  struct Block {
    AlignedBytes bytes;
    int64_t size = 0;
  };

  inline Scratch() = default;
  void GiveBack();

  Block block_;
};

}  // namespace weft
