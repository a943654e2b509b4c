module;

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "ops/conv/simd/normalize.h"
#include "tensor/status_macros.h"

module weft.ops.conv.pooling;

import weft.ops.conv.rows;
import weft.reference.spec.signature;

namespace weft {
namespace {

using conv::Map;

// Pixels are taken about this many values at a time, to stay in the first cache.
constexpr int64_t kChunkValues = 2048;

// Normalises a few whole rows, or a piece of one, between two buffers.
void NormalizeChunk(const Map& input, conv::Value type, float scale, const Map& output,
                    std::byte* logits, std::byte* results) {
  // A vector holds pixels where there are many, and channels otherwise.
  const int64_t pixels = input.width * input.height;
  const bool across = pixels >= 8 && input.channels <= 64;
  const auto staged = [&](std::byte* data, const Map& like) {
    return across ? like.PlanarAt(data) : like.PackedAt(data);
  };
  conv::CopyMap(input, staged(logits, input));
  const int64_t length = across ? pixels : input.channels;
  conv::Normalize(
      {logits, length * input.element_size, across ? input.channels : pixels, length, type}, across,
      scale, reinterpret_cast<float*>(results));
  conv::CopyMap(staged(results, output), output);
}

}  // namespace

absl::Status Softmax(const AnyView& input, const AnyView& output, float scale) {
  WEFT_RETURN_IF_ERROR(ValidateHostViews("input", input, output, /*may_coincide=*/true));
  WEFT_ASSIGN_OR_RETURN(
      const FeatureShape size,
      PlanSoftmax({input.type(), input.geometry()}, {output.type(), output.geometry()}, scale));
  if (output.shape().empty()) return absl::OkStatus();
  const int64_t pixels = kChunkValues / size.channels;
  const int64_t columns = conv::EvenPiece(size.width, pixels, size.channels <= 64 ? 16 : 1);
  const int64_t rows = std::clamp<int64_t>(pixels / columns, 1, size.height);
  const int64_t bytes = conv::RoundUp(columns * rows * size.channels * 4, kAlignment);
  const auto normalize = [&](int64_t row, int64_t end, std::byte* scratch) {
    for (int64_t count = 0; row < end; row += count) {
      const int64_t y = row % size.height;
      const Map from = Map::Of(input, row / size.height);
      const Map to = Map::Of(output, row / size.height);
      count = std::min({rows, end - row, size.height - y});
      for (int64_t x = 0; x < size.width; x += columns) {
        const int64_t width = std::min(columns, size.width - x);
        NormalizeChunk(from.Crop(x, y, width, count), conv::ValueIn(input), scale,
                       to.Crop(x, y, width, count), scratch, scratch + bytes);
      }
    }
  };
  return conv::ShareRows(size.batches * size.height, 4 * input.shape().element_count(), 2 * bytes,
                         normalize);
}

}  // namespace weft
