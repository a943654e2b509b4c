module;

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.gles.copy;

import weft.gles.glsl;

namespace weft::gles {
namespace {

using internal::Word;

// An invocation moves one unit of UNIT bytes. Units smaller than a word are gathered into whole
// words where the destination's rows are contiguous (GATHER), and only a row's ends need atomics.
constexpr std::string_view kCopy = R"(
// u[0] is (source, destination, items, units in a row); u[1 + i] is axis i's (items, two strides).
uniform ivec4 u[8];
#if UNIT == 16
#define WORD uvec4
#else
#define WORD uint
#endif
layout(std430, binding = 0) readonly buffer Source { WORD source[]; };
layout(std430, binding = 1) buffer Destination { WORD destination[]; };

void main() {
  uint rest = Item();
  if (rest >= uint(u[0].z)) return;
  int along = int(rest % uint(u[1].x));
  ivec2 at = u[0].xy;
  for (int axis = 1; axis < AXES; ++axis) {
    rest /= uint(u[axis].x);
    at += int(rest % uint(u[axis + 1].x)) * u[axis + 1].yz;
  }
#if UNIT >= 4
  at += along * u[1].yz;
  destination[uint(at.y) / uint(UNIT)] = source[uint(at.x) / uint(UNIT)];
#else
#if GATHER
  int first = (along * 4 - (at.y & 3)) >> (UNIT - 1);
  const int kCount = 4 / UNIT;
#else
  int first = along;
  const int kCount = 1;
#endif
  uint bits = 0u;
  uint mask = 0u;
  for (int i = 0; i < kCount; ++i) {
    if (first + i < 0 || first + i >= u[0].w) continue;
    ivec2 byte = at + (first + i) * u[1].yz;
    const uint kUnitMask = UNIT == 1 ? 0xffu : 0xffffu;
    bits |= ((source[byte.x >> 2] >> ((byte.x & 3) * 8)) & kUnitMask) << ((byte.y & 3) * 8);
    mask |= kUnitMask << ((byte.y & 3) * 8);
  }
  int word = (at.y + first * u[1].z) >> 2;
  if (mask == 0xffffffffu) {
    destination[word] = bits;
  } else if (mask != 0u) {
    atomicAnd(destination[word], ~mask);
    atomicOr(destination[word], bits);
  }
#endif
}
)";

struct Axis {
  int64_t extent;
  int64_t from;
  int64_t to;
};

// A copy as a nest of loops, in the destination's memory order and with as few as possible.
struct Nest {
  int64_t from;
  int64_t to;
  int64_t unit = 1;
  Axis axes[kMaxRank + 1] = {};
  int count = 0;
};

Nest PlanCopy(const AnyView& source, const AnyView& destination) {
  Nest nest{source.offset(), destination.offset()};
  Axis sorted[kMaxRank];
  for (int i = 0; i < kMaxRank; ++i) {
    Axis& axis = sorted[i] = {source.shape()[i], source.strides()[i], destination.strides()[i]};
    if (axis.extent == 1 || axis.to >= 0) continue;
    nest.from += (axis.extent - 1) * axis.from;
    nest.to += (axis.extent - 1) * axis.to;
    axis = {axis.extent, -axis.from, -axis.to};
  }
  std::ranges::sort(sorted, {}, &Axis::to);

  // The first axis counts bytes until the widest unit that divides everything is known.
  nest.axes[nest.count++] = {SizeOf(source.type()), 1, 1};
  int64_t alignments = nest.from | nest.to;
  for (const Axis& axis : sorted) {
    if (axis.extent == 1) continue;
    Axis& last = nest.axes[nest.count - 1];
    if (axis.from == last.extent * last.from && axis.to == last.extent * last.to) {
      last.extent *= axis.extent;
    } else {
      nest.axes[nest.count++] = axis;
      alignments |= axis.from | axis.to;
    }
  }
  alignments |= nest.axes[0].extent;
  for (const int unit : {2, 4, 16}) {
    if (alignments % unit == 0) nest.unit = unit;
  }
  nest.axes[0] = {nest.axes[0].extent / nest.unit, nest.unit, nest.unit};
  if (nest.axes[0].extent == 1 && nest.count > 1) {
    std::shift_left(nest.axes, nest.axes + nest.count--, 1);
  }
  return nest;
}

absl::Status CopyApart(const AnyView& source, const AnyView& destination) {
  Nest nest = PlanCopy(source, destination);
  const int64_t row = nest.axes[0].extent;
  const bool gather = nest.unit < 4 && nest.axes[0].to == nest.unit;
  if (gather) nest.axes[0].extent = internal::CeilDiv(row * nest.unit + 3, 4);

  uint32_t words[4 * (kMaxRank + 2)] = {Word(nest.from), Word(nest.to), 0, Word(row)};
  int64_t items = 1;
  for (int i = 0; i < nest.count; ++i) {
    const Axis& axis = nest.axes[i];
    words[4 * i + 4] = Word(axis.extent);
    words[4 * i + 5] = Word(axis.from);
    words[4 * i + 6] = Word(axis.to);
    items *= axis.extent;
  }
  words[2] = Word(items);

  const Context& context = source.context();
  WEFT_ASSIGN_OR_RETURN(
      const Program* program,
      internal::Specialize(context, &kCopy,
                           {{"UNIT", nest.unit}, {"GATHER", gather}, {"AXES", nest.count}},
                           [] { return absl::StrCat(internal::kFlatLayout, kCopy); }));
  const Binding buffers[] = {Reads(source.buffer()), Writes(destination.buffer())};
  return Dispatch(context, *program, buffers, words, internal::FlatGroups(items));
}

}  // namespace

absl::Status Copy(const AnyView& source, const AnyView& destination) {
  WEFT_RETURN_IF_ERROR(source.ValidateInput("source"));
  WEFT_RETURN_IF_ERROR(destination.ValidateOutput("destination"));
  WEFT_RETURN_IF_ERROR(destination.ExpectContext("destination", source.context()));
  WEFT_RETURN_IF_ERROR(destination.ExpectType("destination", source.type()));
  WEFT_ASSIGN_OR_RETURN(const AnyView from, InLayout(source, destination.layout()));
  WEFT_RETURN_IF_ERROR(ExpectShape("destination", destination.shape(), from.shape()));
  if (from.shape().empty() || Coincide(from, destination)) return absl::OkStatus();
  if (!MayOverlap(from, destination)) return CopyApart(from, destination);
  WEFT_ASSIGN_OR_RETURN(const AnyView spare,
                        AnyView::Temporary(from.context(), from.type(), from.shape()));
  WEFT_RETURN_IF_ERROR(CopyApart(from, spare));
  return CopyApart(spare, destination);
}

}  // namespace weft::gles
