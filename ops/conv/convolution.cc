module;

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "tensor/status_macros.h"

module weft.ops.conv.convolution;

import weft.iterate.executor;
import weft.iterate.scratch;
import weft.ops.conv.job;

namespace weft {
namespace {

using conv::Chain;
using conv::Job;

// Threads that share an inverted residual by rows each expand the rows round their own as well. On
// a small map that is much of the work, and the whole intermediate fits the cache anyway.
bool BetterInHalves(const Chain& chain, const SlidingPlan& plan, int64_t middle_pixel_bytes) {
  constexpr int64_t kMostMiddleBytes = 512 << 10;
  const FeatureShape& size = plan.output;
  const int64_t threads = Concurrency();
  if (threads == 1 || size.batches >= threads ||
      size.width * size.height > kMostMiddleBytes / (middle_pixel_bytes * size.batches)) {
    return false;
  }
  const int64_t rows = size.height * size.batches;
  const int64_t expanded = threads * chain.course().ReachY(conv::CeilDivide(rows, threads));
  return 3 * expanded > 4 * rows * chain.course().stride_y;
}

}  // namespace

struct PackedConvolution::Stages {
  Chain whole;
  std::optional<std::pair<Chain, Chain>> halves = whole.Halves();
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
  if (signature_.residual == Residual::kInput) residual = &input;

  const auto& halves = stages_->halves;
  const int64_t element_size = SizeOf(signature_.type);
  if (!halves ||
      !BetterInHalves(stages_->whole, plan, halves->first.output_channels() * element_size)) {
    const Job job(stages_->whole, signature_.sliding, plan, input, residual, output);
    WEFT_ASSIGN_OR_RETURN(const Scratch scratch, Scratch::Borrow(job.scratch_bytes()));
    job.Run(scratch.data());
    return absl::OkStatus();
  }

  FeatureShape size = plan.output;
  size.channels = halves->first.output_channels();
  const Geometry geometry = Geometry::Dense(size.In(kNhwc), element_size, kNhwc);
  const int64_t middle_bytes = conv::RoundUp(geometry.Span(element_size).size(), kAlignment);
  // The jobs are planned from its geometry, and see where it is when they run.
  AnyView middle(static_cast<void*>(output.bytes()), signature_.type, geometry);
  const Job front(halves->first, signature_.sliding, plan, input, nullptr, middle);
  const Job back(halves->second, {}, {}, middle, residual, output);
  WEFT_ASSIGN_OR_RETURN(
      const Scratch scratch,
      Scratch::Borrow(middle_bytes + std::max(front.scratch_bytes(), back.scratch_bytes())));
  middle = AnyView(static_cast<void*>(scratch.data()), signature_.type, geometry);
  front.Run(scratch.data() + middle_bytes);
  back.Run(scratch.data() + middle_bytes);
  return absl::OkStatus();
}

}  // namespace weft
