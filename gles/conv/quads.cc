module;

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "tensor/status_macros.h"

module weft.gles.conv.quads;

import weft.gles.copy;

namespace weft::gles::internal {
namespace {

// The pragma is for NVIDIA, where register tiles need every counted loop unrolled. Others skip it.
constexpr std::string_view kCommon = R"(#pragma optionNV(unroll all)
uniform ivec4 u[UNIFORMS];
#define INPUT_SIZE u[4].xy
#define OUTPUT_SIZE u[4].zw
#define PAD u[6].xy
#define ITEMS u[7].x
#if INTEGER
#define QUAD ivec4
#else
#define QUAD vec4
#endif
const ivec4 kLanes = ivec4(0, 1, 2, 3);
bool Inside(ivec2 at) { return all(lessThan(uvec2(at), uvec2(INPUT_SIZE))); }
)";

// $ is the name, @ the first uniform, ~ the binding and ` the macro that counts the loads.
constexpr std::string_view kReader = R"(
layout(std430, binding = ~) readonly buffer $Block {
#if INTEGER
  uint $Data[];
#elif ` == 0
  vec4 $Data[];
#else
  float $Data[];
#endif
};
int $Pixel(ivec3 at) { return u[@].x + at.x * u[@].y + at.y * u[@].z + at.z * u[@].w; }
#if ` == 0
#define $LANES int
int $Lanes(int quad) { return quad; }
QUAD $(int pixel, int lanes) {
#if INTEGER
  return ivec4((uvec4($Data[pixel + lanes] ^ uint(u[@ + 1].z)) >> (kLanes * 8)) & 255u);
#else
  return $Data[pixel + lanes];
#endif
}
#else
struct $LANES {
  ivec4 offsets;
  bvec4 real;
};
$LANES $Lanes(int quad) {
  ivec4 channels = quad * 4 + kLanes;
  if (u[@ + 1].w != 1) channels /= u[@ + 1].w;
  return $LANES(min(channels, u[@ + 1].y - 1) * u[@ + 1].x, lessThan(channels, u[@ + 1].yyyy));
}
QUAD $(int pixel, $LANES lanes) {
  ivec4 at = pixel + lanes.offsets;
#if INTEGER
  uvec4 words = uvec4($Data[at.x >> 2], ` > 1 ? $Data[at.y >> 2] : 0u,
                      ` > 2 ? $Data[at.z >> 2] : 0u, ` > 3 ? $Data[at.w >> 2] : 0u);
  QUAD values = ivec4(((words ^ uint(u[@ + 1].z)) >> ((at & 3) * 8)) & 255u);
#else
  QUAD values = vec4($Data[at.x], ` > 1 ? $Data[at.y] : 0.0, ` > 2 ? $Data[at.z] : 0.0,
                     ` > 3 ? $Data[at.w] : 0.0);
#endif
  return mix(QUAD(0), values, ` < 4 ? lessThan(kLanes, ivec4(`)) : lanes.real);
}
#endif
)";

constexpr std::string_view kWriter = R"(
layout(std430, binding = 1) writeonly buffer OutputBlock {
#if INTEGER
  uint OutputData[];
#elif OUTPUT_PACKED
  vec4 OutputData[];
#else
  float OutputData[];
#endif
};
#define OUTPUT_QUADS ((u[3].y + 3) >> 2)
int OutputPixel(ivec3 at) { return u[2].x + at.x * u[2].y + at.y * u[2].z + at.z * u[2].w; }
void Store(int pixel, int quad, QUAD values) {
#if INTEGER
  uvec4 bytes = uvec4(values) << (kLanes * 8);
  OutputData[pixel + quad] = (bytes.x | bytes.y | bytes.z | bytes.w) ^ uint(u[3].z);
#elif OUTPUT_PACKED
  OutputData[pixel + quad] = values;
#else
  int at = pixel + quad * 4 * u[3].x;
  int left = u[3].y - quad * 4;
  OutputData[at] = values.x;
  if (left > 1) OutputData[at + u[3].x] = values.y;
  if (left > 2) OutputData[at + 2 * u[3].x] = values.z;
  if (left > 3) OutputData[at + 3 * u[3].x] = values.w;
#endif
}

// The quad and the (x, y, batch) of an item, in a grid of `size` cells. Neighbouring items are
// neighbours in the input's memory.
ivec4 Locate(uint item, ivec2 size, bool planar) {
  uvec3 counts = planar ? uvec3(size, OUTPUT_QUADS) : uvec3(OUTPUT_QUADS, size);
  uint row = item / counts.x;
  uint plane = row / counts.y;
  uint batch = plane / counts.z;
  ivec4 at = ivec4(item - row * counts.x, row - plane * counts.y, plane - batch * counts.z, batch);
  return planar ? at.zxyw : at;
}
)";

// The same map with its channels rounded up to whole quads, for which a TemporaryMap has room.
AnyView WholeQuads(const AnyView& map) {
  Geometry geometry = map.geometry();
  geometry.shape.Set(0, QuadsOf(geometry.shape[0]) * 4);
  return map.Rebased(0, geometry);
}

}  // namespace

MapWords MapWords::Of(const AnyView& view, int64_t multiplier) {
  // Taps outside a map load its first pixel, so an empty one gets the buffer's first element.
  if (view.shape().empty()) return {.channel_stride = 0, .channels = 1};
  const LayoutAxes axes = AxesOf(view.layout());
  const auto stride = [&](int axis) { return view.shape()[axis] > 1 ? view.strides()[axis] : 0; };
  const int64_t size = SizeOf(view.type());
  const int64_t channels = view.shape()[axes.channel];
  const bool packed =
      multiplier == 1 && channels % 4 == 0 && stride(axes.channel) == size &&
      (view.offset() | stride(axes.x) | stride(axes.y) | stride(axes.batch)) % (4 * size) == 0;
  const int shift = __builtin_ctzll(packed ? 4 * size : size);
  return {.offset = Int(view.offset() >> shift),
          .x_stride = Int(stride(axes.x) >> shift),
          .y_stride = Int(stride(axes.y) >> shift),
          .batch_stride = Int(stride(axes.batch) >> shift),
          .channel_stride = packed ? kPacked : Int(stride(axes.channel) >> shift),
          .channels = Int(channels),
          .sign_bits = 0x01010101u * LiftOf(view.type()),
          .multiplier = Int(multiplier)};
}

WindowWords WindowWords::Of(XY kernel, const Sliding& sliding, const SlidingPlan& plan) {
  return {Int(plan.input.width),   Int(plan.input.height),  Int(plan.output.width),
          Int(plan.output.height), Int(kernel.x),           Int(kernel.y),
          Int(sliding.stride.x),   Int(sliding.stride.y),   Int(plan.pads.left),
          Int(plan.pads.top),      Int(sliding.dilation.x), Int(sliding.dilation.y)};
}

std::string DeclareReader(std::string_view name, int binding, int first, std::string_view loads) {
  std::string text;
  for (const char c : kReader) {
    switch (c) {
      case '$':
        text += name;
        break;
      case '`':
        text += loads;
        break;
      case '@':
      case '~':
        absl::StrAppend(&text, c == '@' ? first : binding);
        break;
      default:
        text += c;
    }
  }
  return text;
}

std::string DeclareFeatureMaps() {
  return absl::StrCat(kCommon, DeclareReader("Input", 0, 0, "INPUT_LOADS"), kWriter);
}

AnyView AbsorbMargin(const AnyView& input, SlidingPlan& plan) {
  const Padding margin = std::exchange(plan.margin, {});
  plan.input.width += margin.left + margin.right;
  plan.input.height += margin.top + margin.bottom;
  plan.pads.left -= margin.left;
  plan.pads.top -= margin.top;
  const LayoutAxes axes = AxesOf(input.layout());
  Geometry geometry = input.geometry();
  geometry.shape.Set(axes.x, plan.input.width);
  geometry.shape.Set(axes.y, plan.input.height);
  geometry.margin = {};
  return input.Rebased(
      -margin.left * geometry.strides[axes.x] - margin.top * geometry.strides[axes.y], geometry);
}

absl::StatusOr<AnyView> TemporaryMap(const Context& context, DataType type,
                                     const FeatureShape& size) {
  FeatureShape padded = size;
  padded.channels = QuadsOf(size.channels) * 4;
  WEFT_ASSIGN_OR_RETURN(const AnyView map,
                        AnyView::Temporary(context, type, padded.In(kNhwc), kNhwc));
  Geometry geometry = map.geometry();
  geometry.shape.Set(0, size.channels);
  return map.Rebased(0, geometry);
}

absl::Status WriteMap(const AnyView& output,
                      absl::FunctionRef<absl::Status(const AnyView&, const MapWords&)> write) {
  const MapWords words = MapWords::Of(output);
  if (words.packed() || IsFloat(output.type())) return write(output, words);
  WEFT_ASSIGN_OR_RETURN(const AnyView packed, TemporaryMap(output.context(), output.type(),
                                                           output.geometry().feature_shape()));
  WEFT_RETURN_IF_ERROR(write(packed, MapWords::Of(WholeQuads(packed))));
  return Copy(packed, output);
}

absl::Status ValidateViews(const char* name, const AnyView& input, const AnyView& output,
                           bool may_coincide) {
  WEFT_RETURN_IF_ERROR(input.ValidateInput(name));
  WEFT_RETURN_IF_ERROR(output.ValidateOutput("output"));
  WEFT_RETURN_IF_ERROR(input.ExpectContext(name, output.context()));
  if (!MayOverlap(input, output) || (may_coincide && Coincide(input, output))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("output overlaps ", name, "; expected separate memory",
                   may_coincide ? ", or exactly the same elements" : ""));
}

}  // namespace weft::gles::internal
