// Any bytes are refused as a .npy file, or give a tensor that holds exactly the file's data.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <span>

import weft.tensor.npy;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::span file(data, size);
  const absl::StatusOr<weft::AnyTensor> tensor = weft::ParseNpy(std::as_bytes(file));
  if (!tensor.ok()) return 0;
  const std::span values(reinterpret_cast<const uint8_t*>(tensor->bytes().data()),
                         tensor->bytes().size());
  if (!tensor->view().ValidateInput("tensor").ok() || values.size() >= size) std::abort();
  // Byte order and Fortran order only rearrange the bytes.
  const auto sum = [](std::span<const uint8_t> bytes) {
    return std::accumulate(bytes.begin(), bytes.end(), uint64_t{0});
  };
  if (sum(values) != sum(file.last(values.size()))) std::abort();
  return 0;
}
