// A band of output rows is pooled down the columns first, and then along the rows of those totals.
module;

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <utility>

#include "ops/conv/simd/fold.h"
#include "ops/conv/simd/move.h"
#include "tensor/status_macros.h"

module weft.ops.conv.pooling;

import weft.ops.conv.rows;
import weft.reference.spec.signature;

namespace weft::conv {
namespace {

// A band's totals stay in the first cache. An input that must be copied gets taller bands, since
// the rows that two bands share are copied twice.
constexpr int64_t kBandBytes = 8 << 10;
constexpr int64_t kStagedBandBytes = 24 << 10;
constexpr int64_t kStagedRowBytes = 3 << 10;
// A tall window is taken this many rows at a time: memory is read best as a few streams.
constexpr int64_t kMostRowsAtOnce = 16;
// Windows up to this many bytes apart are folded at every place, and then picked from.
constexpr int64_t kMostFlatStep = 64;
// A plane with fewer pixels does not pay for a call of its own.
constexpr int64_t kLeastPlanePixels = 1024;
// A longer float sum needs the accuracy of two steps.
constexpr int64_t kMostPixelsAlong = 16 << 10;

// What is made of the values, whatever their layout.
struct Reduction {
  Value total() const { return largest || type == Value::kFloat ? type : Value::kSum; }
  int64_t total_bytes() const { return largest && type != Value::kFloat ? 1 : 4; }

  // Four bytes of totals that change no result.
  uint32_t padding() const {
    if (!largest || type == Value::kUnsigned) return 0;
    return type == Value::kSigned
               ? 0x80808080
               : std::bit_cast<uint32_t>(-std::numeric_limits<float>::infinity());
  }

  // Turns totals into outputs, by way of `spare` if need be.
  void Finish(const Map& totals, const Divisors& divisors, const Map& output,
              std::byte* spare) const {
    if (largest) return CopyMap(totals, output);
    const Map means = output.has_dense_rows() ? output : output.PackedAt(spare);
    Divide({totals.data, totals.row_stride, totals.height, totals.width * totals.channels, type},
           divisors, means.data, means.row_stride);
    if (means.data != output.data) CopyMap(means, output);
  }

  Value type;
  bool largest;
};

// Pools images that have the size and the strides of one, a few columns at a time.
class Pooler {
 public:
  Pooler(const Reduction& reduction, const Map& image, const Windows& across, const Windows& down)
      : reduction_(reduction),
        across_(across),
        down_(down),
        channels_(image.channels),
        pixel_bytes_(image.channels * reduction.total_bytes()),
        stages_(!image.has_dense_rows()) {
    const int64_t step_bytes = across.step * pixel_bytes_;
    columns_ = EvenPiece(across.count, (stages_ ? kStagedRowBytes : kBandBytes) / step_bytes);
    flat_ = (across.step == 1 || step_bytes <= kMostFlatStep) && columns_ > 1 &&
            across.size <= columns_ * across.step;
    const int64_t reach = (columns_ - 1) * across.step + across.size;
    pitch_ = (flat_ ? RoundUp(reach, across.step) : std::min(reach, image.width)) * pixel_bytes_;
    rows_ = std::clamp<int64_t>((stages_ ? kStagedBandBytes : kBandBytes) / pitch_, 1, down.count);
  }

  int64_t ScratchBytes() const {
    Arena arena;
    LayOut(arena);
    return arena.used();
  }

  // Makes rows [begin, end) of all the outputs, one after another. `maps(index)` gives an image
  // and its output.
  void Run(int64_t begin, int64_t end, std::byte* scratch, auto maps) const {
    Arena arena(scratch);
    const Buffers buffers = LayOut(arena);
    for (int64_t x = 0; x < across_.count; x += columns_) {
      const Windows across = across_.Part(x, std::min(columns_, across_.count - x));
      for (int64_t row = begin, image = begin / down_.count; row < end; ++image) {
        const auto [input, output] = maps(image);
        if (row == begin) Prepare(across, input.width, buffers);
        const int64_t first = image * down_.count;
        for (const int64_t stop = std::min(end, first + down_.count); row < stop;) {
          const int64_t rows = std::min(rows_, stop - row);
          RunBand(input, across, down_.Part(row - first, rows),
                  output.Crop(x, row - first, across.count, rows), buffers);
          row += rows;
        }
      }
    }
  }

 private:
  struct Buffers {
    std::byte* staged;   // Dense copies of input rows.
    std::byte* columns;  // Totals down the columns. Flat rows hold their padding.
    std::byte* totals;
    std::byte* picked;
    float* divisors;
  };

  int64_t StagedBytes() const { return std::max(pitch_, kStagedBandBytes); }

  Buffers LayOut(Arena& arena) const {
    const int64_t band_bytes = rows_ * std::max(pitch_, columns_ * pixel_bytes_);
    return {arena.Take(stages_ ? StagedBytes() : 0), arena.Take(band_bytes), arena.Take(band_bytes),
            arena.Take(band_bytes), arena.Take<float>(columns_ * channels_)};
  }

  // Writes what all the bands of these columns have in common.
  void Prepare(const Windows& across, int64_t width, const Buffers& buffers) const {
    if (flat_) {
      std::fill_n(reinterpret_cast<uint32_t*>(buffers.columns), CeilDivide(rows_ * pitch_, 4),
                  reduction_.padding());
    }
    if (reduction_.largest) return;
    std::fill_n(buffers.divisors, across.count * channels_, static_cast<float>(across.size));
    for (int64_t x = 0; x < across.count; ++x) {
      const int64_t inside = across.Inside(x, width);
      if (inside == across.size) continue;
      std::fill_n(buffers.divisors + x * channels_, channels_, static_cast<float>(inside));
    }
  }

  void RunBand(const Map& image, const Windows& across, const Windows& down, const Map& output,
               const Buffers& buffers) const {
    const int64_t left = std::max<int64_t>(across.first, 0);
    const int64_t width = std::min(across.end(), image.width) - left;
    FoldColumns(image.Crop(left, 0, width, image.height), down, buffers.staged,
                buffers.columns + (flat_ ? left - across.first : 0) * pixel_bytes_);

    Map totals = Map::Packed(buffers.totals, output.width, output.height, channels_,
                             reduction_.total_bytes(), pixel_bytes_);
    if (flat_) {
      totals.data = FoldFlat(output.width, output.height, buffers);
      totals.row_stride = pitch_ / across.step;
    } else {
      if (reduction_.largest && output.interleaved()) totals = output;
      for (int64_t y = 0; y < output.height; ++y) {
        Fold({buffers.columns + y * pitch_, pixel_bytes_, width, channels_, reduction_.total()},
             across.Part(0, across.count, left),
             {totals.At(0, y), totals.pixel_stride, reduction_.largest});
      }
      if (totals.data == output.data) return;
    }
    reduction_.Finish(totals, {buffers.divisors, down, image.height, across.size * down.size},
                      output, totals.data == buffers.totals ? buffers.picked : buffers.totals);
  }

  void FoldColumns(const Map& input, const Windows& down, std::byte* staged,
                   std::byte* totals) const {
    const int64_t top = std::max<int64_t>(down.first, 0);
    const int64_t bottom = std::min(down.end(), input.height);
    int64_t step = stages_ ? StagedBytes() / (input.width * input.pixel_bytes()) : bottom - top;
    if (down.size > kMostRowsAtOnce) step = std::min(step, kMostRowsAtOnce);
    for (int64_t y = top; y < bottom; y += step) {
      const Map given = input.Crop(0, y, input.width, std::min(step, bottom - y));
      const Map rows = stages_ ? given.PackedAt(staged) : given;
      if (stages_) CopyMap(given, rows);
      Fold({rows.data, rows.row_stride, rows.height, rows.width * channels_, reduction_.type},
           down.Part(0, down.count, y), {totals, pitch_, reduction_.largest, y > top});
    }
  }

  // Takes the whole band as one array, and returns where the windows' totals are.
  std::byte* FoldFlat(int64_t columns, int64_t rows, const Buffers& buffers) const {
    const int64_t step = across_.step;
    const int64_t places = (rows - 1) * (pitch_ / pixel_bytes_) + (columns - 1) * step + 1;
    Fold({buffers.columns, pixel_bytes_, across_.size, places * channels_, reduction_.total()},
         {0, across_.size, 1, 1}, {buffers.totals, 0, reduction_.largest});
    if (step == 1) return buffers.totals;
    Subsample({buffers.totals, step * pixel_bytes_, buffers.picked, pixel_bytes_,
               CeilDivide(places, step), pixel_bytes_});
    return buffers.picked;
  }

  Reduction reduction_;
  Windows across_;
  Windows down_;
  int64_t channels_;
  int64_t pixel_bytes_;  // Of totals.
  bool stages_;
  bool flat_;
  int64_t columns_;  // Of a band's outputs.
  int64_t rows_;
  int64_t pitch_;  // Between the rows of its columns' totals.
};

// Reduces planes whose pixels are adjacent to one value each.
absl::Status PoolWholePlanes(const Reduction& reduction, const AnyView& input,
                             const AnyView& output, const FeatureShape& size) {
  const int64_t pixels = size.width * size.height;
  const int64_t bytes = RoundUp(4 * size.channels, kAlignment);
  const int64_t total_bytes = reduction.total_bytes();
  const auto pool = [&](int64_t begin, int64_t end, std::byte* scratch) {
    auto* const divisors = reinterpret_cast<float*>(scratch + bytes);
    std::fill_n(divisors, std::min(end - begin, size.channels), static_cast<float>(pixels));
    for (int64_t plane = begin, count = 0; plane < end; plane += count) {
      count = std::min(end - plane, size.channels - plane % size.channels);
      const auto part = [&](const AnyView& view) {
        return Map::Of(view, plane / size.channels).Channels(plane % size.channels, count);
      };
      const Map planes = part(input);
      FoldAlong({planes.data, planes.channel_stride, count, pixels, reduction.type},
                {scratch, total_bytes, reduction.largest});
      reduction.Finish(Map::Packed(scratch, 1, 1, count, total_bytes, count * total_bytes),
                       {divisors, {0, 1, 1, 1}, 1, pixels}, part(output), scratch + 2 * bytes);
    }
  };
  return ShareRows(size.batches * size.channels, input.shape().element_count(), 3 * bytes, pool);
}

absl::Status PoolAsPlanned(const Pooling& pooling, const PoolingPlan& plan, const AnyView& input,
                           const AnyView& output) {
  const Reduction reduction{ValueIn(input), pooling.kind == PoolingKind::kMax};
  const FeatureShape& size = plan.output;
  const Map image = Map::Of(input, 0, plan.margin);
  const int64_t pixels = image.width * image.height;
  if (image.pixel_stride == image.element_size && image.is_line() && pixels <= kMostPixelsAlong &&
      plan.window == XY(image.width, image.height) && plan.pads == Padding{}) {
    return PoolWholePlanes(reduction, input, output, plan.input);
  }

  Windows across{plan.margin.left - plan.pads.left, plan.window.x, pooling.stride.x, size.width};
  const Windows down{plan.margin.top - plan.pads.top, plan.window.y, pooling.stride.y, size.height};
  // A mirrored input is read as it lies, and the output, which is no larger, is mirrored instead.
  const bool mirrors = image.pixel_stride < 0;
  if (mirrors) across.first = image.width - across.end();
  // Large planes are pooled one at a time, each as an image with one channel.
  const bool by_planes = std::abs(image.pixel_stride) == image.element_size &&
                         pixels >= kLeastPlanePixels && image.width >= 16;
  const int64_t planes = by_planes ? size.channels : 1;
  const auto maps = [&](int64_t index) {
    const auto part = [&](const AnyView& view, const Padding& margin) {
      const Map map =
          Map::Of(view, index / planes, margin).Channels(index % planes, size.channels / planes);
      return mirrors ? map.Mirrored() : map;
    };
    return std::pair(part(input, plan.margin), part(output, {}));
  };
  const Pooler pooler(reduction, maps(0).first, across, down);
  return ShareRows(size.batches * planes * size.height, input.shape().element_count(),
                   pooler.ScratchBytes(), [&](int64_t begin, int64_t end, std::byte* scratch) {
                     pooler.Run(begin, end, scratch, maps);
                   });
}

}  // namespace
}  // namespace weft::conv

namespace weft {

absl::Status Pool(const Pooling& pooling, const AnyView& input, const AnyView& output) {
  WEFT_RETURN_IF_ERROR(ValidateHostViews("input", input, output));
  WEFT_ASSIGN_OR_RETURN(
      const PoolingPlan plan,
      PlanPooling(pooling, {input.type(), input.geometry()}, {output.type(), output.geometry()}));
  if (output.shape().empty()) return absl::OkStatus();
  return conv::PoolAsPlanned(pooling, plan, input, output);
}

}  // namespace weft
