module;

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

module weft.tensor.memory;

import weft.tensor.poison;

namespace weft {

absl::StatusOr<AlignedBytes> AlignedBytes::Allocate(int64_t size) {
  const size_t with_slack = static_cast<size_t>(size) + kAlignment;
  AlignedBytes bytes;
  // calloc leaves large blocks untouched until they are used, which aligned_alloc and memset do
  // not.
  if (size >= 0) bytes.block_.reset(std::calloc(with_slack, 1));
  if (bytes.block_ == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", size, " bytes"));
  }
  PoisonAllBut({static_cast<std::byte*>(bytes.block_.get()), with_slack},
               {bytes.data(), static_cast<size_t>(size)});
  return bytes;
}

}  // namespace weft
