module;

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "ops/conv/simd/filter.h"
#include "ops/conv/simd/filter_bytes.h"
#include "ops/conv/simd/move.h"
#include "ops/conv/simd/multiply.h"
#include "tensor/status_macros.h"

module weft.ops.conv.depthwise_stage;

namespace weft::conv {
namespace {

// Lines cover a chunk of the channels and columns at a time, to stay in the first cache.
constexpr int64_t kLineLanes = 2560;
constexpr int64_t kChunkStep = 64;  // Channels.

}  // namespace

absl::StatusOr<DepthwiseStage> DepthwiseStage::Pack(const ConvolutionStage& stage,
                                                    const Course& course, Signs signs) {
  DepthwiseStage packed(Packing(stage, ActiveMachine(), signs), course);
  Packing& packing = packed.packing_;
  const int64_t channels = stage.output_channels;
  const int64_t lanes = packing.lanes();
  packed.channels_ = channels;
  const bool flat = packed.is_flat();
  const int64_t stride = course.stride_x / std::gcd(course.stride_x, course.dilation_x);
  // Whole vectors of bytes are faster, unless much of the last would be repeated work.
  const int64_t rounded = RoundUp(channels, 4 * lanes);
  packed.reads_bytes_ = packing.form() != Form::kFloat && stage.kernel == XY(3) && stride <= 2 &&
                        stride == course.stride_y && channels >= 4 * lanes &&
                        3 * rounded <= 4 * channels;
  const bool shares_rows = stage.kernel == XY(3) && stride == 1 && course.stride_y == 1 &&
                           (!packed.reads_bytes_ || packing.form() == Form::kQuads);
  packed.row_step_ = packed.uses_lines() ? packed.LineSpacing() : shares_rows ? 2 : 1;
  int64_t vectors = CeilDivide(channels, lanes);
  if (packed.reads_bytes_) {
    packed.kernel_ = ChooseByteFilter(packing.form(), stride);
    vectors = rounded / lanes;
  } else if (flat) {
    packed.kernel_ = AnyFilter(packing.form());
    vectors = channels;
  } else {
    packed.kernel_ = ChooseFilter(packing.form(), course.columns, stride);
  }

  const int64_t block_bytes = packed.BlockBytes();
  WEFT_RETURN_IF_ERROR(packing.Allocate(vectors, block_bytes));
  for (int64_t index = 0; index < vectors * lanes; ++index) {
    const int64_t vector = index / lanes;
    const int64_t lane = index % lanes;
    const int64_t channel = flat                  ? (vector + lane) % channels
                            : packed.reads_bytes_ ? ShuffledChannel(lanes, channels, vector, lane)
                                                  : FirstChannel(lanes, channels, vector) + lane;
    const int64_t start = vector * block_bytes + lane * kLaneBytes;
    packing.SetHeader(stage, channel, vector, start, packing.vector_bytes());
    packed.SetTaps(stage, channel, start);
  }
  return packed;
}

// Writes a channel's weights down the lane at `start`.
void DepthwiseStage::SetTaps(const ConvolutionStage& stage, int64_t channel, int64_t start) {
  for (int64_t tap = 0; tap < course_.rows * course_.columns; ++tap) {
    const int64_t ky = tap / course_.columns;
    const int64_t kx = tap % course_.columns;
    const auto set = [&](int64_t first_row, int64_t vector, int64_t slot) {
      packing_.SetWeight(stage, stage.WeightIndex(ky, kx, 0, channel),
                         start + TapsOffset(first_row) + vector * packing_.vector_bytes(), slot);
    };
    if (reads_bytes_ && packing_.form() == Form::kPairs) {
      set(0, ky < 2 ? kx : BottomTaps(kx), ky % 2);
      if (ky == 2) set(0, BottomTaps(kx - 1), 1);
      continue;
    }
    for (int64_t first_row = 0; first_row < LineSpacing(); ++first_row) {
      const int64_t row = first_row + ky;
      set(first_row, row / RowsPerLine() * course_.columns + kx, row % RowsPerLine());
    }
  }
}

// Where in a vector's block the taps start for outputs that start on this row of a line.
int64_t DepthwiseStage::TapsOffset(int64_t row) const {
  int64_t vectors = packing_.form() == Form::kFloat ? kBias + 1 : kScale + 1;
  for (int64_t earlier = 0; earlier < row; ++earlier) {
    vectors += LinesRead(earlier) * course_.columns;
  }
  return vectors * packing_.vector_bytes();
}

int64_t DepthwiseStage::BlockBytes() const {
  return reads_bytes_ ? ByteFilterVectors(packing_.form()) * packing_.vector_bytes()
                      : TapsOffset(LineSpacing());
}

DepthwiseStage::Buffers DepthwiseStage::LayOut(Arena& arena, int64_t columns) const {
  Buffers buffers{};
  buffers.rows = arena.Take<const std::byte*>(course_.rows + 1);
  if (is_flat()) LayOutStack(arena, columns, buffers);
  if (is_flat() || !uses_lines()) return buffers;
  const int64_t reach = course_.ReachX(columns);
  const int64_t steps = std::max<int64_t>(kLineLanes / (reach * kChunkStep), 1);
  buffers.chunk_channels = std::min(channels_, steps * kChunkStep);
  buffers.chunk_columns =
      EvenPiece(columns, kLineLanes / (buffers.chunk_channels * course_.stride_x), 8);
  const int64_t lines = (LinesRead(LineSpacing() - 1) - 1) * RowsPerLine() / LineSpacing() + 1;
  buffers.line_count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(lines)));
  const int64_t lanes = course_.ReachX(buffers.chunk_columns) * buffers.chunk_channels;
  buffers.line_bytes = RoundUp(lanes * kLaneBytes, kAlignment);
  buffers.lines = arena.Take(buffers.line_count * buffers.line_bytes);
  return buffers;
}

int64_t DepthwiseStage::ScratchBytes(int64_t columns) const {
  Arena arena;
  LayOut(arena, columns);
  return arena.used();
}

int64_t DepthwiseStage::ChannelStep() const {
  const int64_t step = (reads_bytes_ ? 4 : 2) * packing_.lanes();
  return channels_ % step == 0 ? step : channels_;
}

void DepthwiseStage::Run(const Neighbourhood& input, const Map& output, int64_t first_channel,
                         int64_t most_columns, std::byte* scratch) const {
  Arena arena(scratch);
  const Buffers buffers = LayOut(arena, most_columns);
  const int64_t first_vector = first_channel / packing_.lanes();
  FilterArgs args = ArgsFor(first_vector, buffers);
  args.column_pitch = input.rows.pixel_stride;
  args.first_column = input.left;
  args.columns = input.rows.width;
  if (is_flat()) {
    RunOnStacks(input, output, buffers);
  } else if (uses_lines()) {
    RunInChunks(input, output, first_vector, buffers);
  } else if (reads_bytes_) {
    RunOnBytes(input, output, args);
  } else {
    RunOnFloats(input, output, args, buffers);
  }
  packing_.ApplyTable(output);
}

void DepthwiseStage::RunOnBytes(const Neighbourhood& input, const Map& output,
                                FilterArgs args) const {
  const int64_t stride = course_.stride_y;
  args.padding = packing_.padding();
  args.flip = packing_.input_flip();
  for (int64_t y = 0; y < output.height; y += row_step_) {
    const bool two = row_step_ == 2 && y + 1 < output.height;
    const int64_t top = y * stride;
    const std::byte* const rows[] = {input.Row(top), input.Row(top + 1), input.Row(top + 2),
                                     two ? input.Row(top + 3) : nullptr};
    args.rows = rows;
    args.second_row = two ? output.row_stride : 0;
    FilterChannels(args, output.Row(y));
  }
}

void DepthwiseStage::RunInChunks(const Neighbourhood& input, const Map& output,
                                 int64_t first_vector, const Buffers& buffers) const {
  const int64_t lanes = packing_.lanes();
  const int64_t columns = buffers.chunk_columns;
  for (int64_t x = 0; x < output.width; x += columns) {
    const Map part = output.Crop(x, 0, std::min(columns, output.width - x), output.height);
    for (int64_t next = 0; next < output.channels; next += buffers.chunk_channels) {
      const int64_t first = FirstChannel(lanes, output.channels, next / lanes);
      const int64_t count = std::min(next + buffers.chunk_channels, output.channels) - first;
      RunOnLines({input.rows.Channels(first, count), input.height, input.top,
                  input.left + x * course_.stride_x},
                 part.Channels(first, count), first_vector + next / lanes, buffers);
    }
  }
}

FilterArgs DepthwiseStage::ArgsFor(int64_t first_vector, const Buffers& buffers) const {
  FilterArgs args{};
  args.rows = buffers.rows;
  args.taps = course_.columns;
  args.block_bytes = BlockBytes();
  args.weights = packing_.weights() + first_vector * args.block_bytes;
  args.needs_integers = packing_.needs_integers() + first_vector;
  args.epilogue = packing_.epilogue();
  return args;
}

void DepthwiseStage::RunOnFloats(const Neighbourhood& input, const Map& output, FilterArgs args,
                                 const Buffers& buffers) const {
  for (int64_t y = 0; y < output.height; ++y) {
    // Rows of padding are left out, with their taps.
    const int64_t top = y * course_.stride_y;
    const int64_t first = std::clamp<int64_t>(-input.top - top, 0, course_.rows);
    args.row_count = std::clamp(input.height - input.top - top, first, course_.rows) - first;
    args.taps_offset = TapsOffset(0) + first * course_.columns * packing_.vector_bytes();
    const bool two =
        row_step_ == 2 && y + 1 < output.height && first == 0 && input.top + top + 3 < input.height;
    args.second_row = two ? output.row_stride : 0;
    for (int64_t row = 0; row < args.row_count + two; ++row) {
      buffers.rows[row] = input.Row(top + first + row);
    }
    FilterChannels(args, output.Row(y));
    y += two;
  }
}

void DepthwiseStage::RunOnLines(const Neighbourhood& input, const Map& output, int64_t first_vector,
                                const Buffers& buffers) const {
  FilterArgs args = ArgsFor(first_vector, buffers);
  args.column_pitch = output.channels * kLaneBytes;
  args.columns = course_.ReachX(output.width);
  const int64_t spacing = LineSpacing();
  const int64_t step = RowsPerLine() / spacing;
  const int64_t taps_offsets[] = {TapsOffset(0), TapsOffset(1)};
  const auto line = [&](int64_t index) {
    return buffers.lines + (index & (buffers.line_count - 1)) * buffers.line_bytes;
  };
  int64_t filled = 0;
  for (int64_t y = 0; y < output.height; ++y) {
    const int64_t first = y * course_.stride_y >> (spacing - 1);
    const int64_t first_row = y * course_.stride_y - first * spacing;
    args.row_count = LinesRead(first_row);
    args.taps_offset = taps_offsets[first_row];
    for (filled = std::max(filled, first); filled <= first + (args.row_count - 1) * step;
         ++filled) {
      FillLine(input, filled * spacing,
               Map::Packed(line(filled), args.columns, 1, output.channels, kLaneBytes,
                           args.column_pitch));
    }
    for (int64_t row = 0; row < args.row_count; ++row) buffers.rows[row] = line(first + row * step);
    FilterChannels(args, output.Row(y));
  }
}

void DepthwiseStage::FillLine(const Neighbourhood& input, int64_t row, const Map& line) const {
  const int64_t begin = std::clamp<int64_t>(-input.left, 0, line.width);
  const int64_t end = std::clamp(input.rows.width - input.left, begin, line.width);
  const int64_t pixel_bytes = input.rows.pixel_bytes();
  LineSource source{.rows = {}, .padding = packing_.padding(), .flip = packing_.input_flip()};
  for (int64_t index = 0; index < RowsPerLine() && begin < end; ++index) {
    const std::byte* const pixels = input.Row(row + index);
    if (pixels != nullptr)
      source.rows[index] = pixels + (input.left + begin) * input.rows.pixel_stride;
  }
  Interleave({nullptr, input.rows.pixel_stride, line.At(begin, 0), line.pixel_stride, end - begin,
              pixel_bytes},
             source, packing_.form(), begin, line.width - end);
}

// A dilated row is several undilated ones, dealt out in turn.
void DepthwiseStage::FilterChannels(FilterArgs& args, const Map& output) const {
  const int64_t dilation = course_.dilation_x;
  args.channels = output.channels;
  args.stride = course_.stride_x;
  args.step = args.stride * args.column_pitch;
  args.output = output.data;
  args.output_pitch = output.pixel_stride;
  args.outputs = output.width;
  if (dilation == 1) return kernel_(args);

  const int64_t period = dilation / std::gcd(course_.stride_x, dilation);
  for (int64_t phase = 0; phase < std::min(period, output.width); ++phase) {
    FilterArgs part = args;
    const int64_t left = args.first_column + phase * course_.stride_x;
    part.first_column = FloorDivide(left, dilation);
    const int64_t skipped = left - part.first_column * dilation;
    part.offset = skipped * args.column_pitch;
    part.columns = CeilDivide(args.columns - skipped, dilation);
    part.column_pitch *= dilation;
    part.stride = course_.stride_x * period / dilation;
    part.step *= period;
    part.output = output.At(phase, 0);
    part.output_pitch *= period;
    part.outputs = CeilDivide(output.width - phase, period);
    kernel_(part);
  }
}

}  // namespace weft::conv
