module;

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <span>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.gles.copy;

import weft.gles.glsl;

namespace weft::gles {
namespace {

using internal::CeilDivide;
using internal::Word;

// Where the units come from, as the macro SOURCE.
enum Source { kPattern, kContiguous, kStrided, kNested };

// Data moves in units of UNIT bytes. Only a word that is shared with something else needs atomics.
constexpr std::string_view kCommon = R"(
// u[0] is (source, destination, items, the source's last word), u[1] the Row, u[2] the pattern, and
// each from u[3] on an Axis.
uniform ivec4 u[3 + AXES];
layout(std430, binding = 0) buffer Words { uint words[]; };
layout(std430, binding = 0) buffer Quads { uvec4 quads[]; };
#if SOURCE > 0 && UNIT == 16
layout(std430, binding = 1) readonly buffer Source { uvec4 source[]; };
#elif SOURCE > 0
layout(std430, binding = 1) readonly buffer Source { uint source[]; };
uint WordAt(int byte) { return source[min(uint(byte) >> 2, uint(u[0].w))]; }
#endif
const uint kUnitMask = UNIT == 1 ? 0xffu : UNIT == 2 ? 0xffffu : 0xffffffffu;

// The item's place in the source, in the destination, and along its row.
ivec3 Locate(uint item) {
  ivec3 at = ivec3(u[0].xy, 0);
  for (int axis = 3; axis < 2 + AXES; ++axis) {
    uint rest = item / uint(u[axis].x);
    at += int(item - rest * uint(u[axis].x)) * u[axis].yzw;
    item = rest;
  }
  return at + int(item) * u[2 + AXES].yzw;
}

void Merge(int word, uint bits, uint mask) {
  if (mask == 0xffffffffu) {
    words[word] = bits;
  } else if (mask != 0u) {
    atomicAnd(words[word], ~mask);
    atomicOr(words[word], bits & mask);
  }
}
)";

// An item is one unit, and an invocation has EACH of them.
constexpr std::string_view kByUnits = R"(
void main() {
  uint first = uint(GroupIndex()) * uint(128 * EACH) + gl_LocalInvocationID.x;
  uvec4 held[EACH];
  int places[EACH];
  for (int i = 0; i < EACH; ++i) {
    ivec3 at = Locate(min(first + uint(128 * i), uint(u[0].z - 1)));
    places[i] = at.y;
#if SOURCE == 0
    held[i] = UNIT == 16 ? uvec4(u[2]) : uvec4((at.y & 4) == 0 ? u[2].x : u[2].y);
#elif UNIT == 16
    held[i] = source[at.x >> 4];
#else
    held[i] = uvec4(WordAt(at.x) >> ((at.x & 3) * 8) << ((at.y & 3) * 8));
#endif
  }
  for (int i = 0; i < EACH; ++i) {
    if (first + uint(128 * i) >= uint(u[0].z)) return;
    if (UNIT == 16) {
      quads[places[i] >> 4] = held[i];
    } else {
      Merge(places[i] >> 2, held[i].x, kUnitMask << ((places[i] & 3) * 8));
    }
  }
}
)";

// An item is an aligned 16 bytes of the destination, in a row that has no gaps there.
constexpr std::string_view kByQuads = R"(
// The bytes of a word that come before byte `end` of it.
uint Before(int end) { return end >= 4 ? 0xffffffffu : (1u << (8 * max(end, 0))) - 1u; }

void main() {
  if (Item() >= uint(u[0].z)) return;
  ivec3 at = Locate(Item());
  int first = at.z * 16 - (at.y & 15);  // In bytes from the start of the row.
  uvec4 bits = uvec4(0u);
#if SOURCE == 0
  bits = uvec4(u[2]);
#elif SOURCE == 1
  int from = at.x + first;
  for (int i = 0; i < 4; ++i) bits[i] = WordAt(from + 4 * i);
#if UNIT < 4
  int shift = (from & 3) * 8;
  bits = bits >> shift | uvec4(bits.yzw, WordAt(from + 16)) << 1 << (31 - shift);
#endif
#else
  int unit = first >> (UNIT / 2);
#if SOURCE == 2
  int from = at.x + unit * u[1].y;
#else
  // Counted from 16 periods before the row, so that nothing negative is divided.
  int periods = int(uint(unit + 16 * u[1].z) / uint(u[1].z)) - 16;
  int phase = unit - periods * u[1].z;
  int from = at.x + phase * u[1].y + periods * u[1].w;
#endif
  for (int byte = 0; byte < 16; byte += UNIT) {
    uint word = UNIT == 4 ? WordAt(from) : WordAt(from) >> ((from & 3) * 8) & kUnitMask;
    bits[byte / 4] |= word << (byte % 4 * 8);
    from += u[1].y;
#if SOURCE == 3
    bool wraps = ++phase == u[1].z;
    from += wraps ? u[1].w - u[1].z * u[1].y : 0;
    phase = wraps ? 0 : phase;
#endif
  }
#endif
  int quad = (at.y >> 4) + at.z;
  if (first >= 0 && first <= u[1].x - 16) {
    quads[quad] = bits;
    return;
  }
  int end = min(u[1].x - first, 16);
  for (int i = 0; i < 4; ++i)
    Merge(quad * 4 + i, bits[i], Before(end - 4 * i) & ~Before(-first - 4 * i));
}
)";

// A row of under this many bytes is joined to the next, if that follows it in the destination.
constexpr int64_t kShortRowBytes = 128;

// One loop: its trips, and what each adds to the source, to the destination, and to the number of
// the quad within a row.
struct Axis {
  int64_t extent;
  int64_t from;
  int64_t to;
  int64_t along = 0;
};

// Bytes that follow one another in the destination. In the source their units are `step` apart,
// and each run of `period` units starts `leap` after the one before.
struct Row {
  int64_t bytes = 0;
  int64_t step = 0;
  int64_t period = 0;
  int64_t leap = 0;
};

// A copy as a nest of loops, in the destination's memory order and with as few as possible.
struct Nest {
  Nest(const AnyView& source, const AnyView& destination)
      : from(source.offset()), to(destination.offset()) {
    Axis sorted[kMaxRank];
    for (int i = 0; i < kMaxRank; ++i) {
      Axis& axis = sorted[i] = {source.shape()[i], source.strides()[i], destination.strides()[i]};
      if (axis.extent == 1 || axis.to >= 0) continue;
      from += (axis.extent - 1) * axis.from;
      to += (axis.extent - 1) * axis.to;
      axis = {axis.extent, -axis.from, -axis.to};
    }
    std::ranges::sort(sorted, {}, &Axis::to);

    // The first axis counts bytes until the widest unit that divides everything is known.
    axes[count++] = {SizeOf(source.type()), 1, 1};
    int64_t alignments = from | to;
    for (const Axis& axis : sorted) {
      if (axis.extent == 1) continue;
      Axis& last = axes[count - 1];
      if (axis.from == last.extent * last.from && axis.to == last.extent * last.to) {
        last.extent *= axis.extent;
      } else {
        axes[count++] = axis;
        alignments |= axis.from | axis.to;
      }
    }
    alignments |= axes[0].extent;
    for (const int size : {2, 4, 16}) {
      if (alignments % size == 0) unit = size;
    }
    axes[0] = {axes[0].extent / unit, unit, unit};
    if (axes[0].extent == 1 && count > 1) Remove(0);
  }

  // Makes the items quads of the destination, if its rows are long enough for that.
  void TakeRows() {
    if (unit == 16 || axes[0].to != unit) return;
    Row taken{axes[0].extent * unit, axes[0].from};
    if (count > 1 && taken.bytes < kShortRowBytes && axes[1].to == taken.bytes) {
      taken = {taken.bytes * axes[1].extent, taken.step, axes[0].extent, axes[1].from};
      Remove(1);
    }
    if (taken.period == 0 && taken.bytes < 16) return;
    row = taken;
    // Enough for the row that starts latest within its first quad.
    int64_t granule = 16;
    for (const Axis& axis : std::span(axes + 1, count - 1)) granule = std::gcd(granule, axis.to);
    const int64_t quads = CeilDivide(16 - granule + to % granule + row.bytes, 16);
    axes[0] = {quads, 0, 0, 1};

    // In a transposition neighbours take two quads of a row, and then go along the source's rows.
    const auto distance = [](const Axis& axis) { return std::abs(axis.from); };
    Axis* const nearest = std::ranges::min_element(axes + 1, axes + count, {}, distance);
    if (count == 1 || distance(*nearest) >= std::abs(row.period > 0 ? row.leap : row.step)) return;
    std::rotate(axes + 1, nearest, nearest + 1);
    axes[0].extent = 2;
    std::shift_right(axes + 2, axes + ++count, 1);
    axes[2] = {CeilDivide(quads, 2), 0, 0, 2};
  }

  void Remove(int axis) { std::shift_left(axes + axis, axes + count--, 1); }

  int64_t from;
  int64_t to;
  int64_t unit = 1;
  Axis axes[kMaxRank + 2] = {};
  int count = 0;
  Row row;  // Empty while the items are units.
};

// With a `pattern`, the source lends only its geometry.
absl::Status Move(const AnyView& source, const AnyView& destination,
                  const std::array<uint32_t, 4>* pattern = nullptr) {
  Nest nest(source, destination);
  nest.TakeRows();
  const Row& row = nest.row;
  uint32_t words[4 * (3 + std::size(nest.axes))] = {Word(nest.from),
                                                    Word(nest.to),
                                                    0,
                                                    Word(source.buffer().size() / 4 - 1),
                                                    Word(row.bytes),
                                                    Word(row.step),
                                                    Word(row.period),
                                                    Word(row.leap)};
  if (pattern != nullptr) std::ranges::copy(*pattern, words + 8);
  int64_t items = 1;
  for (uint32_t* next = words + 12; const Axis& axis : std::span(nest.axes, nest.count)) {
    for (const int64_t field : {axis.extent, axis.from, axis.to, axis.along}) *next++ = Word(field);
    items *= axis.extent;
  }
  words[2] = Word(items);

  const std::string_view& main = row.bytes > 0 ? kByQuads : kByUnits;
  const int each = row.bytes > 0 || (nest.unit == 16 && pattern == nullptr) ? 1 : 4;
  const Source kind = pattern != nullptr      ? kPattern
                      : row.period > 0        ? kNested
                      : row.step == nest.unit ? kContiguous
                                              : kStrided;
  const Context& context = source.context();
  WEFT_ASSIGN_OR_RETURN(
      const Program* program,
      internal::Specialize(
          context, &main,
          {{"UNIT", nest.unit}, {"SOURCE", kind}, {"AXES", nest.count}, {"EACH", each}},
          [&] { return absl::StrCat(internal::kFlatLayout, kCommon, main); }));
  const Binding buffers[] = {Writes(destination.buffer()), Reads(source.buffer())};
  return Dispatch(context, *program, buffers, words, internal::FlatGroups(CeilDivide(items, each)));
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
  if (!MayOverlap(from, destination)) return Move(from, destination);
  WEFT_ASSIGN_OR_RETURN(const AnyView spare,
                        AnyView::Temporary(from.context(), from.type(), from.shape()));
  WEFT_RETURN_IF_ERROR(Move(from, spare));
  return Move(spare, destination);
}

absl::Status internal::Repeat(const std::array<uint32_t, 4>& pattern, const AnyView& destination) {
  return Move(destination, destination, &pattern);
}

}  // namespace weft::gles
