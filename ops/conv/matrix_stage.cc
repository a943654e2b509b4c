module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/conv/simd/move.h"
#include "ops/conv/simd/multiply.h"
#include "ops/conv/simd/strassen.h"
#include "tensor/status_macros.h"

module weft.ops.conv.matrix_stage;

namespace weft::conv {

namespace {

// Passes are a multiple of this many pixels, which the kernel's tiles divide.
constexpr int64_t kPassStep = 24;

// Its products take three quarters of the time, but it has more to do for each input and output.
bool StrassenPays(int64_t lanes, int64_t depth, int64_t channels) {
  const int64_t panel = strassen::kPanelVectors * lanes;
  if (depth < panel || channels < panel) return false;
  return 3 * (2 * strassen::HalfDepth(depth) + 10) * (RoundUp(channels, panel) + lanes) <
         4 * depth * channels;
}

// Deals out the rows of a map, as what to fetch while a number of pixels are computed.
class Schedule {
 public:
  Schedule(const Map& upcoming, int64_t pixels)
      : rows_(!upcoming.has_dense_rows() ? Map{}
              : upcoming.is_line()       ? upcoming.Line()
                                         : upcoming),
        pixels_per_row_(RoundUp(CeilDivide(pixels, std::max<int64_t>(rows_.height, 1)), kPassStep)),
        bytes_per_pixel_(
            CeilDivide(rows_.width * rows_.pixel_stride, std::min(pixels, pixels_per_row_))) {}

  int64_t pixels_left_in_row() const { return pixels_per_row_ - done_; }

  Lookahead Take(int64_t pixels) {
    const Lookahead lookahead{rows_.data + done_ * bytes_per_pixel_, pixels * bytes_per_pixel_};
    done_ += pixels;
    if (done_ == pixels_per_row_) {
      rows_.data += rows_.row_stride;
      done_ = 0;
    }
    return lookahead;
  }

 private:
  Map rows_;
  int64_t pixels_per_row_;
  int64_t bytes_per_pixel_;
  int64_t done_ = 0;
};

}  // namespace

absl::StatusOr<MatrixStage> MatrixStage::Pack(const ConvolutionStage& stage, const Course& course,
                                              Signs signs) {
  const Machine machine = ActiveMachine();
  MatrixStage packed(machine, Packing(stage, machine, signs));
  const Form form = packed.packing_.form();
  packed.input_channels_ = stage.input_channels;
  packed.channels_ = stage.output_channels;
  if (stage.slides) {
    packed.course_ = course;
    packed.segments_ = course.rows * (course.dilation_x > 1 ? course.columns : 1);
  } else if (form == Form::kPairs &&
             StrassenPays(machine.lanes, stage.input_channels, stage.output_channels)) {
    packed.strassen_ = strassen::ActiveKernels();
  }
  packed.segment_values_ =
      stage.kernel.x * stage.kernel.y * stage.input_channels / packed.segments_;
  WEFT_RETURN_IF_ERROR(packed.uses_strassen() ? packed.PackForStrassen(stage)
                                              : packed.PackPanels(stage));
  return packed;
}

absl::Status MatrixStage::PackPanels(const ConvolutionStage& stage) {
  kernel_ = ChooseMultiply(packing_.form());
  panel_channels_ = machine_.panel_vectors * machine_.lanes;
  const int64_t vectors = CeilDivide(channels_, machine_.lanes);
  WEFT_RETURN_IF_ERROR(packing_.Allocate(vectors, VectorBytes()));
  for (int64_t vector = 0, panel = 0; vector < vectors; ++vector) {
    if (vector == panel + PanelWidth(machine_, channels_, panel)) panel = vector;
    const int64_t row_bytes = PanelWidth(machine_, channels_, panel) * packing_.vector_bytes();
    const int64_t start = panel * VectorBytes() + (vector - panel) * packing_.vector_bytes();
    const int64_t first = FirstChannel(machine_.lanes, channels_, vector);
    for (int64_t lane = 0; lane < std::min(machine_.lanes, channels_); ++lane) {
      packing_.SetHeader(stage, first + lane, vector, start + lane * kLaneBytes, row_bytes);
      PackChannel(stage, first + lane, start + lane * kLaneBytes, row_bytes);
    }
  }
  return absl::OkStatus();
}

// Writes a channel's weights down the lane at `start`.
void MatrixStage::PackChannel(const ConvolutionStage& stage, int64_t channel, int64_t start,
                              int64_t row_bytes) {
  const int64_t per_lane = ValuesPerLane(packing_.form());
  for (int64_t segment = 0; segment < segments_; ++segment) {
    const int64_t first_row = start + (kHeaderVectors + segment * Rows(SegmentLanes())) * row_bytes;
    const auto index = [&](int64_t value) {
      return (segment * segment_values_ + value) * channels_ + channel;
    };
    for (int64_t value = 0; value < segment_values_; ++value) {
      packing_.SetWeight(stage, index(value), first_row + Rows(value / per_lane) * row_bytes,
                         value % per_lane);
    }
    if (!AddsBeforeWidening(machine_, packing_.form())) continue;
    for (int64_t lane = 0; lane < SegmentLanes() / kLanesPerRound * kLanesPerRound; lane += 2) {
      const int64_t row = Rows(lane) + kLanesPerRound - lane % kLanesPerRound / 2;
      for (int half = 0; half < 2; ++half) {
        int32_t sum = 0;
        for (const int64_t place : {0, 1, 4, 5}) {
          const int64_t value = lane * per_lane + 2 * half + place;
          if (value < segment_values_) sum += stage.integer.weights[index(value)];
        }
        const int32_t middle = 255 * sum / 2;
        packing_.SetHalfOfPair(-middle, first_row + row * row_bytes, half);
        packing_.AddToLane(middle, start + kBias * row_bytes);
      }
    }
  }
}

absl::Status MatrixStage::PackForStrassen(const ConvolutionStage& stage) {
  kernel_ = strassen_.multiply;
  panel_channels_ = strassen::kPanelVectors * packing_.lanes();
  const int64_t row_bytes = panel_channels_ * kLaneBytes;
  const int64_t panels = CeilDivide(channels_, panel_channels_);
  WEFT_RETURN_IF_ERROR(packing_.Allocate(panels * strassen::kPanelVectors, VectorBytes()));
  for (int64_t panel = 0; panel < panels; ++panel) {
    const int64_t first = FirstChannel(panel_channels_, channels_, panel);
    const int64_t start = panel * strassen::PanelBytes(packing_.lanes(), depth());
    for (int64_t lane = 0; lane < panel_channels_; ++lane) {
      const int64_t offset = start + lane * kLaneBytes;
      packing_.SetHeader(stage, first + lane, (panel * panel_channels_ + lane) / packing_.lanes(),
                         offset, row_bytes);
      packing_.AddToLane(packing_.Bias(stage, first + lane),
                         offset + strassen::kSecondBias * row_bytes);
    }
    for (int64_t lane = 0; lane < panel_channels_ / 2; ++lane) {
      PackProducts(stage, first + lane, start + lane * kLaneBytes);
    }
  }
  return absl::OkStatus();
}

// Fills the lane at `start` for `channel` and its partner in the other half of the panel.
void MatrixStage::PackProducts(const ConvolutionStage& stage, int64_t channel, int64_t start) {
  const int64_t half = strassen::HalfDepth(depth());
  const int64_t half_row = panel_channels_ / 2 * kLaneBytes;
  // Where the halves of the depth overlap, the first has the weights.
  const auto weight = [&](int block, int64_t index) {
    const int64_t input = block < 2 ? index : depth() - half + index;
    if (block >= 2 && input < half) return int16_t{0};
    return stage.integer.weights[input * channels_ + channel + block % 2 * panel_channels_ / 2];
  };
  int64_t row = start + (strassen::kSecondBias + 1) * 2 * half_row;
  for (const strassen::Product& product : strassen::kProducts) {
    int64_t surplus = 0;  // Winograd's v*w.
    for (int64_t index = 0; index < half; index += 4, row += 2 * half_row) {
      int32_t values[4] = {};
      for (int i = 0; i < 4; ++i) {
        for (int block = 0; block < 4; ++block) {
          values[i] += product.weights[block] * weight(block, index + i);
        }
        packing_.SetHalfOfPair(values[i], row + i / 2 * half_row, i % 2);
      }
      surplus += values[0] * values[2] + values[1] * values[3];
    }
    for (int block = 0; block < 4; ++block) {
      packing_.AddToLane(-product.outputs[block] * surplus,
                         start + (block / 2 * 2 * strassen::kSecondBias + block % 2) * half_row);
    }
  }
}

int64_t MatrixStage::EncodedPixelBytes() const {
  return uses_strassen() ? strassen::EncodedBytes(depth()) / 2 : SegmentLanes() * kLaneBytes;
}

// 8-bit inputs are encoded a few at a time, to stay in the first cache; but every pass reads all
// the weights, so larger weights get longer passes.
int64_t MatrixStage::MostPixelsPerPass() const {
  const int64_t bytes = std::clamp<int64_t>(weight_bytes(), 12 << 10, 208 << 10);
  return RoundUp(bytes / EncodedPixelBytes() + 1, kPassStep);
}

int64_t MatrixStage::ScratchBytes(int64_t columns, int64_t rows) const {
  if (course_) {
    return segments_ * int64_t{sizeof(int64_t)} +
           course_->ReachX(columns) * course_->ReachY(rows) * input_channels_ * ValueBytes() +
           kLaneBytes;
  }
  if (packing_.form() == Form::kFloat) return 0;
  return RoundUp(std::min(columns * rows, MostPixelsPerPass()), 2) * EncodedPixelBytes() +
         kLaneBytes;
}

// For a line of outputs.
MultiplyArgs MatrixStage::ArgsFor(const Map& output, int64_t first_channel) const {
  const int64_t first_vector = first_channel / packing_.lanes();
  MultiplyArgs args{};
  args.segment_lanes = uses_strassen() ? strassen::HalfDepth(depth()) / 2 : SegmentLanes();
  args.pixels = output.width;
  args.weights = packing_.weights() + first_vector * VectorBytes();
  args.needs_integers = packing_.needs_integers() + first_vector;
  args.channels = output.channels;
  args.epilogue = packing_.epilogue();
  args.output = output.data;
  args.output_pitch = output.pixel_stride;
  return args;
}

// Puts the input of `args` into the kernel's form in `scratch`, and points them there.
void MatrixStage::EncodeInput(MultiplyArgs& args, std::byte* scratch) const {
  const int64_t pitch = uses_strassen() ? strassen::EncodedBytes(depth()) : depth() * ValueBytes();
  const Runs runs{args.input, args.input_pitch, scratch, pitch, args.pixels, depth()};
  if (uses_strassen()) {
    strassen_.encode(runs, packing_.input_flip());
  } else {
    Encode(runs, packing_.form(), packing_.input_flip());
  }
  args.input = scratch;
  args.input_pitch = pitch;
}

void MatrixStage::Run(const Map& input, const Map& residual, const Map& output,
                      int64_t first_channel, std::byte* scratch, const Traffic& traffic) const {
  const Form form = packing_.form();
  const bool encodes = form == Form::kPairs ||
                       (form == Form::kQuads && (packing_.input_flip() != 0 || depth() % 4 != 0));
  const bool streams = traffic.streams && CanStream(output);
  Schedule schedule(traffic.upcoming, output.width * output.height);
  const auto multiply = [&](const Map& in, const Map& added, const Map& out) {
    const int64_t pass = encodes ? EvenPiece(in.width, MostPixelsPerPass(), kPassStep) : in.width;
    for (int64_t x = 0, count = 0; x < in.width; x += count) {
      count = std::min({pass, in.width - x, schedule.pixels_left_in_row()});
      MultiplyArgs args = ArgsFor(out.Crop(x, 0, count, 1), first_channel);
      args.residual = added.At(x, 0);
      args.residual_pitch = added.pixel_stride;
      args.input = in.At(x, 0);
      args.input_pitch = in.pixel_stride;
      args.streams = streams;
      if (encodes) EncodeInput(args, scratch);
      kernel_(args, schedule.Take(count));
    }
  };
  ForEachLine(multiply, input, residual, output);
  if (streams) FinishStreaming();
  packing_.ApplyTable(output);
}

// Stores that go round the cache are slow unless those of one panel fill whole lines of it.
bool MatrixStage::CanStream(const Map& output) const {
  const bool one_panel = output.has_dense_rows() && output.channels <= panel_channels_;
  const auto places = reinterpret_cast<uintptr_t>(output.data) | output.row_stride |
                      output.pixel_stride | output.pixel_bytes();
  return packing_.form() == Form::kFloat &&
         places % (one_panel ? packing_.vector_bytes() : kAlignment) == 0;
}

void MatrixStage::Slide(const Neighbourhood& input, const Map& output, int64_t first_channel,
                        std::byte* scratch) const {
  const Course& course = *course_;
  const std::span gaps(reinterpret_cast<int64_t*>(scratch), segments_ - 1);
  const Map padded = Map::Packed(scratch + segments_ * sizeof(int64_t), course.ReachX(output.width),
                                 course.ReachY(output.height), input_channels_, ValueBytes(),
                                 input_channels_ * ValueBytes());
  EncodePadded(input, padded);
  const int64_t per_row = segments_ / course.rows;
  const auto start = [&](int64_t segment) {
    return padded.At(segment % per_row * course.dilation_x, segment / per_row);
  };
  for (int64_t segment = 0; segment + 1 < segments_; ++segment) {
    gaps[segment] = start(segment + 1) - start(segment) - SegmentLanes() * kLaneBytes;
  }
  for (int64_t y = 0; y < output.height; ++y) {
    MultiplyArgs args = ArgsFor(output.Row(y), first_channel);
    args.input = padded.At(0, y * course.stride_y);
    args.input_pitch = course.stride_x * padded.pixel_stride;
    args.gaps = gaps;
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
