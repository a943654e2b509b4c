module;

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.gles.conv.pooling;

import weft.gles.conv.quads;

namespace weft::gles::internal {
namespace {

// A whole group shares a window or a pixel that is larger than this.
constexpr int64_t kMostForOneInvocation = 128;

// A window is cut into parts only while there are fewer work groups than this.
constexpr int64_t kEnoughGroups = 4096;

// Three loops over a group's share of these stay under llvmpipe's 65535 iterations.
constexpr int64_t kMaxSoftmaxChannels = 1 << 21;

// TEAM invocations work on one ITEM, and Gather combines what they hold.
constexpr std::string_view kTeam = R"(
#define MEMBER int(gl_LocalInvocationID.x % uint(TEAM))
#define ITEM (uint(GroupIndex()) * uint(128 / TEAM) + gl_LocalInvocationID.x / uint(TEAM))
#if TEAM == 1
#define Gather(mine, largest) mine
#else
// Maxima and sums have their own halves. NVIDIA's compiler (driver 580) repeats a load from a
// constant address after later barriers, so a result's slot is never written again.
shared VALUE held[256];
VALUE Gather(VALUE mine, bool largest) {
  int slot = int(gl_LocalInvocationID.x) + (largest ? 128 : 0);
  for (int step = TEAM; step > 0; step /= 2) {
    if (MEMBER < step) {
      if (step < TEAM) mine = largest ? max(mine, held[slot + step]) : mine + held[slot + step];
      held[slot] = mine;
    }
    memoryBarrierShared();
    barrier();
  }
  return held[slot - MEMBER];
}
#endif
)";

// A few very large windows are cut into parts, which one dispatch reduces and a second combines.
enum Phase { kWhole, kParts, kCombine };

constexpr std::string_view kPool = R"(
#define PARTS u[7].y
#if PHASE > 0
layout(std430, binding = 2) buffer Parts { QUAD parts[]; };
#endif
QUAD Combine(QUAD a, QUAD b) { return LARGEST == 1 ? max(a, b) : a + b; }
#if LARGEST && !INTEGER
#define NOTHING Input(pixel, lanes)  // GLSL has no sure way to make an infinity.
#else
#define NOTHING QUAD(0)
#endif

void main() {
  int part = PHASE == 1 ? int(ITEM) / ITEMS : 0;
  uint index = ITEM - uint(part * ITEMS);
  ivec4 item = Locate(min(index, uint(ITEMS - 1)), OUTPUT_SIZE, bool(PLANAR));
  ivec2 corner = item.yz * u[5].zw - PAD;
  ivec2 first = max(corner, 0);
  ivec2 size = min(corner + u[5].xy, INPUT_SIZE) - first;
  int count = size.x * size.y;
  int pixel = InputPixel(ivec3(first, item.w));
  InputLANES lanes = InputLanes(item.x);
#define AT(i) Input(pixel + i % size.x * u[0].y + i / size.x * u[0].z, lanes)

  QUAD total = NOTHING;
#if PHASE == 2
  if (index >= uint(ITEMS)) return;
  for (int i = 0; i < PARTS; ++i) total = Combine(total, parts[i * ITEMS + int(index)]);
#elif TEAM > 1
  // Pairs keep the largest window under llvmpipe's 65535 iterations.
  for (int i = part * 2 * TEAM; i < count; i += PARTS * 2 * TEAM) {
    ivec2 pair = i + MEMBER + ivec2(0, TEAM);
    ivec2 real = min(pair, count - 1);
    total = Combine(total, Combine(mix(NOTHING, AT(real.x), bvec4(pair.x < count)),
                                   mix(NOTHING, AT(real.y), bvec4(pair.y < count))));
  }
  total = Gather(total, bool(LARGEST));
#else
  for (int y = 0; y < size.y; ++y) {
    for (int x = 0; x < size.x; ++x) {
      total = Combine(total, Input(pixel + x * u[0].y + y * u[0].z, lanes));
    }
  }
#endif
  if (MEMBER != 0 || index >= uint(ITEMS)) return;

#if PHASE == 1
  if (part < PARTS) parts[ITEM] = total;
#else
#if !LARGEST && INTEGER
  // To nearest, with ties to even.
  ivec4 mean = total / count;
  total = mean + ivec4(greaterThan(2 * (total - mean * count) + (mean & 1), ivec4(count)));
#elif !LARGEST
  total /= float(count);
#endif
  Store(OutputPixel(item.yzw), item.x, total);
#endif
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
absl::Status Submit(const Program& program, std::initializer_list<Binding> buffers,
                    const Words& words, int64_t invocations) {
  return Dispatch(buffers.begin()->buffer->context(), program, buffers,
                  std::bit_cast<std::array<uint32_t, sizeof(words) / 4>>(words),
                  FlatGroups(invocations));
}

absl::StatusOr<const Program*> PoolProgram(const AnyView& input, const FeatureWords& words,
                                           PoolingKind kind, int team, Phase phase) {
  return Specialize(input.context(), &kPool,
                    {{"UNIFORMS", sizeof(words) / 16},
                     {"INTEGER", !IsFloat(input.type())},
                     {"INPUT_LOADS", words.input.loads()},
                     {"OUTPUT_PACKED", words.output.packed()},
                     {"PLANAR", words.input.planar()},
                     {"LARGEST", kind == PoolingKind::kMax},
                     {"TEAM", team},
                     {"PHASE", phase}},
                    [] {
                      return absl::StrCat(kFlatLayout, DeclareFeatureMaps(), "#define VALUE QUAD\n",
                                          kTeam, kPool);
                    });
}

absl::Status SubmitPool(PoolingKind kind, const AnyView& input, const AnyView& output,
                        FeatureWords words) {
  const int64_t area = int64_t{words.window.kernel_x} * words.window.kernel_y;
  const int64_t items = words.items;
  const int team = area > kMostForOneInvocation ? kFlatGroup : 1;
  const int64_t parts = std::clamp<int64_t>(std::min(area / 2048, kEnoughGroups / items), 1, 128);
  words.extra[0] = Int(parts);
  WEFT_ASSIGN_OR_RETURN(const Program* reduce,
                        PoolProgram(input, words, kind, team, parts > 1 ? kParts : kWhole));
  const Binding in = Reads(input.buffer());
  if (parts == 1) return Submit(*reduce, {in, Writes(output.buffer())}, words, items * team);

  WEFT_ASSIGN_OR_RETURN(const Program* combine, PoolProgram(input, words, kind, 1, kCombine));
  WEFT_ASSIGN_OR_RETURN(const Buffer partial,
                        Buffer::Temporary(input.context(), items * parts * 16));
  WEFT_RETURN_IF_ERROR(Submit(*reduce, {in, in, Writes(partial)}, words, items * parts * team));
  return Submit(*combine, {in, Writes(output.buffer()), Reads(partial)}, words, items);
}

absl::Status RunPool(const Pooling& pooling, const AnyView& given, const AnyView& output) {
  WEFT_RETURN_IF_ERROR(ValidateViews("input", given, output));
  WEFT_ASSIGN_OR_RETURN(PoolingPlan plan, PlanPooling(pooling, {given.type(), given.geometry()},
                                                      {output.type(), output.geometry()}));
  if (output.shape().empty()) return absl::OkStatus();
  const AnyView input = AbsorbMargin(given, plan);
  const FeatureShape& size = plan.output;
  return WriteMap(output, [&](const AnyView& target, const MapWords& target_words) {
    return SubmitPool(
        pooling.kind, input, target,
        {.input = MapWords::Of(input),
         .output = target_words,
         .window = WindowWords::Of(plan.window, {.stride = pooling.stride}, plan),
         .items = Int(size.width * size.height * size.batches * QuadsOf(size.channels))});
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
  // Where a pixel's channels are neighbours, a small team reads them together.
  int team = size.channels >= 8 && !MapWords::Of(input).planar() ? 8 : 1;
  if (size.channels > kMostForOneInvocation) team = kFlatGroup;
  WEFT_ASSIGN_OR_RETURN(const Program* program,
                        Specialize(input.context(), &kSoftmax,
                                   {{"TYPE", static_cast<int>(input.type())}, {"TEAM", team}}, [&] {
                                     return absl::StrCat(
                                         kFlatLayout,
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
  return Submit(*program, {Reads(input.buffer()), Writes(output.buffer())}, words, pixels * team);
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
