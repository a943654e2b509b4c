module;

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "ops/conv/simd/move.h"

module weft.ops.conv.map;

namespace weft::conv {
namespace {

// A line's elements, as a run for each pixel or for each channel.
struct Axes {
  static Axes ByPixel(const Map& map) {
    return {map.data, map.width, map.pixel_stride, map.channels, map.channel_stride};
  }
  static Axes ByChannel(const Map& map) {
    return {map.data, map.channels, map.channel_stride, map.width, map.pixel_stride};
  }

  // The runs in the opposite order, or each of them backwards.
  Axes LastRunFirst() const { return {data + (runs - 1) * pitch, runs, -pitch, length, step}; }
  Axes Backwards() const { return {data + (length - 1) * step, runs, pitch, length, -step}; }

  std::byte* data;
  int64_t runs;
  int64_t pitch;
  int64_t length;
  int64_t step;
};

void CopyLine(const Map& source, const Map& destination) {
  const int64_t size = source.element_size;
  // The source's runs go along whichever axis has adjacent elements, and is not trivial.
  const bool by_channel = std::abs(source.pixel_stride) == size && source.width > 1;
  const auto axes = by_channel ? Axes::ByChannel : Axes::ByPixel;
  Axes from = axes(source);
  Axes to = axes(destination);
  if (from.step < 0) {
    from = from.Backwards();
    to = to.Backwards();
  }
  const auto runs = [&](int64_t to_pitch) {
    return Runs{from.data, from.pitch, to.data, to_pitch, from.runs, from.length * size};
  };
  if (from.step == size && to.step == size) return CopyRuns(runs(to.pitch));
  if (from.step == size && to.step == -size) {
    to = to.Backwards();
    return Reverse(runs(to.pitch), size);
  }
  if (from.step == size && std::abs(to.pitch) == size) {
    if (to.pitch < 0) {
      from = from.LastRunFirst();
      to = to.LastRunFirst();
    }
    return Transpose(runs(to.step), size);
  }
  // Element by element, along the longer axis.
  const auto longer = source.width >= source.channels ? Axes::ByChannel : Axes::ByPixel;
  from = longer(source);
  to = longer(destination);
  for (int64_t run = 0; run < from.runs; ++run) {
    CopyRuns({from.data + run * from.pitch, from.step, to.data + run * to.pitch, to.step,
              from.length, size});
  }
}

}  // namespace

void CopyMap(const Map& source, const Map& destination) {
  ForEachLine(CopyLine, source, destination);
}

void RepeatChannels(const Map& source, const Map& destination) {
  const int64_t size = source.element_size;
  const int64_t times = destination.channels / source.channels;
  const bool joins = source.is_line() && destination.is_line();
  const Map from = joins ? source.Line() : source;
  for (int64_t y = 0; y < from.height; ++y) {
    Transpose({from.At(0, y), 0, destination.At(0, y), times * size, times,
               from.width * from.pixel_bytes()},
              size);
  }
}

}  // namespace weft::conv
