module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <utility>

#include "tensor/status_macros.h"

module weft.ops.conv.convolution;

import weft.iterate.executor;
import weft.iterate.scratch;
import weft.ops.conv.chain;

namespace weft {
namespace {

using conv::CeilDivide;
using conv::Chain;
using conv::Map;
using conv::Tile;

// About two microseconds of multiply-adds: less is not worth handing to another thread.
constexpr double kLeastCostPerTask = 100'000;

// One call, shared out among threads. Its rows are those of all the images, one after another.
class Job {
 public:
  Job(const Chain& chain, const Sliding& sliding, const SlidingPlan& plan, const AnyView& input,
      const AnyView* residual, const AnyView& output)
      : chain_(chain),
        sliding_(sliding),
        plan_(plan),
        input_(input),
        residual_(residual),
        output_(output) {}

  absl::Status Run() {
    Tile largest = Image(0);
    Split(largest.output);
    largest.output.width = CeilDivide(largest.output.width, column_parts_);
    largest.output.height =
        CeilDivide(std::min(height_, CeilDivide(rows_, row_parts_)), RowPeriod());
    const conv::Banding banding = chain_.PlanBands(largest);
    const int64_t tasks = row_parts_ * column_parts_ * channel_parts_;
    WEFT_ASSIGN_OR_RETURN(const Scratch scratch, Scratch::Borrow(tasks * banding.scratch_bytes));
    ParallelFor(tasks, [&](int64_t task) {
      RunTask(task, banding, scratch.data() + task * banding.scratch_bytes);
    });
    return absl::OkStatus();
  }

 private:
  Tile Image(int64_t batch) const {
    Tile image{Map::Of(input_, batch, plan_.margin), plan_.margin.top - plan_.pads.top,
               plan_.margin.left - plan_.pads.left,
               residual_ != nullptr ? Map::Of(*residual_, batch) : Map{}, Map::Of(output_, batch)};
    if (!chain_.slides() && image.input.is_line() && image.output.is_line() &&
        image.residual.is_line()) {
      image = {image.input.Line(), 0, 0, image.residual.Line(), image.output.Line()};
    }
    return image;
  }

  // Under a dilated kernel, outputs this many rows apart read the same family of input rows.
  int64_t RowPeriod() const {
    return sliding_.dilation.y / std::gcd(sliding_.stride.y, sliding_.dilation.y);
  }

  void Split(const Map& output) {
    height_ = output.height;
    rows_ = height_ * plan_.output.batches;
    const int64_t pixels = rows_ * output.width;
    const double cost = static_cast<double>(pixels) * static_cast<double>(chain_.CostPerPixel());
    const auto threads =
        static_cast<int64_t>(std::clamp<double>(cost / kLeastCostPerTask, 1, Concurrency()));

    // With few pixels, it is reading the weights that must be shared.
    const int64_t channel_steps = CeilDivide(output.channels, chain_.ChannelStep());
    for (int64_t parts = 1; parts <= std::min(threads, channel_steps); ++parts) {
      if (threads % parts != 0) continue;
      channel_parts_ = parts;
      if (pixels * parts >= 48 * threads) break;
    }
    const int64_t parts = threads / channel_parts_;
    const bool by_columns = rows_ < 4 * parts && rows_ % parts != 0 && output.width >= 16 * parts;
    (by_columns ? column_parts_ : row_parts_) = std::min(parts, by_columns ? output.width : rows_);
  }

  void RunTask(int64_t task, const conv::Banding& banding, std::byte* scratch) const {
    const auto share = [&task](int64_t total, int64_t parts) {
      const int64_t index = std::exchange(task, task / parts) % parts;
      return std::pair(SplitPoint(total, parts, index), SplitPoint(total, parts, index + 1));
    };
    const int64_t channels = plan_.output.channels;
    const int64_t step = chain_.ChannelStep();
    const auto [first_step, end_step] = share(CeilDivide(channels, step), channel_parts_);
    const auto [left, right] =
        share(plan_.output.width * plan_.output.height / height_, column_parts_);
    const auto [first_row, end_row] = share(rows_, row_parts_);
    for (int64_t row = first_row; row < end_row; row += height_ - row % height_) {
      const int64_t top = row % height_;
      const int64_t rows = std::min(end_row - row, height_ - top);
      const auto part = [&](const Map& map) {
        return map.Crop(left, top, right - left, rows)
            .Channels(first_step * step, std::min(end_step * step, channels) - first_step * step);
      };
      const Tile image = Image(row / height_);
      RunPhases(
          {image.input, image.top + top * sliding_.stride.y, image.left + left * sliding_.stride.x,
           part(image.residual), part(image.output), first_step * step},
          banding, scratch);
    }
  }

  // Runs a tile whose kernel is dilated along y as several whose kernels are not.
  void RunPhases(const Tile& tile, const conv::Banding& banding, std::byte* scratch) const {
    const int64_t dilation = sliding_.dilation.y;
    const int64_t period = RowPeriod();
    for (int64_t phase = 0; phase < std::min(period, tile.output.height); ++phase) {
      const int64_t row = tile.top + phase * sliding_.stride.y;
      const int64_t top = conv::FloorDivide(row, dilation);
      chain_.Run({tile.input.EveryNthRow(row - top * dilation, dilation), top, tile.left,
                  tile.residual.EveryNthRow(phase, period), tile.output.EveryNthRow(phase, period),
                  tile.first_channel},
                 banding, scratch);
    }
  }

  const Chain& chain_;
  const Sliding& sliding_;
  const SlidingPlan& plan_;
  const AnyView& input_;
  const AnyView* residual_;
  const AnyView& output_;
  int64_t height_ = 0;
  int64_t rows_ = 0;
  int64_t row_parts_ = 1;
  int64_t column_parts_ = 1;
  int64_t channel_parts_ = 1;
};

}  // namespace

struct PackedConvolution::Stages {
  Chain chain;
};

PackedConvolution::PackedConvolution(const ConvolutionSignature& signature,
                                     std::unique_ptr<const Stages> stages)
    : signature_(signature), stages_(std::move(stages)) {}
PackedConvolution::PackedConvolution(PackedConvolution&&) noexcept = default;
PackedConvolution& PackedConvolution::operator=(PackedConvolution&&) noexcept = default;
PackedConvolution::~PackedConvolution() = default;

absl::StatusOr<PackedConvolution> PackedConvolution::Create(const ConvolutionSpec& spec) {
  WEFT_ASSIGN_OR_RETURN(Chain chain, Chain::Pack(spec));
  return PackedConvolution(spec.signature, std::make_unique<Stages>(std::move(chain)));
}

absl::Status PackedConvolution::Run(const AnyView& input, const AnyView& output) const {
  return RunWith(input, nullptr, output);
}

absl::Status PackedConvolution::Run(const AnyView& input, const AnyView& residual,
                                    const AnyView& output) const {
  WEFT_RETURN_IF_ERROR(ValidateHostViews("residual", residual, output, /*may_coincide=*/true));
  return RunWith(input, &residual, output);
}

absl::Status PackedConvolution::RunWith(const AnyView& input, const AnyView* residual,
                                        const AnyView& output) const {
  if (stages_ == nullptr) return absl::FailedPreconditionError("the layer has been moved from");
  WEFT_RETURN_IF_ERROR(ValidateHostViews("input", input, output));
  const AnyView& added = residual != nullptr ? *residual : input;
  const Operand addend{added.type(), added.geometry()};
  WEFT_ASSIGN_OR_RETURN(
      const SlidingPlan plan,
      signature_.Plan({input.type(), input.geometry()}, residual != nullptr ? &addend : nullptr,
                      {output.type(), output.geometry()}));
  if (output.shape().empty()) return absl::OkStatus();
  return Job(stages_->chain, signature_.sliding, plan, input,
             signature_.residual != Residual::kNone ? &added : nullptr, output)
      .Run();
}

}  // namespace weft
