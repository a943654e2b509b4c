module;

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.gles.conv.pooling;

import weft.gles.conv.quads;

namespace weft::gles::internal {
namespace {

// A whole group shares a window or a pixel that is larger than this.
constexpr int64_t kMostForOneInvocation = 128;

// Three loops over a group's share of these stay under llvmpipe's 65535 iterations.
constexpr int64_t kMaxSoftmaxChannels = 1 << 21;

// With TOGETHER a group works on one item, and Gather combines what its invocations hold.
constexpr std::string_view kTeam = R"(
#if TOGETHER
#define TEAM 128
#define MEMBER int(gl_LocalInvocationID.x)
#define ITEM uint(GroupIndex())
// Maxima and sums have their own halves. NVIDIA's compiler (driver 580) repeats a load from a
// constant address after later barriers, so a slot that has been read is never written again.
shared VALUE partial[2 * TEAM];
VALUE Gather(VALUE mine, bool largest) {
  int first = largest ? TEAM : 0;
  for (int step = TEAM; step > 0; step /= 2) {
    if (MEMBER < step) {
      if (step < TEAM) {
        VALUE other = partial[first + MEMBER + step];
        mine = largest ? max(mine, other) : mine + other;
      }
      partial[first + MEMBER] = mine;
    }
    memoryBarrierShared();
    barrier();
  }
  return partial[first];
}
#else
#define TEAM 1
#define MEMBER 0
#define ITEM Item()
#define Gather(mine, largest) mine
#endif
)";

constexpr std::string_view kPool = R"(
#if LARGEST
QUAD Combine(QUAD a, QUAD b) { return max(a, b); }
#else
QUAD Combine(QUAD a, QUAD b) { return a + b; }
#endif
#if LARGEST && !INTEGER
#define NOTHING vec4(uintBitsToFloat(0xff800000u))
#else
#define NOTHING QUAD(0)
#endif

void main() {
  ivec4 item = Locate(min(ITEM, uint(ITEMS - 1)), OUTPUT_SIZE, bool(PLANAR));
  ivec2 corner = item.yz * u[5].zw - PAD;
  ivec2 first = max(corner, 0);
  ivec2 size = min(corner + u[5].xy, INPUT_SIZE) - first;
  int count = size.x * size.y;
  int pixel = InputPixel(ivec3(first, item.w));
  InputLANES lanes = InputLanes(item.x);

  QUAD total = NOTHING;
#if TOGETHER
  // Summing in runs keeps a float sum accurate, and pairs halve the iterations.
#define AT(i) Input(pixel + (i) % size.x * u[0].y + (i) / size.x * u[0].z, lanes)
  for (int start = 0; start < count; start += 256 * TEAM) {
    QUAD run = NOTHING;
    for (int i = start; i < min(start + 256 * TEAM, count); i += 2 * TEAM) {
      ivec2 pair = i + MEMBER + ivec2(0, TEAM);
      ivec2 real = min(pair, count - 1);
      run = Combine(run, mix(NOTHING, AT(real.x), bvec4(pair.x < count)));
      run = Combine(run, mix(NOTHING, AT(real.y), bvec4(pair.y < count)));
    }
    total = Combine(total, run);
  }
  total = Gather(total, bool(LARGEST));
#else
  for (int y = 0; y < size.y; ++y) {
    for (int x = 0; x < size.x; ++x) {
      total = Combine(total, Input(pixel + x * u[0].y + y * u[0].z, lanes));
    }
  }
#endif

#if !LARGEST && INTEGER
  // To nearest, with ties to even.
  ivec4 mean = total / count;
  total = mean + ivec4(greaterThan(2 * (total - mean * count) + (mean & 1), ivec4(count)));
#elif !LARGEST
  total /= float(count);
#endif
  if (MEMBER == 0 && ITEM < uint(ITEMS)) Store(OutputPixel(item.yzw), item.x, total);
}
)";

// u[0] and u[1] are the maps' offsets and their strides along x, y and the batch; u[2] is their
// strides between channels, the channels and the scale; u[3] is the width, height and pixels.
constexpr std::string_view kSoftmax = R"(
uniform ivec4 u[4];
void main() {
  int pixel = int(min(ITEM, uint(u[3].z - 1)));
  int row = pixel / u[3].x;
  ivec4 at = ivec4(1, pixel - row * u[3].x, row % u[3].y, row / u[3].y);
  ivec4 from = at * u[0];
  ivec4 to = at * u[1];
  ivec2 first = ivec2(from.x + from.y + from.z + from.w, to.x + to.y + to.z + to.w);
  int channels = u[2].z;
  float scale = intBitsToFloat(u[2].w);
#define LOGIT(c) float(logits_get(first.x + min(c, channels - 1) * u[2].x))

  float largest = LOGIT(0);
  for (int c = 0; c < channels; c += TEAM) largest = max(largest, LOGIT(c + MEMBER));
  largest = Gather(largest, true);
  float sum = 0.0;
  for (int c = 0; c < channels; c += TEAM) {
    sum += mix(0.0, exp(scale * (LOGIT(c + MEMBER) - largest)), c + MEMBER < channels);
  }
  sum = Gather(sum, false);
  if (ITEM >= uint(u[3].z)) return;
  for (int c = MEMBER; c < channels; c += TEAM) {
    shares_set(first.y + c * u[2].y, exp(scale * (LOGIT(c) - largest)) / sum);
  }
}
)";

template <class Words>
absl::Status Submit(const Program& program, const AnyView& input, const AnyView& output,
                    const Words& words, int64_t items, bool together) {
  const Binding buffers[] = {Reads(input.buffer()), Writes(output.buffer())};
  return Dispatch(input.context(), program, buffers,
                  std::bit_cast<std::array<uint32_t, sizeof(words) / 4>>(words),
                  together ? Groups::Folded(items) : FlatGroups(items));
}

absl::Status RunPool(const Pooling& pooling, const AnyView& given, const AnyView& output) {
  WEFT_RETURN_IF_ERROR(ValidateViews("input", given, output));
  WEFT_ASSIGN_OR_RETURN(PoolingPlan plan, PlanPooling(pooling, {given.type(), given.geometry()},
                                                      {output.type(), output.geometry()}));
  if (output.shape().empty()) return absl::OkStatus();
  const AnyView input = AbsorbMargin(given, plan);
  const FeatureShape& size = plan.output;
  const bool together = plan.window.x * plan.window.y > kMostForOneInvocation;
  return WriteMap(output, [&](const AnyView& target, const MapWords& target_words) -> absl::Status {
    const FeatureWords words{
        .input = MapWords::Of(input),
        .output = target_words,
        .window = WindowWords::Of(plan.window, {.stride = pooling.stride}, plan),
        .items = Int(size.width * size.height * size.batches * QuadsOf(size.channels))};
    WEFT_ASSIGN_OR_RETURN(const Program* program,
                          Specialize(input.context(), &kPool,
                                     {{"UNIFORMS", sizeof(words) / 16},
                                      {"INTEGER", !IsFloat(input.type())},
                                      {"INPUT_PACKED", words.input.packed()},
                                      {"OUTPUT_PACKED", words.output.packed()},
                                      {"PLANAR", words.planar()},
                                      {"LARGEST", pooling.kind == PoolingKind::kMax},
                                      {"TOGETHER", together}},
                                     [] {
                                       return absl::StrCat(kFlatLayout, DeclareFeatureMaps(),
                                                           "#define VALUE QUAD\n", kTeam, kPool);
                                     }));
    return Submit(*program, input, target, words, words.items, together);
  });
}

absl::Status RunSoftmax(const AnyView& input, const AnyView& output, float scale) {
  WEFT_RETURN_IF_ERROR(ValidateViews("input", input, output, /*may_coincide=*/true));
  WEFT_ASSIGN_OR_RETURN(
      const FeatureShape size,
      PlanSoftmax({input.type(), input.geometry()}, {output.type(), output.geometry()}, scale));
  if (size.channels > kMaxSoftmaxChannels) {
    return absl::InvalidArgumentError(absl::StrCat("input is ", size, "; expected at most ",
                                                   kMaxSoftmaxChannels, " channels on GLES"));
  }
  if (output.shape().empty()) return absl::OkStatus();
  const bool together = size.channels > kMostForOneInvocation;
  WEFT_ASSIGN_OR_RETURN(
      const Program* program,
      Specialize(input.context(), &kSoftmax,
                 {{"TYPE", static_cast<int>(input.type())}, {"TOGETHER", together}}, [&] {
                   return absl::StrCat(kFlatLayout,
                                       DeclareElements("logits", 0, input.type(), false),
                                       DeclareElements("shares", 1, DataType::kF32, true),
                                       "#define VALUE float\n", kTeam, kSoftmax);
                 }));
  const LayoutAxes axes = AxesOf(input.layout());
  const auto place = [&](const AnyView& map) {
    const Strides& strides = map.strides();
    return std::array{Int(map.offset()), Int(strides[axes.x]), Int(strides[axes.y]),
                      Int(strides[axes.batch])};
  };
  const int64_t pixels = size.width * size.height * size.batches;
  const std::array<std::array<int32_t, 4>, 4> words = {
      place(input),
      place(output),
      {Int(input.strides()[axes.channel]), Int(output.strides()[axes.channel]), Int(size.channels),
       std::bit_cast<int32_t>(scale)},
      {Int(size.width), Int(size.height), Int(pixels), 0}};
  return Submit(*program, input, output, words, pixels, together);
}

}  // namespace
}  // namespace weft::gles::internal

namespace weft {

absl::Status Pool(const Pooling& pooling, const gles::AnyView& input, const gles::AnyView& output) {
  return gles::internal::RunPool(pooling, input, output);
}

absl::Status Softmax(const gles::AnyView& input, const gles::AnyView& output, float scale) {
  return gles::internal::RunSoftmax(input, output, scale);
}

}  // namespace weft
