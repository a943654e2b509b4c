// Lays a matrix out as the kernels read it.
module;

#include <algorithm>
#include <cstdint>

#include "ops/conv/simd/multiply.h"
#include "ops/conv/simd/strassen.h"
#include "tensor/status_macros.h"

module weft.ops.conv.matrix_stage;

namespace weft::conv {
namespace {

// Its products take three quarters of the time, but it has more to do for each input and output.
bool StrassenPays(int64_t lanes, int64_t depth, int64_t channels) {
  const int64_t panel = strassen::kPanelVectors * lanes;
  if (depth < panel || channels < panel) return false;
  return 3 * (2 * strassen::HalfDepth(depth) + 10) * (RoundUp(channels, panel) + lanes) <
         4 * depth * channels;
}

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
    // A 16-bit half of two lanes sums four products. Its offset takes off the middle of their
    // range, and the bias puts that back.
    for (int64_t half = 0; half < SegmentLanes() / kLanesPerRound * kLanesPerRound; ++half) {
      const int64_t lane = half / 2 * 2;
      int32_t sum = 0;
      for (const int64_t place : {0, 1, 4, 5}) {
        const int64_t value = lane * per_lane + half % 2 * 2 + place;
        if (value < segment_values_) sum += stage.integer.weights[index(value)];
      }
      const int32_t middle = 255 * sum / 2;
      const int64_t row = Rows(lane) + kLanesPerRound - lane % kLanesPerRound / 2;
      packing_.SetHalfOfPair(-middle, first_row + row * row_bytes, half % 2);
      packing_.AddToLane(middle, start + kBias * row_bytes);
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

}  // namespace weft::conv
