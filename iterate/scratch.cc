module;

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "tensor/status_macros.h"

module weft.iterate.scratch;

import weft.iterate.per_thread;
import weft.tensor.poison;

namespace weft {

absl::StatusOr<Scratch> Scratch::Borrow(int64_t size) {
  Scratch scratch;
  Block& block = scratch.block_;
  if (Block* const spare = PerThread<Block>()) block = std::exchange(*spare, {});
  if (block.size < size || size < 0) {
    WEFT_ASSIGN_OR_RETURN(block.bytes, AlignedBytes::Allocate(size));
    block.size = size;
  }
  const std::span<std::byte> all(scratch.data(), block.size);
  PoisonAllBut(all, all.first(size));
  return scratch;
}

void Scratch::GiveBack() {
  Block* const spare = PerThread<Block>();
  if (spare != nullptr && block_.size > spare->size) *spare = std::move(block_);
}

}  // namespace weft
