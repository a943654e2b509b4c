module;

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

module weft.tensor.npy;

import weft.tensor.file;
import weft.tensor.npy_header;

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 65535;
constexpr int64_t kChunkBytes = 1 << 18;

// Fills its argument with the file's next bytes.
using ReadBytes = absl::FunctionRef<absl::Status(std::span<std::byte>)>;

// Calls `visit(first, count)` for pieces of the rows of `view`, in order.
template <class Visit>
absl::Status ForEachRun(const AnyView& view, Visit visit) {
  const Shape& shape = view.shape();
  const int64_t most = kChunkBytes / SizeOf(view.type());
  Coordinates at;
  for (int64_t left = shape.element_count(); left > 0;) {
    const int64_t count = std::min(most, shape[0] - at[0]);
    WEFT_RETURN_IF_ERROR(visit(view.bytes() + ByteOffset(at, view.geometry().strides), count));
    left -= count;
    at[0] += count;
    for (int axis = 0; axis + 1 < kMaxRank && at[axis] == shape[axis]; ++at[++axis]) at[axis] = 0;
  }
  return absl::OkStatus();
}

void CopyElements(DataType type, int64_t count, const std::byte* from, int64_t from_stride,
                  std::byte* to, int64_t to_stride) {
  VisitType(type, [=]<class T>(std::type_identity<T>) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride, from + i * from_stride, sizeof(T));
    }
  });
}

// Leaves `size` as the number of bytes after the header.
absl::StatusOr<npy::Header> ReadHeader(int64_t& size, ReadBytes read) {
  const auto take = [&](int64_t count) -> absl::StatusOr<std::string> {
    if (count > size) return absl::DataLossError("the file ends within its header");
    std::string text(count, '\0');
    WEFT_RETURN_IF_ERROR(read(std::as_writable_bytes(std::span(text))));
    size -= count;
    return text;
  };
  WEFT_ASSIGN_OR_RETURN(const std::string magic, take(std::min(size, std::ssize(kMagic))));
  if (magic != kMagic) return absl::InvalidArgumentError("not a .npy file");
  WEFT_ASSIGN_OR_RETURN(const std::string version, take(2));
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    return absl::InvalidArgumentError(absl::StrCat("the version is ", int{version[0]}, ".",
                                                   int{version[1]}, "; expected 1.0, 2.0 or 3.0"));
  }
  WEFT_ASSIGN_OR_RETURN(const std::string length_bytes, take(version[0] == 1 ? 2 : 4));
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxHeaderBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the header has ", length, " bytes; expected at most ", kMaxHeaderBytes));
  }
  WEFT_ASSIGN_OR_RETURN(const std::string text, take(length));
  return npy::ParseHeader(text);
}

// Reads elements whose last axis varies fastest.
absl::Status ReadReversed(const AnyView& view, ReadBytes read) {
  Geometry reversed;
  for (int axis = 0, from = view.shape().rank() - 1; from >= 0; ++axis, --from) {
    reversed.shape.Set(axis, view.shape()[from]);
    reversed.strides[axis] = view.geometry().strides[from];
  }
  const int size = SizeOf(view.type());

  std::vector<std::byte> buffer(kChunkBytes);
  return ForEachRun(view.Rebased(0, reversed), [&](std::byte* first, int64_t count) {
    WEFT_RETURN_IF_ERROR(read(std::span(buffer).first(count * size)));
    CopyElements(view.type(), count, buffer.data(), size, first, reversed.strides[0]);
    return absl::OkStatus();
  });
}

absl::StatusOr<AnyTensor> Read(int64_t size, ReadBytes read, Layout layout) {
  WEFT_ASSIGN_OR_RETURN(const npy::Header header, ReadHeader(size, read));
  WEFT_ASSIGN_OR_RETURN(TensorInfo info, TensorInfo::Create(header.shape, header.type, layout));
  if (info.total_size() != size) {
    return absl::DataLossError(absl::StrCat("the file has ", size, " bytes of data; expected ",
                                            info.total_size(), " for ", header.shape, " of ",
                                            header.type));
  }
  WEFT_ASSIGN_OR_RETURN(AnyTensor tensor, AnyTensor::Create(std::move(info)));
  const std::span<std::byte> bytes = tensor.bytes();
  WEFT_RETURN_IF_ERROR(header.fortran_order ? ReadReversed(tensor, read) : read(bytes));
  if (header.big_endian) {
    for (auto element = bytes.begin(); element != bytes.end(); element += SizeOf(header.type)) {
      std::reverse(element, element + SizeOf(header.type));
    }
  }
  return tensor;
}

absl::Status WriteElements(const AnyView& view, OutputFile& file) {
  const int size = SizeOf(view.type());
  if (view.geometry().IsDense(size)) {
    return file.Write({view.bytes(), static_cast<size_t>(view.shape().element_count() * size)});
  }
  std::vector<std::byte> buffer(kChunkBytes);
  return ForEachRun(view, [&](const std::byte* first, int64_t count) {
    CopyElements(view.type(), count, first, view.geometry().strides[0], buffer.data(), size);
    return file.Write(std::span(buffer).first(count * size));
  });
}

}  // namespace

absl::StatusOr<AnyTensor> ReadNpy(const std::string& path, Layout layout) {
  WEFT_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  absl::StatusOr<AnyTensor> tensor =
      Read(file.size(), [&](std::span<std::byte> to) { return file.Read(to); }, layout);
  if (tensor.ok()) return tensor;
  return absl::Status(tensor.status().code(), absl::StrCat(path, ": ", tensor.status().message()));
}

absl::StatusOr<AnyTensor> ParseNpy(std::span<const std::byte> file, Layout layout) {
  const auto read = [&](std::span<std::byte> to) {
    std::ranges::copy(file.first(to.size()), to.begin());
    file = file.subspan(to.size());
    return absl::OkStatus();
  };
  return Read(std::ssize(file), read, layout);
}

absl::Status WriteNpy(const std::string& path, const AnyView& view) {
  WEFT_RETURN_IF_ERROR(view.ValidateInput("view"));
  WEFT_ASSIGN_OR_RETURN(std::string header, npy::FormatHeader(view.type(), view.shape()));
  // The magic, the version, two bytes of length and the header fill a multiple of 64 bytes.
  const size_t before = kMagic.size() + 4;
  header.resize((before + header.size()) / 64 * 64 + 63 - before, ' ');
  header += '\n';
  const char fields[] = {1, 0, static_cast<char>(header.size()),
                         static_cast<char>(header.size() >> 8)};
  const std::string start = absl::StrCat(kMagic, std::string_view(fields, 4), header);

  WEFT_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  WEFT_RETURN_IF_ERROR(file.Write(std::as_bytes(std::span(start))));
  WEFT_RETURN_IF_ERROR(WriteElements(view, file));
  return file.Commit();
}

}  // namespace weft
