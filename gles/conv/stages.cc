module;

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/status_macros.h"

module weft.gles.conv.stages;

import weft.gles.mapping;

namespace weft::gles::internal {
namespace {

// These keep an invocation's loops under the 65535 iterations at which llvmpipe silently ends them,
// and a dispatch under other drivers' watchdogs.
constexpr int64_t kMaxDepthwiseTaps = 1 << 13;
constexpr int64_t kMaxDepthQuads = 1 << 13;

// A dense stage's weights lie in panels of this many output quads, each [input channel][quad].
constexpr int kPanelQuads = 8;

constexpr std::string_view kStages = R"(
#if SIDE
const ivec2 kKernel = ivec2(SIDE), kStride = ivec2(STRIDE), kDilation = ivec2(1);
#else
#define kKernel u[5].xy
#define kStride u[5].zw
#define kDilation u[6].zw
#endif
#define FIRST 10
#define LAST 12
#define EXPANSION 14
#define WEIGHTS_AT(stage) u[stage].x
#define ENDING(stage) (ENDINGS >> (stage == EXPANSION ? 6 : stage == FIRST ? 3 : 0))
#define HAS_MIN(stage) ((ENDING(stage) & 1) != 0)
#define HAS_MAX(stage) ((ENDING(stage) & 2) != 0)
#define HARD_SWISH(stage) ((ENDING(stage) & 4) != 0)
#if INTEGER
layout(std430, binding = 3) readonly buffer Constants { ivec2 constants[]; };
#define INPUT_ZERO(stage) u[stage].w
ivec4 Weight(int at) {
  ivec2 pairs = constants[at];
  return ivec4(pairs << 16, pairs).xzyw >> 16;
}
ivec4 Field(int stage, int quad, int field) {
  int at = u[stage].y + (quad * 5 + field) * 2;
  return ivec4(constants[at], constants[at + 1]);
}
// Rescaler::operator(), for the multiplier in `field` and the shifts in the next.
ivec4 Rescale(ivec4 sum, int stage, int quad, int field) {
  ivec4 shifts = Field(stage, quad, field + 1);
#if SHIFTS_LEFT
  ivec4 left = shifts >> 8;
  ivec4 limit = ivec4(0x7fffffff) >> left;
  sum = clamp(sum, ~limit, limit) << left;
  shifts &= 255;
#endif
  ivec4 high, low;
  imulExtended(sum, Field(stage, quad, field), high, low);
  ivec4 no_tie_down = ivec4(min(uvec4(low | ((high >> shifts) & 1)), 1u));
  return (high + ((ivec4(1) << (shifts - 1)) - 1) + no_tie_down) >> shifts;
}
ivec4 Bias(int stage, int quad) { return Field(stage, quad, 0); }
ivec4 Finish(int stage, int quad, ivec4 sum) {
  ivec4 values = Rescale(sum, stage, quad, 1) + u[stage + 1].z;
  values = clamp(values, u[stage + 1].x, u[stage + 1].y);
  if (!HARD_SWISH(stage)) return values;
  ivec4 at = u[stage].z + values;
  return ivec4(constants[at.x].x, constants[at.y].x, constants[at.z].x, constants[at.w].x);
}
#else
layout(std430, binding = 3) readonly buffer Constants { vec4 constants[]; };
#define INPUT_ZERO(stage) 0.0
vec4 Weight(int at) { return constants[at]; }
vec4 Bias(int stage, int quad) { return constants[u[stage].y + quad]; }
vec4 Finish(int stage, int quad, vec4 sum) {
  if (HARD_SWISH(stage)) return sum * clamp(sum * (1.0 / 6.0) + 0.5, 0.0, 1.0);
  if (HAS_MIN(stage)) sum = max(sum, intBitsToFloat(u[stage + 1].x));
  return HAS_MAX(stage) ? min(sum, intBitsToFloat(u[stage + 1].y)) : sum;
}
#endif

QUAD FinishLast(int quad, QUAD sum, int residual_pixel) {
#if ADDS
  QUAD addend = Residual(residual_pixel, ResidualLanes(quad));
#if INTEGER
  addend = Rescale(addend - u[LAST + 1].w, LAST, quad, 3);
#endif
  sum += addend;
#endif
  return Finish(LAST, quad, sum);
}

// The input less its zero point, `step` pixels from the one at `at`; 0 outside. It has no branch,
// which would make each load wait for the one before.
QUAD Tap(int stage, int pixel, ivec2 at, ivec2 step, InputLANES lanes) {
  bool inside = Inside(at + step);
  pixel = mix(u[0].x, pixel + step.x * u[0].y + step.y * u[0].z, inside);
  return mix(QUAD(0), Input(pixel, lanes) - INPUT_ZERO(stage), bvec4(inside));
}
)";

// Coarse enough that long chunks divide it, and fine enough to add at most a quarter.
int64_t PadDepth(int64_t quads) {
  const auto granule =
      static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor<uint64_t>(quads) / 4, 1, 64));
  return CeilDivide(quads, granule) * granule;
}

// The buffer of constants, as quads of weights: four floats, or four 16-bit integers.
class ConstantWriter {
 public:
  explicit ConstantWriter(DataType type) : integer_(!IsFloat(type)), lift_(LiftOf(type)) {}

  const std::vector<int32_t>& words() const { return words_; }

  void Add(const ConvolutionStage& stage, PackedStage& packed) {
    packed.words.weights_at = AddWeights(stage, packed.depth_quads);
    const Activation& activation = stage.activation;
    const int bounds = (activation.min != Activation{}.min ? kHasMin : 0) |
                       (activation.max != Activation{}.max ? kHasMax : 0);
    packed.ending = activation.hard_swish ? kHardSwish : integer_ ? 0 : bounds;
    if (integer_) {
      AddIntegerEnd(stage.integer, packed);
    } else {
      AddFloatEnd(stage, packed.words);
    }
  }

 private:
  // Zeroed room for `quads`, on a cache line.
  int32_t Reserve(int64_t quads) {
    const int words_per_quad = integer_ ? 2 : 4;
    const auto start = static_cast<int64_t>(__builtin_align_up(words_.size(), 32));
    words_.resize(start + quads * words_per_quad);
    return Int(start / words_per_quad);
  }

  int32_t AddWeights(const ConvolutionStage& stage, int64_t depth_quads) {
    const int64_t quads = QuadsOf(stage.output_channels);
    const int64_t taps = stage.kernel.x * stage.kernel.y;
    const int64_t panel = depth_quads * 4 * kPanelQuads;
    const int32_t start =
        Reserve(stage.depthwise ? taps * quads : CeilDivide(quads, kPanelQuads) * panel);
    auto* bytes = reinterpret_cast<char*>(words_.data());
    for (int64_t tap = 0, from = 0; tap < taps; ++tap) {
      for (int64_t input = 0; input < stage.depth(); ++input) {
        const int64_t row = tap * QuadsOf(stage.input_channels) * 4 + input;
        for (int64_t output = 0; output < stage.output_channels; ++output, ++from) {
          const int64_t quad = output / 4;
          const int64_t at =
              stage.depthwise ? tap * quads + quad
                              : quad / kPanelQuads * panel + row * kPanelQuads + quad % kPanelQuads;
          const int64_t lane = (start + at) * 4 + output % 4;
          if (integer_) {
            std::memcpy(bytes + lane * 2, &stage.integer.weights[from], 2);
          } else {
            std::memcpy(bytes + lane * 4, &stage.weights[from], 4);
          }
        }
      }
    }
    return start;
  }

  void AddFloatEnd(const ConvolutionStage& stage, StageWords& words) {
    words.channels_at = Reserve(QuadsOf(stage.output_channels));
    std::memcpy(&words_[size_t{4} * words.channels_at], stage.bias.data(), stage.bias.size() * 4);
    words.min = std::bit_cast<int32_t>(stage.activation.min);
    words.max = std::bit_cast<int32_t>(stage.activation.max);
  }

  // Each quad has five ivec4 fields: the bias, then a multiplier and shifts for the sum and for the
  // residual.
  void AddIntegerEnd(const IntegerStage& stage, PackedStage& packed) {
    StageWords& words = packed.words;
    const int64_t channels = packed.output_channels;
    words.channels_at = Reserve(QuadsOf(channels) * 10);
    for (int64_t channel = 0; channel < QuadsOf(channels) * 4; ++channel) {
      int32_t* field = &words_[int64_t{2} * words.channels_at + channel / 4 * 20 + channel % 4];
      if (channel < channels) field[0] = stage.bias[channel];
      for (const std::vector<float>* scales : {&stage.scales, &stage.residual_scales}) {
        const Rescaler rescaler =
            channel < std::ssize(*scales) ? Rescaler::Of((*scales)[channel]) : Rescaler{};
        *(field += 4) = rescaler.multiplier;
        *(field += 4) = rescaler.left << 8 | rescaler.right;
        packed.shifts_left |= rescaler.left != 0;
      }
    }
    if (!stage.table.empty()) {
      words.table_at = Reserve(256);
      for (int index = 0; index < 256; ++index) {
        words_[size_t{2} * (words.table_at + index)] = stage.table[index ^ lift_] ^ lift_;
      }
    }
    words.input_zero = stage.input_zero + lift_;
    words.min = stage.min + lift_;
    words.max = stage.max + lift_;
    words.output_zero = stage.output_zero + lift_;
    words.residual_zero = stage.residual_zero + lift_;
  }

  const bool integer_;
  const int32_t lift_;
  std::vector<int32_t> words_;
};

}  // namespace

absl::StatusOr<PackedStages> PackStages(const ConvolutionSpec& spec, const Context& context) {
  PackedStages packed;
  ConstantWriter writer(spec.signature.type);
  for (const ConvolutionStage& stage : spec.stages) {
    const int64_t taps = stage.kernel.x * stage.kernel.y;
    const int64_t depth_quads = stage.depthwise ? 0 : taps * QuadsOf(stage.input_channels);
    if (taps > kMaxDepthwiseTaps || depth_quads > kMaxDepthQuads) {
      return absl::InvalidArgumentError(absl::StrCat(
          "weights have a ", stage.kernel, " kernel over ", stage.depth(),
          " channels; on GLES the taps times the channels, in groups of four, must be at most ",
          stage.depthwise ? kMaxDepthwiseTaps : kMaxDepthQuads));
    }
    packed.stages.push_back({stage.depthwise, stage.slides, stage.kernel, stage.input_channels,
                             stage.output_channels, PadDepth(depth_quads)});
    writer.Add(stage, packed.stages.back());
  }
  const weft::View<const int32_t> words(writer.words().data(), {writer.words().size()});
  WEFT_ASSIGN_OR_RETURN(packed.constants, Buffer::Create(context, words.shape()[0] * 4));
  WEFT_RETURN_IF_ERROR(Upload(words, View<int32_t>(packed.constants, 0, words.geometry())));
  return packed;
}

absl::Status Launch(const Pass& pass, std::initializer_list<std::string_view> pieces,
                    std::initializer_list<Setting> settings, const Groups& groups) {
  int endings = 0;  // Those of the three stages, as octal digits.
  bool shifts_left = false;
  for (const PackedStage* stage : {pass.expansion, pass.feeder, &pass.stage}) {
    endings = 8 * endings + (stage != nullptr ? stage->ending : 0);
    shifts_left |= stage != nullptr && stage->shifts_left;
  }
  const FeatureWords& maps = pass.words.features;
  const int side = pass.feeder != nullptr || pass.stage.depthwise ? maps.window.fixed_side() : 0;
  const auto text = [&] {
    return absl::StrCat(DeclareFeatureMaps(), DeclareReader("Residual", 2, 8, "RESIDUAL_LOADS"),
                        kStages, absl::StrJoin(pieces, ""));
  };
  WEFT_ASSIGN_OR_RETURN(const Program* program,
                        Specialize(pass.output.context(), pieces.end()[-1].data(),
                                   {{"UNIFORMS", sizeof(pass.words) / 16},
                                    {"INTEGER", !IsFloat(pass.input.type())},
                                    {"INPUT_LOADS", maps.input.loads()},
                                    {"OUTPUT_PACKED", maps.output.packed()},
                                    {"ADDS", pass.words.residual.channels > 0},
                                    {"RESIDUAL_LOADS", pass.words.residual.loads()},
                                    {"ENDINGS", endings},
                                    {"SHIFTS_LEFT", shifts_left},
                                    {"PANEL", kPanelQuads},
                                    {"SIDE", side},
                                    {"STRIDE", side == 0 ? 0 : maps.window.stride_x}},
                                   text, settings));
  const Binding buffers[] = {Reads(pass.input.buffer()), Writes(pass.output.buffer()),
                             Reads(pass.residual.buffer()), Reads(pass.constants)};
  const auto words = std::bit_cast<std::array<uint32_t, sizeof(pass.words) / 4>>(pass.words);
  return Dispatch(pass.output.context(), *program, buffers, words, groups);
}

}  // namespace weft::gles::internal
