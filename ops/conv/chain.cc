module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "ops/conv/simd/arithmetic.h"
#include "tensor/status_macros.h"

module weft.ops.conv.chain;

namespace weft::conv {
namespace {

// A band lives in the second cache. Bands that fit the first were slower: main memory is read best
// in long runs.
constexpr int64_t kLeastBandBytes = 96 << 10;
constexpr int64_t kMostBandBytes = 208 << 10;
constexpr int64_t kMaxScratchBytes = 768 << 10;

}  // namespace

// Each is null unless the chain and the arguments need it.
struct Chain::Buffers {
  std::byte* input;     // Interleaved, for a matrix or for repeating.
  std::byte* expanded;  // For repeating.
  std::byte* ring;
  std::byte* middle;
  std::byte* residual;
  std::byte* output;
  std::byte* stage;  // The stages' own scratch memory.
  int64_t middle_pitch;
};

absl::StatusOr<Chain> Chain::Pack(const ConvolutionSpec& spec) {
  const ConvolutionSignature& signature = spec.signature;
  const Sliding& sliding = signature.sliding;
  Chain chain;
  chain.course_ = {signature.kernel.x, signature.kernel.y, sliding.stride.x,
                   sliding.stride.y / std::gcd(sliding.stride.y, sliding.dilation.y),
                   sliding.dilation.x};
  chain.element_size_ = SizeOf(signature.type);
  chain.input_channels_ = signature.input_channels;
  chain.output_channels_ = signature.output_channels;
  const bool is_signed = IsSigned(signature.type);
  for (const ConvolutionStage& stage : spec.stages) {
    const bool first = &stage == &spec.stages.front();
    const bool last = &stage == &spec.stages.back();
    const Signs signs{is_signed, first ? is_signed : kSignedInputs,
                      last ? is_signed : kSignedInputs};
    if (stage.depthwise) {
      WEFT_ASSIGN_OR_RETURN(DepthwiseStage packed,
                            DepthwiseStage::Pack(stage, chain.course_, signs));
      chain.depthwise_ = std::make_shared<DepthwiseStage>(std::move(packed));
      chain.multiplier_ = stage.multiplier();
    } else {
      WEFT_ASSIGN_OR_RETURN(MatrixStage packed, MatrixStage::Pack(stage, chain.course_, signs));
      (last ? chain.project_ : chain.expand_) = std::make_shared<MatrixStage>(std::move(packed));
      chain.is_general_ = stage.slides;
    }
  }
  return chain;
}

std::optional<std::pair<Chain, Chain>> Chain::Halves() const {
  if (!expand_) return std::nullopt;
  Chain front = *this;
  front.project_ = nullptr;
  front.output_channels_ = depthwise_->channels();
  if (front.ChannelStep() >= front.output_channels_) return std::nullopt;
  Chain back = *this;
  back.expand_ = nullptr;
  back.depthwise_ = nullptr;
  back.course_ = {};
  back.multiplier_ = 1;
  back.input_channels_ = depthwise_->channels();
  return std::pair(front, back);
}

int64_t Chain::ChannelStep() const {
  if (project_) {
    // Each thread repeats the depthwise stage, which is cheap only beside a wide projection.
    return !expand_ && output_channels_ >= 256 ? project_->channel_step() : output_channels_;
  }
  if (multiplier_ > 1) return output_channels_;
  return std::max(depthwise_->ChannelStep(), expand_ ? expand_->channel_step() : 1);
}

int64_t Chain::CostPerPixel() const {
  // A depthwise tap is worth several of a matrix, since it moves more memory.
  const int64_t cost =
      (expand_ ? expand_->depth() * expand_->channels() * course_.stride_x * course_.stride_y : 0) +
      (depthwise_ ? 3 * depthwise_->channels() * course_.columns * course_.rows : 0) +
      (project_ ? (project_->depth() + 8) * project_->channels() : 0);
  return element_size_ == 1 ? cost / 2 : cost;
}

int64_t Chain::MiddleChannels() const {
  return depthwise_ ? depthwise_->channels() : input_channels_;
}

bool Chain::UsesRing(const Banding& banding) const {
  return slides() && (banding.copies_input || expand_ || multiplier_ > 1);
}

Chain::Buffers Chain::LayOut(Arena& arena, const Banding& banding) const {
  const int64_t outputs = banding.columns * banding.rows;
  const int64_t inputs = banding.input_columns * course_.ReachY(banding.rows);
  const auto take = [&](bool needed, int64_t pixels, int64_t channels) {
    return needed ? arena.Take(pixels * channels * element_size_) : nullptr;
  };
  Buffers buffers{};
  // Pixels a multiple of 1 KiB apart would compete for the same few sets of the cache.
  const int64_t middle_bytes = MiddleChannels() * element_size_;
  buffers.middle_pitch = middle_bytes + (middle_bytes % 1024 == 0 ? kAlignment : 0);
  buffers.input =
      take(banding.copies_input && (expand_ || multiplier_ > 1), inputs, input_channels_);
  buffers.expanded = take(expand_ && multiplier_ > 1, inputs, MiddleChannels() / multiplier_);
  buffers.ring = take(UsesRing(banding), inputs, MiddleChannels());
  buffers.middle = take(project_ && !is_general_ && (depthwise_ || banding.copies_input), outputs,
                        buffers.middle_pitch / element_size_);
  buffers.residual = take(banding.copies_residual, outputs, output_channels_);
  buffers.output = take(banding.copies_output, outputs, output_channels_);
  buffers.stage =
      arena.Take(std::max({expand_ ? expand_->ScratchBytes(inputs, 1) : 0,
                           depthwise_ ? depthwise_->ScratchBytes(banding.columns) : 0,
                           project_ ? project_->ScratchBytes(banding.columns, banding.rows) : 0}));
  return buffers;
}

int64_t Chain::PixelsPerBand() const {
  const int64_t pixel_bytes = MiddleChannels() * element_size_;
  const int64_t inputs_each = course_.stride_x * course_.stride_y;
  const int64_t least = kLeastBandBytes / (expand_ ? inputs_each : 1);
  // Larger weights pay for larger bands, by being read less often.
  const int64_t weight_bytes =
      (expand_ ? expand_->weight_bytes() : 0) + (project_ ? project_->weight_bytes() : 0);
  return std::clamp(weight_bytes / 2, least, kMostBandBytes) / pixel_bytes /
         (depthwise_ ? 1 : inputs_each);
}

Banding Chain::PlanBands(const Tile& tile, bool streams) const {
  const Map& output = tile.output;
  const Map& residual = tile.residual;
  Banding banding{};
  banding.streams = streams;
  // A matrix takes a few channels much faster from dense rows, and to them.
  const auto scattered = [](const Map& map, bool needs_dense_rows) {
    return needs_dense_rows ? !map.has_dense_rows() : !map.interleaved();
  };
  banding.copies_input =
      scattered(tile.input, slides() ? multiplier_ > 1 && !expand_ : input_channels_ <= 4);
  banding.copies_output = scattered(output, project_ && output_channels_ <= 4);
  banding.copies_residual =
      residual.data != nullptr && (!residual.interleaved() || residual.data == output.data);

  const int64_t row_step = depthwise_ ? depthwise_->row_step() : 1;
  const int64_t least_rows =
      std::min(depthwise_ && depthwise_->uses_lines() ? 8 : row_step, output.height);
  for (int64_t pixels = PixelsPerBand();; pixels = pixels * 3 / 4) {
    // Narrow maps are kept whole, since a band of them is then one run of pixels.
    const int64_t whole = std::min<int64_t>(pixels * 2, 64);
    banding.columns =
        EvenPiece(output.width, std::max(pixels / least_rows, whole), pixels >= 8 ? 8 : 1);
    banding.rows = EvenPiece(output.height, pixels / banding.columns, pixels >= 8 ? row_step : 1);
    banding.input_columns = std::min(course_.ReachX(banding.columns), tile.input.width);
    Arena arena;
    LayOut(arena, banding);
    banding.scratch_bytes = arena.used();
    if (banding.scratch_bytes <= kMaxScratchBytes || pixels == 0) return banding;
  }
}

void Chain::Run(const Tile& tile, const Banding& banding, std::byte* scratch) const {
  Arena arena(scratch);
  const Buffers buffers = LayOut(arena, banding);
  for (int64_t x = 0; x < tile.output.width; x += banding.columns) {
    const int64_t columns = std::min(banding.columns, tile.output.width - x);
    const int64_t left = tile.left + x * course_.stride_x;
    const int64_t begin = std::clamp<int64_t>(left, 0, tile.input.width);
    const int64_t end = std::clamp(left + course_.ReachX(columns), begin, tile.input.width);
    RunColumn({tile.input.Crop(begin, 0, end - begin, end > begin ? tile.input.height : 0),
               tile.top, left - begin, tile.residual.Crop(x, 0, columns, tile.output.height),
               tile.output.Crop(x, 0, columns, tile.output.height), tile.first_channel},
              banding, buffers);
  }
}

// A tile that is one band wide, and whose input has been cropped to the columns that it reads.
void Chain::RunColumn(const Tile& tile, const Banding& banding, const Buffers& buffers) const {
  // Without a projection, a part of the output channels needs only its own part of the ring.
  const bool whole = tile.output.channels == output_channels_ || project_;
  const int64_t first_channel = whole ? 0 : tile.first_channel;
  const int64_t channels = whole ? MiddleChannels() : tile.output.channels;
  const Map input = whole || expand_ ? tile.input : tile.input.Channels(first_channel, channels);
  const Map ring = Map::Packed(buffers.ring, input.width, course_.ReachY(banding.rows), channels,
                               element_size_, channels * element_size_);
  const auto input_rows = [&](int64_t first, int64_t end) {
    first = std::clamp<int64_t>(first, 0, input.height);
    return input.Crop(0, first, input.width, std::clamp(end, first, input.height) - first);
  };
  int64_t filled = 0;
  for (int64_t y = 0; y < tile.output.height; y += banding.rows) {
    const int64_t rows = std::min(banding.rows, tile.output.height - y);
    const int64_t top = tile.top + y * course_.stride_y;
    const int64_t bottom = std::min(top + course_.ReachY(rows), input.height);

    for (filled = std::max(filled, top); UsesRing(banding) && filled < bottom;) {
      const int64_t slot = filled % ring.height;
      const int64_t count = std::min(bottom - filled, ring.height - slot);
      FillRing(input_rows(filled, filled + count), ring.Crop(0, slot, ring.width, count),
               first_channel, input_rows(filled + count, filled + 2 * count), banding, buffers);
      filled += count;
    }
    RunBand({UsesRing(banding) ? ring : input, input.height, top, tile.left},
            {input_rows(top, bottom), 0, 0, tile.residual.Crop(0, y, tile.output.width, rows),
             tile.output.Crop(0, y, tile.output.width, rows), tile.first_channel},
            expand_ ? Map{} : input_rows(bottom, bottom + rows * course_.stride_y), banding,
            buffers);
  }
}

void Chain::FillRing(const Map& input, const Map& ring, int64_t first_channel, const Map& upcoming,
                     const Banding& banding, const Buffers& buffers) const {
  if (!expand_ && multiplier_ == 1) return CopyMap(input, ring);
  const auto packed = [&](std::byte* data, int64_t channels) {
    return Map::Packed(data, ring.width, ring.height, channels, element_size_,
                       channels * element_size_);
  };
  Map current = input;
  if (banding.copies_input) {
    current = packed(buffers.input, input.channels);
    CopyMap(input, current);
  }
  if (expand_) {
    const Map expanded = multiplier_ > 1 ? packed(buffers.expanded, expand_->channels()) : ring;
    expand_->Run(current, {}, expanded, first_channel, buffers.stage, {.upcoming = upcoming});
    current = expanded;
  }
  if (multiplier_ > 1) RepeatChannels(current, ring);
}

void Chain::RunBand(const Neighbourhood& input, const Tile& band, const Map& upcoming,
                    const Banding& banding, const Buffers& buffers) const {
  const auto packed = [&](std::byte* data, int64_t channels, int64_t pitch) {
    return Map::Packed(data, band.output.width, band.output.height, channels, element_size_, pitch);
  };
  const auto like_output = [&](std::byte* data) {
    return packed(data, band.output.channels, band.output.pixel_bytes());
  };
  const Map output = banding.copies_output ? like_output(buffers.output) : band.output;
  if (is_general_) {
    project_->Slide(input, output, band.first_channel, buffers.stage);
  } else if (project_) {
    Map middle = packed(buffers.middle, MiddleChannels(), buffers.middle_pitch);
    if (depthwise_) {
      depthwise_->Run(input, middle, 0, banding.columns, buffers.stage);
    } else if (banding.copies_input) {
      CopyMap(band.input, middle);
    } else {
      middle = band.input;
    }
    const Map residual = banding.copies_residual ? like_output(buffers.residual) : band.residual;
    if (banding.copies_residual) CopyMap(band.residual, residual);
    project_->Run(middle, residual, output, band.first_channel, buffers.stage,
                  {upcoming, banding.streams && !banding.copies_output});
  } else {
    depthwise_->Run(input, output, band.first_channel, banding.columns, buffers.stage);
  }
  if (banding.copies_output) CopyMap(output, band.output);
}

}  // namespace weft::conv
