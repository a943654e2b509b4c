// Whatever a constructor accepts as explicit strides stays inside the memory that it was given.

#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

#include "dlpack/dlpack.h"

import weft.iterate.copy;
import weft.iterate.window;
import weft.tensor;
import weft.tensor.adapters.dlpack;

namespace weft {
namespace {

constexpr int64_t kMemoryBytes = 1024;

void Require(bool holds) {
  if (!holds) std::abort();
}

void Require(const absl::Status& status) {
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  Require(status.ok());
}

// Small, near a power of two, or anything.
int64_t TakeNumber(FuzzedDataProvider& input) {
  const auto kind = input.ConsumeIntegral<uint8_t>();
  if (kind == 255) return input.ConsumeIntegral<int64_t>();
  const int64_t small = input.ConsumeIntegral<int8_t>();
  return kind < 192 ? small : static_cast<int64_t>((uint64_t{1} << (kind % 64)) + small);
}

// Reads every element, under AddressSanitizer's eye.
void ReadAll(const AnyView& view) {
  Require(view.ValidateInput("view"));
  if (view.shape().element_count() > 4 * kMemoryBytes) return;
  absl::StatusOr<TensorInfo> info = TensorInfo::Create(view.shape(), view.type(), view.layout());
  if (!info.ok()) return Require(view.shape().empty());
  AnyTensor dense = AnyTensor::Create(*info).value();
  Require(Copy(view, dense));
}

void FuzzWrap(FuzzedDataProvider& input, const Geometry& given) {
  Geometry geometry = given;
  if (input.ConsumeBool()) {
    geometry.margin = {TakeNumber(input), TakeNumber(input), TakeNumber(input), TakeNumber(input)};
  }
  std::vector<uint16_t> memory(kMemoryBytes / 2);
  const auto view = StridedView<uint16_t>::Wrap(memory, geometry, TakeNumber(input));
  if (!view.ok()) return;
  ReadAll(*view);
  const int axis = input.ConsumeIntegralInRange(0, kMaxRank - 1);
  if (const auto flipped = Flip(*view, axis); flipped.ok()) ReadAll(*flipped);
  if (const auto slice = Slice(*view, axis, TakeNumber(input)); slice.ok()) ReadAll(*slice);
  if (const auto merged = Reshape(*view, view->shape().Collapsed(2, axis)); merged.ok()) {
    ReadAll(*merged);
  }
}

void FuzzInfo(FuzzedDataProvider& input, const Geometry& geometry) {
  const auto type =
      static_cast<DataType>(input.ConsumeIntegralInRange(0, static_cast<int>(DataType::kQAsymm16)));
  const int64_t numbers[] = {TakeNumber(input), TakeNumber(input), TakeNumber(input)};
  const auto info = TensorInfo::CreateStrided(geometry.shape, numbers[0], type, geometry.strides,
                                              numbers[1], numbers[2], geometry.layout);
  if (!info.ok() || info->total_size() > 4 * kMemoryBytes) return;
  AnyTensor tensor = AnyTensor::Create(*info).value();
  ReadAll(tensor);
  // Its elements were promised to be distinct.
  const AnyView view = tensor.view();
  for (const Coordinates at : Window::Of(view.shape())) {
    std::byte& first = view.bytes()[ByteOffset(at, view.geometry().strides)];
    Require(first == std::byte{0});
    first = std::byte{1};
  }
}

void FuzzPlanes(FuzzedDataProvider& input, const Geometry& geometry) {
  std::vector<uint8_t> memory(kMemoryBytes);
  const auto format =
      static_cast<Format>(input.ConsumeIntegralInRange(0, static_cast<int>(Format::kYuv444)));
  const auto planes = WrapPlanes(std::span(memory), format, geometry.shape[0], geometry.shape[1],
                                 geometry.strides[0]);
  if (!planes.ok()) return;
  for (const AnyView& plane : {AnyView(planes->y()), AnyView(planes->u()), AnyView(planes->v())}) {
    ReadAll(plane);
  }
}

// DLPack does not say how much memory there is, so only a view that fits is read.
void FuzzDlpack(FuzzedDataProvider& input, const Geometry& geometry) {
  std::vector<uint64_t> memory(kMemoryBytes / 8);
  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];
  for (int axis = 0; axis < kMaxRank; ++axis) {
    shape[axis] = geometry.shape[axis];
    strides[axis] = geometry.strides[axis];
  }
  const DLDataType type{input.ConsumeIntegral<uint8_t>(), input.ConsumeIntegral<uint8_t>(), 1};
  const auto view = FromDlpack({memory.data(),
                                {kDLCPU, 0},
                                geometry.shape.rank(),
                                type,
                                shape,
                                input.ConsumeBool() ? strides : nullptr,
                                kMemoryBytes / 2});
  if (!view.ok()) return;
  const ByteRange span = view->geometry().Span(SizeOf(view->type()));
  if (span.begin >= -kMemoryBytes / 2 && span.end <= kMemoryBytes / 2) ReadAll(*view);
}

}  // namespace
}  // namespace weft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  constexpr std::array kTargets = {weft::FuzzWrap, weft::FuzzInfo, weft::FuzzPlanes,
                                   weft::FuzzDlpack};
  const auto fuzz = input.PickValueInArray(kTargets);
  weft::Geometry geometry;
  geometry.layout = input.ConsumeBool() ? weft::Layout::kNhwc : weft::Layout::kNchw;
  for (int axis = 0, rank = input.ConsumeIntegralInRange(0, weft::kMaxRank); axis < rank; ++axis) {
    geometry.shape.Set(axis, weft::TakeNumber(input));
    geometry.strides[axis] = weft::TakeNumber(input);
  }
  fuzz(input, geometry);
  return 0;
}
