// A depthwise stage with fewer channels than a vector has lanes.
module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "ops/conv/simd/filter.h"
#include "ops/conv/simd/move.h"

module weft.ops.conv.depthwise_stage;

namespace weft::conv {
namespace {

// A stack of short lines stays in the first cache.
constexpr int64_t kStackLineLanes = 2048;
constexpr int64_t kStackBytes = 20 << 10;
// With fewer, most of a stack would be lines that the next one makes again.
constexpr int64_t kLeastGroups = 8;
// In pixels. A row this long pays for calls of its own.
constexpr int64_t kLeastLongRow = 256;

// The pixels from one output to the next, in a row of `outputs`. A lone one's stride may be huge.
int64_t StepOf(const Course& course, int64_t outputs) {
  return outputs == 1 ? course.ReachX(1) : course.stride_x;
}

// The pixels from one line of a stack to the next.
int64_t PitchOf(const Course& course, int64_t outputs) {
  return RoundUp(course.ReachX(outputs), StepOf(course, outputs));
}

}  // namespace

// Output rows come in groups, each of which starts `advance` lines after the last. The lines are
// dealt into planes, so that a tap finds those of successive groups one after another.
struct DepthwiseStage::Stack {
  explicit Stack(const DepthwiseStage& stage)
      : stage(stage),
        group_rows(stage.course_.stride_y % stage.LineSpacing() == 0 ? 1 : 2),
        advance(group_rows * stage.course_.stride_y / stage.LineSpacing()),
        planes(std::min(advance, LastLine(group_rows - 1) + 1)),
        halo(LastLine(group_rows - 1) / advance) {}

  // The row of its first line on which output row `y` starts, and the lines that it reads.
  int64_t FirstRow(int64_t y) const { return y * stage.course_.stride_y % stage.LineSpacing(); }
  int64_t Line(int64_t y, int64_t index) const {
    return (y * stage.course_.stride_y + index * stage.RowsPerLine()) / stage.LineSpacing();
  }
  int64_t LastLine(int64_t y) const { return Line(y, stage.LinesRead(FirstRow(y)) - 1); }

  const DepthwiseStage& stage;
  int64_t group_rows;
  int64_t advance;
  int64_t planes;
  int64_t halo;  // The lines that a plane has beyond one for each group.
};

void DepthwiseStage::LayOutStack(Arena& arena, int64_t columns, Buffers& buffers) const {
  const Stack stack(*this);
  buffers.chunk_columns = EvenPiece(columns, kStackLineLanes / (channels_ * course_.stride_x), 8);
  buffers.line_bytes = PitchOf(course_, buffers.chunk_columns) * channels_ * kLaneBytes;
  const int64_t groups =
      std::max(kStackBytes / (stack.planes * buffers.line_bytes) - stack.halo, kLeastGroups);
  buffers.line_count = groups + stack.halo;
  // The last vector reaches past the array's end.
  const int64_t spare = packing_.vector_bytes();
  buffers.lines = arena.Take(stack.planes * buffers.line_count * buffers.line_bytes + spare);
  buffers.flat = arena.Take(groups * buffers.line_bytes + spare);
  buffers.picked = arena.Take(groups * buffers.line_bytes);
}

void DepthwiseStage::RunOnStacks(const Neighbourhood& input, const Map& output,
                                 const Buffers& buffers) const {
  const Stack stack(*this);
  const int64_t most_rows = (buffers.line_count - stack.halo) * stack.group_rows;
  FilterArgs args = ArgsFor(0, buffers);
  for (int64_t y = 0; y < output.height; y += most_rows) {
    for (int64_t x = 0; x < output.width; x += buffers.chunk_columns) {
      const Map part = output.Crop(x, y, std::min(buffers.chunk_columns, output.width - x),
                                   std::min(most_rows, output.height - y));
      const Neighbourhood around{input.rows, input.height, input.top + y * course_.stride_y,
                                 input.left + x * course_.stride_x};
      const Map lines = Map::Packed(buffers.lines, PitchOf(course_, part.width), 1, channels_,
                                    kLaneBytes, channels_ * kLaneBytes);
      const int64_t last = std::max(stack.LastLine(part.height - 1),
                                    stack.LastLine(std::max<int64_t>(part.height - 2, 0)));
      for (int64_t plane = 0; plane < stack.planes; ++plane) {
        for (int64_t line = plane, slot = plane * buffers.line_count; line <= last;
             line += stack.advance)
          FillLine(around, line * LineSpacing(), lines.Row(slot++));
      }
      for (int64_t row = 0; row < std::min(stack.group_rows, part.height); ++row) {
        args.row_count = LinesRead(stack.FirstRow(row));
        args.taps_offset = TapsOffset(stack.FirstRow(row));
        for (int64_t index = 0; index < args.row_count; ++index) {
          const int64_t line = stack.Line(row, index);
          buffers.rows[index] =
              lines.At(0, line % stack.advance * buffers.line_count + line / stack.advance);
        }
        FilterStack(args, part.EveryNthRow(row, stack.group_rows), buffers);
      }
    }
  }
}

// Makes `length` values, at least a vector's worth, from as many positions of the lines.
void DepthwiseStage::FilterFlat(const FilterArgs& args, int64_t length, std::byte* output) const {
  const int64_t lanes = packing_.lanes();
  const int64_t size = OutputBytes(packing_.form());
  // After this many vectors, the next starts at the same channel as the first.
  const int64_t period = channels_ / std::gcd(channels_, lanes);
  FilterArgs part = args;
  part.column_pitch = channels_ * kLaneBytes * course_.dilation_x;
  part.columns = args.taps;
  part.step = period * packing_.vector_bytes();
  part.channels = lanes;
  part.output_pitch = period * lanes * size;
  const auto filter = [&](int64_t start, int64_t vectors) {
    part.offset = args.offset + start * kLaneBytes;
    part.weights = args.weights + start % channels_ * args.block_bytes;
    part.needs_integers = args.needs_integers + start % channels_;
    part.output = output + start * size;
    part.outputs = vectors;
    kernel_(part);
  };
  for (int64_t vector = 0; vector < period; ++vector)
    filter(vector * lanes, CeilDivide(length / lanes - vector, period));
  if (length % lanes != 0) filter(length - lanes, 1);
}

// Long rows go straight to the output. Otherwise every position is filtered, and those that are
// outputs are picked out.
void DepthwiseStage::FilterStack(FilterArgs args, const Map& output, const Buffers& buffers) const {
  const int64_t size = output.element_size;
  const int64_t pixel_bytes = output.pixel_bytes();
  const int64_t step = StepOf(course_, output.width);
  const int64_t steps_per_line = PitchOf(course_, output.width) / step;
  if (step == 1 && output.has_dense_rows() && output.width >= kLeastLongRow) {
    for (int64_t y = 0; y < output.height; ++y) {
      args.offset = y * steps_per_line * channels_ * kLaneBytes;
      FilterFlat(args, output.width * channels_, output.At(0, y));
    }
    return;
  }
  const int64_t steps = (output.height - 1) * steps_per_line + output.width;
  FilterFlat(args, RoundUp(((steps - 1) * step + 1) * channels_, packing_.lanes()), buffers.flat);
  if (step > 1)
    Subsample({buffers.flat, step * pixel_bytes, buffers.picked, pixel_bytes, steps, pixel_bytes});
  const Map made = Map::Packed(step > 1 ? buffers.picked : buffers.flat, steps_per_line,
                               output.height, channels_, size, pixel_bytes);
  CopyMap(made.Crop(0, 0, output.width, output.height), output);
}

}  // namespace weft::conv
