module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/conv/simd/move.h"
#include "ops/conv/simd/reduce.h"
#include "tensor/status_macros.h"

module weft.ops.conv.pooling;

import weft.iterate.executor;
import weft.iterate.scratch;
import weft.ops.conv.map;
import weft.reference.spec.signature;

namespace weft {
namespace {

using conv::Map;
using conv::Value;

// Rows are taken this many values at a time, to stay in the first cache.
constexpr int64_t kChunkValues = 2048;
constexpr int64_t kStagedValues = 8192;
constexpr int64_t kTotalBytes = 4;

// A thread's scratch memory.
using Buffers = std::array<std::byte*, 4>;

Value ValueIn(const AnyView& view) {
  if (view.type() == DataType::kF32) return Value::kFloat;
  return IsSigned(view.type()) ? Value::kSigned : Value::kUnsigned;
}

// Calls `visit(row, buffers)` for each of `rows`, on as many threads as `values` to read deserve.
// Each buffer holds `buffer_values` 32-bit values, and the last at least kStagedValues.
absl::Status ForEachRow(int64_t rows, int64_t values, int64_t buffer_values,
                        absl::FunctionRef<void(int64_t, const Buffers&)> visit) {
  const int64_t tasks =
      std::clamp<int64_t>(values >> 15, 1, std::min<int64_t>(rows, Concurrency()));
  const int64_t bytes = conv::RoundUp((buffer_values + conv::kFoldSlack) * kTotalBytes, kAlignment);
  const int64_t task_bytes = 3 * bytes + std::max(bytes, kStagedValues * kTotalBytes);
  WEFT_ASSIGN_OR_RETURN(const Scratch scratch, Scratch::Borrow(tasks * task_bytes));
  ParallelFor(tasks, [&](int64_t task) {
    std::byte* const first = scratch.data() + task * task_bytes;
    const Buffers buffers = {first, first + bytes, first + 2 * bytes, first + 3 * bytes};
    for (int64_t row = SplitPoint(rows, tasks, task); row < SplitPoint(rows, tasks, task + 1);
         ++row) {
      visit(row, buffers);
    }
  });
  return absl::OkStatus();
}

// Pools a piece of one output row: down the columns first, and then along the totals.
struct RowPooler {
  // `input` is cropped to the rows of the windows. The first starts at `left`.
  void Run(const Map& input, int64_t left, const Map& output, const Buffers& buffers) const {
    const auto [columns, totals, results, staged] = buffers;
    const int64_t channels = input.channels;
    const int64_t pitch = channels * kTotalBytes;
    const int64_t begin = std::max<int64_t>(left, 0);
    const int64_t width =
        std::min(left + (output.width - 1) * stride + window, input.width) - begin;
    FoldColumns(input.Crop(begin, 0, width, input.height), staged, columns);

    const Value total = type == Value::kFloat ? Value::kFloat : Value::kSum;
    const Map row = output.has_dense_rows()
                        ? output
                        : Map::Packed(results, output.width, 1, channels, output.element_size,
                                      output.pixel_bytes());
    for (int64_t x = 0, count = 0; x < output.width; x += count) {
      const int64_t start = left - begin + x * stride;
      const int64_t taps = std::min(start + window, width) - std::max<int64_t>(start, 0);
      // Whole windows with few channels are folded as one flat array, and then picked from.
      count = taps == window ? (width - window - start) / stride + 1 : 1;
      const bool picks = count > 1 && stride > 1 && channels < 4;
      conv::Lines lines{columns + std::max<int64_t>(start, 0) * pitch, pitch, taps, channels,
                        total};
      conv::Repeats repeats{count, stride * pitch};
      if (stride == 1 || picks) {
        lines.length *= (count - 1) * stride + 1;
        repeats = {};
      }
      conv::Fold(lines, repeats, largest, /*continues=*/false, totals);
      std::byte* const picked = picks ? totals + width * pitch : totals;
      if (picks) conv::Subsample({totals, stride * pitch, picked, pitch, count, pitch});
      conv::Divide(picked, count * channels, largest ? 1 : taps * input.height, type, row.At(x, 0));
    }
    if (row.data != output.data) conv::CopyMap(row, output);
  }

  // Rows that are not dense are made so, as many at a time as `staged` holds.
  void FoldColumns(const Map& input, std::byte* staged, std::byte* totals) const {
    const int64_t length = input.width * input.channels;
    if (input.has_dense_rows()) {
      return conv::Fold({input.data, input.row_stride, input.height, length, type}, {}, largest,
                        /*continues=*/false, totals);
    }
    const int64_t step = conv::EvenPiece(input.height, kStagedValues / length);
    for (int64_t y = 0; y < input.height; y += step) {
      const Map rows = Map::Packed(staged, input.width, std::min(step, input.height - y),
                                   input.channels, input.element_size, input.pixel_bytes());
      conv::CopyMap(input.Crop(0, y, rows.width, rows.height), rows);
      conv::Fold({staged, rows.row_stride, rows.height, length, type}, {}, largest, y > 0, totals);
    }
  }

  int64_t window;
  int64_t stride;
  Value type;
  bool largest;
};

}  // namespace

absl::Status Pool(const Pooling& pooling, const AnyView& input, const AnyView& output) {
  WEFT_RETURN_IF_ERROR(ValidateHostViews("input", input, output));
  WEFT_ASSIGN_OR_RETURN(
      const PoolingPlan plan,
      PlanPooling(pooling, {input.type(), input.geometry()}, {output.type(), output.geometry()}));
  if (output.shape().empty()) return absl::OkStatus();
  const RowPooler pooler{plan.window.x, pooling.stride.x, ValueIn(input),
                         pooling.kind == PoolingKind::kMax};
  const FeatureShape& size = plan.output;
  // Large planes are pooled one at a time, each as an image with one channel.
  const Map image = Map::Of(input, 0);
  const bool large = image.width >= 128 || (image.width >= 16 && plan.window.y >= 16);
  const int64_t planes = image.pixel_stride == image.element_size && large ? size.channels : 1;
  const int64_t channels = size.channels / planes;
  const int64_t chunk = conv::EvenPiece(size.width, kChunkValues / (channels * pooler.stride));
  const int64_t reach = std::min((chunk - 1) * pooler.stride + pooler.window,
                                 plan.margin.left + plan.input.width + plan.margin.right);
  return ForEachRow(size.batches * planes * size.height, input.shape().element_count(),
                    (reach + chunk) * channels, [&](int64_t row, const Buffers& buffers) {
                      const int64_t y = row % size.height;
                      const int64_t first = row / size.height % planes;
                      const int64_t batch = row / size.height / planes;
                      Map in = Map::Of(input, batch, plan.margin).Channels(first, channels);
                      const Map out = Map::Of(output, batch).Channels(first, channels);

                      const int64_t top = y * pooling.stride.y + plan.margin.top - plan.pads.top;
                      const int64_t begin = std::max<int64_t>(top, 0);
                      in = in.Crop(0, begin, in.width,
                                   std::min(top + plan.window.y, in.height) - begin);
                      for (int64_t x = 0; x < size.width; x += chunk) {
                        pooler.Run(in, x * pooler.stride + plan.margin.left - plan.pads.left,
                                   out.Crop(x, y, std::min(chunk, size.width - x), 1), buffers);
                      }
                    });
}

absl::Status Softmax(const AnyView& input, const AnyView& output, float scale) {
  WEFT_RETURN_IF_ERROR(ValidateHostViews("input", input, output, /*may_coincide=*/true));
  WEFT_ASSIGN_OR_RETURN(
      const FeatureShape size,
      PlanSoftmax({input.type(), input.geometry()}, {output.type(), output.geometry()}, scale));
  if (output.shape().empty()) return absl::OkStatus();
  // A vector holds pixels where there are many, and channels otherwise.
  const bool across = size.width >= 8 && size.channels <= 64;
  const int64_t chunk = conv::EvenPiece(size.width, kChunkValues / size.channels, across ? 16 : 1);
  const auto staged = [&](std::byte* data, int64_t width, int64_t element_size) {
    Map map =
        Map::Packed(data, width, 1, size.channels, element_size, size.channels * element_size);
    if (across && size.channels > 1) {
      map.pixel_stride = element_size;
      map.channel_stride = width * element_size;
    }
    return map;
  };
  return ForEachRow(
      size.batches * size.height, 4 * input.shape().element_count(), chunk * size.channels,
      [&](int64_t row, const Buffers& buffers) {
        for (int64_t x = 0; x < size.width; x += chunk) {
          const int64_t width = std::min(chunk, size.width - x);
          const auto piece = [&](const AnyView& view) {
            return Map::Of(view, row / size.height).Crop(x, row % size.height, width, 1);
          };
          const Map logits = staged(buffers[0], width, SizeOf(input.type()));
          conv::CopyMap(piece(input), logits);
          const int64_t length = across ? width : size.channels;
          conv::Normalize({logits.data, length * logits.element_size,
                           across ? size.channels : width, length, ValueIn(input)},
                          across, scale, reinterpret_cast<float*>(buffers[1]));
          conv::CopyMap(staged(buffers[1], width, sizeof(float)), piece(output));
        }
      });
}

}  // namespace weft
