module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "ops/conv/simd/arithmetic.h"
#include "ops/conv/simd/move.h"
#include "tensor/status_macros.h"

module weft.ops.conv.packing;

import weft.iterate.isa;

namespace weft::conv {
namespace {

// Inverting this bit turns a signed byte into the unsigned one 128 higher, and back.
constexpr int8_t FlipBetween(bool is_signed, bool wanted) { return is_signed != wanted ? -128 : 0; }

// Whether a fused multiply-add follows the rounding rule for every sum up to `bound`. A sum too
// long for a float does no harm if its product saturates the output anyway.
bool FloatsAreExact(double bound, double scale) {
  return bound * scale < 0x1p22 && (bound <= 0x1p24 || scale >= 0x1p-15);
}

bool FitsQuads(const std::vector<int16_t>& weights, const Machine& machine) {
  // Arm's two instruction sets share their kernels.
  if (!machine.has_quads || ActiveIsa() == Isa::kNeon) return false;
  const auto [least, most] = std::ranges::minmax(weights);
  return machine.has_dot_products ? least >= -128 && most <= 127
                                  : least >= -kSmallWeight && most <= kSmallWeight;
}

template <class T>
void Put(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof(value));
}

}  // namespace

Packing::Packing(const ConvolutionStage& stage, const Machine& machine, Signs signs)
    : lanes_(machine.lanes),
      epilogue_{
          stage.activation.min, stage.activation.max, stage.activation.hard_swish,
          stage.activation.min > Activation().min || stage.activation.max < Activation().max} {
  const IntegerStage& integer = stage.integer;
  if (integer.weights.empty()) return;
  form_ = FitsQuads(integer.weights, machine) ? Form::kQuads : Form::kPairs;

  // A value of the layer's type, as a byte of the given kind.
  const auto as = [&](bool is_signed, int32_t value) {
    return static_cast<int16_t>(value + (signs.layer ? 128 : 0) - (is_signed ? 128 : 0));
  };
  epilogue_.is_signed = signs.output;
  epilogue_.clamps = integer.max - integer.min < 255;
  epilogue_.zero = as(signs.output, integer.output_zero);
  epilogue_.low = as(signs.output, integer.min);
  epilogue_.high = as(signs.output, integer.max);
  epilogue_.residual_zero = as(signs.output, integer.residual_zero);
  input_flip_ = FlipBetween(signs.input, kSignedInputs);
  input_zero_ = as(kSignedInputs, integer.input_zero);
  padding_ = static_cast<std::byte>(input_zero_ ^ input_flip_);

  const auto stored = static_cast<uint8_t>(FlipBetween(signs.layer, signs.output));
  for (size_t index = 0; index < integer.table.size(); ++index) {
    table_.push_back(integer.table[index ^ stored] ^ stored);
  }
}

absl::Status Packing::Allocate(int64_t vectors, int64_t bytes_each) {
  WEFT_ASSIGN_OR_RETURN(weights_, AlignedBytes::Allocate(vectors * bytes_each));
  needs_integers_.resize(vectors);
  return absl::OkStatus();
}

// The kernels multiply inputs without taking off their zero point, so the bias does that. Their
// partial sums may wrap; the whole one cannot.
int64_t Packing::Bias(const ConvolutionStage& stage, int64_t channel) const {
  const IntegerStage& integer = stage.integer;
  int64_t bias = integer.bias[channel];
  for (int64_t index = channel; index < std::ssize(integer.weights);
       index += stage.output_channels) {
    bias -= input_zero_ * integer.weights[index];
  }
  return bias;
}

void Packing::SetHeader(const ConvolutionStage& stage, int64_t channel, int64_t vector,
                        int64_t offset, int64_t row_bytes) {
  std::byte* const lane = weights_.data() + offset;
  if (form_ == Form::kFloat) return Put(lane, stage.bias[channel]);

  const IntegerStage& integer = stage.integer;
  Put(lane + kBias * row_bytes, static_cast<int32_t>(Bias(stage, channel)));
  Put(lane + kScale * row_bytes, integer.scales[channel]);
  bool exact = FloatsAreExact(integer.bounds[channel], integer.scales[channel]);
  if (!integer.residual_scales.empty()) {
    Put(lane + kResidualScale * row_bytes, integer.residual_scales[channel]);
    exact = exact && FloatsAreExact(255, integer.residual_scales[channel]);
  }
  if (!exact) needs_integers_[vector] = 1;
}

void Packing::SetWeight(const ConvolutionStage& stage, int64_t index, int64_t offset,
                        int64_t slot) {
  std::byte* const lane = weights_.data() + offset;
  switch (form_) {
    case Form::kFloat:
      return Put(lane, stage.weights[index]);
    case Form::kPairs:
      return SetHalfOfPair(stage.integer.weights[index], offset, slot);
    case Form::kQuads:
      return Put(lane + slot, static_cast<int8_t>(stage.integer.weights[index]));
  }
}

void Packing::SetHalfOfPair(int32_t value, int64_t offset, int64_t slot) {
  Put(weights_.data() + PlaceOfHalf(offset, slot), static_cast<int16_t>(value));
}

void Packing::AddToLane(int64_t value, int64_t offset) {
  int32_t lane;
  std::memcpy(&lane, weights_.data() + offset, sizeof(lane));
  Put(weights_.data() + offset, static_cast<int32_t>(lane + value));
}

void Packing::ApplyTable(const Map& output) const {
  if (table_.empty()) return;
  const auto apply = [&](const Map& line) {
    LookUp({nullptr, 0, line.data, line.pixel_stride, line.width, line.channels}, table_.data());
  };
  ForEachLine(apply, output);
}

}  // namespace weft::conv
