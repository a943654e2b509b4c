module;

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <cstring>

#include "ops/conv/simd/move.h"
#include "ops/conv/simd/multiply.h"
#include "tensor/status_macros.h"

module weft.ops.conv.matrix_stage;

namespace weft::conv {

// Passes are a multiple of this many pixels, which the kernel's tiles divide.
constexpr int64_t kPassStep = 24;

absl::StatusOr<MatrixStage> MatrixStage::Pack(const ConvolutionStage& stage, Signs signs) {
  const Machine machine = ActiveMachine();
  MatrixStage packed(Packing(stage, machine, signs));
  Packing& packing = packed.packing_;
  const int64_t depth = stage.kernel.x * stage.kernel.y * stage.input_channels;
  const int64_t channels = stage.output_channels;
  packed.kernel_ = ChooseMultiply(packing.form());
  packed.depth_ = depth;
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
      const int64_t row = start + (kHeaderVectors + input / per_lane) * row_bytes;
      for (int64_t lane = 0; lane < lanes; ++lane) {
        packing.SetWeight(stage, input * channels + first + lane, row + lane * kLaneBytes,
                          input % per_lane);
      }
    }
  }
  return packed;
}

// 8-bit inputs are encoded a few at a time, to stay in the first cache; but every pass reads all
// the weights, so larger weights get longer passes.
int64_t MatrixStage::MostPixelsPerPass() const {
  const int64_t bytes = std::clamp<int64_t>(weight_bytes(), 12 << 10, 208 << 10);
  return RoundUp(bytes / (DepthLanes() * kLaneBytes) + 1, kPassStep);
}

int64_t MatrixStage::ScratchBytes(int64_t pixels) const {
  if (packing_.form() == Form::kFloat) return 0;
  return std::min(pixels, MostPixelsPerPass()) * DepthLanes() * kLaneBytes + kLaneBytes;
}

void MatrixStage::Run(const Map& input, const Map& residual, const Map& output,
                      int64_t first_channel, std::byte* scratch, Lookahead lookahead) const {
  const Form form = packing_.form();
  const int64_t first_vector = first_channel / packing_.lanes();
  const bool encodes = form == Form::kPairs ||
                       (form == Form::kQuads && (packing_.input_flip() != 0 || depth_ % 4 != 0));
  const auto multiply = [&](const Map& in, const Map& added, const Map& out) {
    const int64_t pass = encodes ? EvenPiece(in.width, MostPixelsPerPass(), kPassStep) : in.width;
    for (int64_t x = 0; x < in.width; x += pass) {
      MultiplyArgs args{.input = in.At(x, 0),
                        .input_pitch = in.pixel_stride,
                        .depth = DepthLanes(),
                        .pixels = std::min(pass, in.width - x),
                        .weights = packing_.weights() + first_vector * VectorBytes(),
                        .needs_integers = packing_.needs_integers() + first_vector,
                        .channels = out.channels,
                        .epilogue = packing_.epilogue(),
                        .residual = residual.data != nullptr ? added.At(x, 0) : nullptr,
                        .residual_pitch = residual.pixel_stride,
                        .output = out.At(x, 0),
                        .output_pitch = out.pixel_stride};
      if (encodes) {
        // A pixel's last lane may run into the next pixel; the weights there are zero.
        const int64_t pitch = depth_ * kLaneBytes / ValuesPerLane(form);
        Encode({args.input, in.pixel_stride, scratch, pitch, args.pixels, depth_}, form,
               packing_.input_flip());
        args.input = scratch;
        args.input_pitch = pitch;
      }
      kernel_(args, lookahead);
    }
  };
  ForEachLine(multiply, input, residual.data != nullptr ? residual : output, output);
  packing_.ApplyTable(output);
}

void MatrixStage::Gather(const Neighbourhood& input, const Course& course, const Map& taps) const {
  const int64_t pixel_bytes = input.rows.pixel_bytes();
  const int64_t pitch = input.rows.pixel_stride;
  // Outputs [begin, end) have no tap in the padding at the sides.
  const int64_t begin =
      std::clamp<int64_t>(CeilDivide(-input.left, course.stride_x), 0, taps.width);
  const int64_t end =
      std::clamp(FloorDivide(input.rows.width - course.ReachX(1) - input.left, course.stride_x) + 1,
                 begin, taps.width);
  const int64_t together = course.dilation_x == 1 && pitch == pixel_bytes ? course.columns : 1;
  for (int64_t y = 0; y < taps.height; ++y) {
    for (int64_t ky = 0; ky < course.rows; ++ky) {
      const std::byte* const row = input.Row(y * course.stride_y + ky);
      const auto column = [&](int64_t x, int64_t kx) {
        return input.left + x * course.stride_x + kx * course.dilation_x;
      };
      const auto place = [&](int64_t x, int64_t kx) {
        return taps.At(x, y) + (ky * course.columns + kx) * pixel_bytes;
      };
      const auto gather_edge = [&](int64_t from, int64_t to) {
        for (int64_t x = from; x < to; ++x) {
          std::fill_n(place(x, 0), course.columns * pixel_bytes, packing_.padding());
          for (int64_t kx = 0; row != nullptr && kx < course.columns; ++kx) {
            if (column(x, kx) < 0 || column(x, kx) >= input.rows.width) continue;
            std::memcpy(place(x, kx), row + column(x, kx) * pitch, pixel_bytes);
          }
        }
      };
      if (row == nullptr || begin == end) {
        gather_edge(0, taps.width);
        continue;
      }
      gather_edge(0, begin);
      for (int64_t kx = 0; kx < course.columns; kx += together) {
        CopyRuns({row + column(begin, kx) * pitch, course.stride_x * pitch, place(begin, kx),
                  taps.pixel_stride, end - begin, together * pixel_bytes});
      }
      gather_edge(end, taps.width);
    }
  }
}

}  // namespace weft::conv
