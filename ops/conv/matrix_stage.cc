module;

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "ops/conv/simd/move.h"
#include "ops/conv/simd/multiply.h"
#include "tensor/status_macros.h"

module weft.ops.conv.matrix_stage;

namespace weft::conv {

// Passes are a multiple of this many pixels, which the kernel's tiles divide.
constexpr int64_t kPassStep = 24;

absl::StatusOr<MatrixStage> MatrixStage::Pack(const ConvolutionStage& stage, const Course& course,
                                              Signs signs) {
  const Machine machine = ActiveMachine();
  MatrixStage packed(Packing(stage, machine, signs));
  Packing& packing = packed.packing_;
  const int64_t depth = stage.kernel.x * stage.kernel.y * stage.input_channels;
  const int64_t channels = stage.output_channels;
  packed.kernel_ = ChooseMultiply(packing.form());
  packed.input_channels_ = stage.input_channels;
  if (stage.slides) {
    packed.course_ = course;
    packed.segments_ = course.rows * (course.dilation_x > 1 ? course.columns : 1);
  }
  packed.segment_values_ = depth / packed.segments_;
  packed.channels_ = channels;
  packed.panel_channels_ = machine.panel_vectors * machine.lanes;

  const int64_t vectors = CeilDivide(channels, machine.lanes);
  const int64_t per_lane = ValuesPerLane(packing.form());
  const int64_t lanes = std::min(machine.lanes, channels);
  WEFT_RETURN_IF_ERROR(packing.Allocate(vectors, packed.VectorBytes()));
  for (int64_t vector = 0, panel = 0; vector < vectors; ++vector) {
    if (vector == panel + PanelWidth(machine, channels, panel)) panel = vector;
    const int64_t row_bytes = PanelWidth(machine, channels, panel) * packing.vector_bytes();
    const int64_t start = panel * packed.VectorBytes() + (vector - panel) * packing.vector_bytes();
    const int64_t first = FirstChannel(machine.lanes, channels, vector);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      packing.SetHeader(stage, first + lane, vector, start + lane * kLaneBytes, row_bytes);
    }
    for (int64_t input = 0; input < depth; ++input) {
      const int64_t place = input / packed.segment_values_ * packed.SegmentLanes() * per_lane +
                            input % packed.segment_values_;
      const int64_t row = start + (kHeaderVectors + place / per_lane) * row_bytes;
      for (int64_t lane = 0; lane < lanes; ++lane) {
        packing.SetWeight(stage, input * channels + first + lane, row + lane * kLaneBytes,
                          place % per_lane);
      }
    }
  }
  return packed;
}

// 8-bit inputs are encoded a few at a time, to stay in the first cache; but every pass reads all
// the weights, so larger weights get longer passes.
int64_t MatrixStage::MostPixelsPerPass() const {
  const int64_t bytes = std::clamp<int64_t>(weight_bytes(), 12 << 10, 208 << 10);
  return RoundUp(bytes / (SegmentLanes() * kLaneBytes) + 1, kPassStep);
}

int64_t MatrixStage::ScratchBytes(int64_t columns, int64_t rows) const {
  if (course_) {
    return segments_ * int64_t{sizeof(int64_t)} +
           course_->ReachX(columns) * course_->ReachY(rows) * input_channels_ * ValueBytes() +
           kLaneBytes;
  }
  if (packing_.form() == Form::kFloat) return 0;
  return std::min(columns * rows, MostPixelsPerPass()) * SegmentLanes() * kLaneBytes + kLaneBytes;
}

// For a line of outputs.
MultiplyArgs MatrixStage::ArgsFor(const Map& output, int64_t first_channel) const {
  static constexpr int64_t kNoOffset = 0;
  const int64_t first_vector = first_channel / packing_.lanes();
  MultiplyArgs args{};
  args.segment_offsets = &kNoOffset;
  args.segment_count = segments_;
  args.segment_lanes = SegmentLanes();
  args.pixels = output.width;
  args.weights = packing_.weights() + first_vector * VectorBytes();
  args.needs_integers = packing_.needs_integers() + first_vector;
  args.channels = output.channels;
  args.epilogue = packing_.epilogue();
  args.output = output.data;
  args.output_pitch = output.pixel_stride;
  return args;
}

void MatrixStage::Run(const Map& input, const Map& residual, const Map& output,
                      int64_t first_channel, std::byte* scratch, Lookahead lookahead) const {
  const Form form = packing_.form();
  const bool encodes = form == Form::kPairs ||
                       (form == Form::kQuads && (packing_.input_flip() != 0 || depth() % 4 != 0));
  const int64_t bytes_per_pixel = CeilDivide(lookahead.bytes, output.width * output.height);
  const auto multiply = [&](const Map& in, const Map& added, const Map& out) {
    const int64_t pass = encodes ? EvenPiece(in.width, MostPixelsPerPass(), kPassStep) : in.width;
    for (int64_t x = 0; x < in.width; x += pass) {
      MultiplyArgs args = ArgsFor(out.Crop(x, 0, std::min(pass, in.width - x), 1), first_channel);
      args.residual = added.At(x, 0);
      args.residual_pitch = added.pixel_stride;
      args.input = encodes ? scratch : in.At(x, 0);
      args.input_pitch = encodes ? depth() * ValueBytes() : in.pixel_stride;
      if (encodes) {
        Encode({in.At(x, 0), in.pixel_stride, scratch, args.input_pitch, args.pixels, depth()},
               form, packing_.input_flip());
      }
      kernel_(args, {lookahead.next, args.pixels * bytes_per_pixel});
      lookahead.next += args.pixels * bytes_per_pixel;
    }
  };
  ForEachLine(multiply, input, residual, output);
  packing_.ApplyTable(output);
}

void MatrixStage::Slide(const Neighbourhood& input, const Map& output, int64_t first_channel,
                        std::byte* scratch) const {
  const Course& course = *course_;
  auto* const offsets = reinterpret_cast<int64_t*>(scratch);
  const Map padded = Map::Packed(reinterpret_cast<std::byte*>(offsets + segments_),
                                 course.ReachX(output.width), course.ReachY(output.height),
                                 input_channels_, ValueBytes(), input_channels_ * ValueBytes());
  EncodePadded(input, padded);
  const int64_t per_row = segments_ / course.rows;
  for (int64_t segment = 0; segment < segments_; ++segment) {
    offsets[segment] =
        padded.At(segment % per_row * course.dilation_x, segment / per_row) - padded.data;
  }
  for (int64_t y = 0; y < output.height; ++y) {
    MultiplyArgs args = ArgsFor(output.Row(y), first_channel);
    args.input = padded.At(0, y * course.stride_y);
    args.input_pitch = course.stride_x * padded.pixel_stride;
    args.segment_offsets = offsets;
    kernel_(args, {});
  }
  packing_.ApplyTable(output);
}

void MatrixStage::EncodePadded(const Neighbourhood& input, const Map& padded) const {
  const int64_t begin = std::clamp<int64_t>(-input.left, 0, padded.width);
  const int64_t end = std::clamp(input.rows.width - input.left, begin, padded.width);
  const auto pad = [&](std::byte* from, std::byte* to) {
    if (packing_.form() == Form::kPairs) {
      std::fill(reinterpret_cast<int16_t*>(from), reinterpret_cast<int16_t*>(to),
                packing_.input_zero());
    } else {
      std::fill(from, to, static_cast<std::byte>(packing_.input_zero()));
    }
  };
  std::byte* written = padded.data;
  for (int64_t y = 0; y < padded.height && begin < end; ++y) {
    const std::byte* const row = input.Row(y);
    if (row == nullptr) continue;
    pad(written, padded.At(begin, y));
    Encode({row + (input.left + begin) * input.rows.pixel_stride, input.rows.pixel_stride,
            padded.At(begin, y), padded.pixel_stride, end - begin, input.rows.pixel_bytes()},
           packing_.form(), packing_.input_flip());
    written = padded.At(end, y);
  }
  pad(written, padded.At(0, padded.height));
}

}  // namespace weft::conv
