module;

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "tensor/status_macros.h"

module weft.gles.statistics;

import weft.gles.fill;
import weft.gles.glsl;
import weft.gles.kernel;
import weft.gles.mapping;

namespace weft::gles {
namespace {

using internal::Word;

// A group counts some rows of one channel in shared memory, and then adds to the totals.
constexpr std::string_view kHistogram = R"(
layout(local_size_x = 128) in;
// u[0] is (offset, width, height, rows in all), u[1] the strides of x, y, channel and batch, and u[2]
// (rows in a group, columns in a group, groups across, groups in a channel).
uniform ivec4 u[4];
layout(std430, binding = 0) readonly buffer Image { uint words[]; };
layout(std430, binding = 1) buffer Totals { uint totals[]; };
shared uint counts[256];

void Count(uint word, int byte) { atomicAdd(counts[bitfieldExtract(word, 8 * byte, 8)], 1u); }

void main() {
  int lane = int(gl_LocalInvocationID.x);
  int channel = GroupIndex() / u[2].w;
  int tile = GroupIndex() % u[2].w;
  counts[lane] = counts[lane + 128] = 0u;
  memoryBarrierShared();
  barrier();

  int left = tile % u[2].z * u[2].y;
  int width = min(u[0].y - left, u[2].y);
  int top = tile / u[2].z * u[2].x;
  int bottom = channel < u[3].x ? min(top + u[2].x, u[0].w) : top;
  for (int row = top; row < bottom; ++row) {
    int start = u[0].x + left * u[1].x + row % u[0].z * u[1].y + channel * u[1].z + row / u[0].z * u[1].w;
    int whole = u[1].x == 1 && (start & 3) == 0 ? width / 4 : 0;
    for (int i = lane; i < whole; i += 128) {
      uint word = words[(start >> 2) + i];
      Count(word, 0), Count(word, 1), Count(word, 2), Count(word, 3);
    }
    for (int x = 4 * whole + lane; x < width; x += 128) {
      int at = start + x * u[1].x;
      Count(words[at >> 2], at & 3);
    }
  }
  memoryBarrierShared();
  barrier();
  for (int value = lane; value < 256; value += 128) {
    if (counts[value] != 0u) atomicAdd(totals[256 * channel + value], counts[value]);
  }
}
)";

constexpr int64_t kPixelsInGroup = 1 << 14;

absl::Status RunOnGpu(const AnyView& image, image_ops::StripKernel kernel,
                      const weft::AnyView& first, const weft::AnyView& second) {
  const auto like = [&](const weft::AnyView& host) {
    return AnyView::Temporary(image.context(), host.type(), host.shape(), host.layout());
  };
  WEFT_RETURN_IF_ERROR(image.ValidateInput("image"));
  WEFT_ASSIGN_OR_RETURN(const AnyView a, like(first));
  WEFT_ASSIGN_OR_RETURN(const AnyView b, like(second));
  WEFT_RETURN_IF_ERROR(Run(kernel, image, Outputs(a, b)));
  WEFT_RETURN_IF_ERROR(Download(a, first));
  return Download(b, second);
}

}  // namespace

absl::StatusOr<std::vector<Extremes>> MinMax(const AnyView& image) {
  return image_ops::MinMaxBy(image.type(), image.geometry(),
                             [&](auto... each) { return RunOnGpu(image, each...); });
}

absl::StatusOr<std::vector<Moments>> MeanDeviation(const AnyView& image) {
  return image_ops::MeanDeviationBy(image.geometry(),
                                    [&](auto... each) { return RunOnGpu(image, each...); });
}

absl::StatusOr<std::vector<ByteCounts>> Histogram(const AnyView& image) {
  WEFT_RETURN_IF_ERROR(image.ValidateInput("image"));
  WEFT_RETURN_IF_ERROR(image.ExpectType("image", DataType::kU8));
  const FeatureShape size = image.geometry().feature_shape();
  if (image.shape().significant_rank() > 4 || size.channels > kMaxImageExtent ||
      image.shape().element_count() > INT32_MAX) {
    return absl::InvalidArgumentError(absl::StrCat("image has shape ", image.shape(),
                                                   "; expected at most 4 axes, ", kMaxImageExtent,
                                                   " channels and 2^31 - 1 elements"));
  }
  std::vector<ByteCounts> counts(size.channels);
  if (image.shape().empty()) return counts;

  const Context& context = image.context();
  const auto compile = [&] {
    return Program::Compile(context, absl::StrCat(internal::kPreamble, kHistogram));
  };
  WEFT_ASSIGN_OR_RETURN(const Program* program, context.Cached<Program>(&kHistogram, 0, compile));
  const Shape shape{256, size.channels};
  WEFT_ASSIGN_OR_RETURN(const AnyView totals, AnyView::Temporary(context, DataType::kU32, shape));
  WEFT_RETURN_IF_ERROR(Fill(totals, 0));

  const LayoutAxes axes = AxesOf(image.layout());
  const Strides& strides = image.strides();
  const int64_t rows = size.height * size.batches;
  const int64_t columns = std::min(size.width, kPixelsInGroup);
  const int64_t rows_in_group = std::min<int64_t>(kPixelsInGroup / columns, 128);
  const int64_t across = internal::CeilDiv(size.width, columns);
  const int64_t groups = across * internal::CeilDiv(rows, rows_in_group);
  const uint32_t words[] = {Word(image.offset()),
                            Word(size.width),
                            Word(size.height),
                            Word(rows),
                            Word(strides[axes.x]),
                            Word(strides[axes.y]),
                            Word(strides[axes.channel]),
                            Word(strides[axes.batch]),
                            Word(rows_in_group),
                            Word(columns),
                            Word(across),
                            Word(groups),
                            Word(size.channels)};
  const Binding buffers[] = {Reads(image.buffer()), Writes(totals.buffer())};
  WEFT_RETURN_IF_ERROR(
      Dispatch(context, *program, buffers, words, Groups::Folded(groups * size.channels)));
  WEFT_RETURN_IF_ERROR(Download(totals, weft::View<int64_t>(counts[0].data(), shape)));
  return counts;
}

}  // namespace weft::gles
