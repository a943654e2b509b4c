#include "ops/conv/simd/strassen.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/strassen.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/highway.h"
#include "ops/conv/simd/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

using strassen::kPanelVectors;
using strassen::kProductCount;
using strassen::kProducts;

constexpr int kHalfVectors = kPanelVectors / 2;
constexpr int kTilePairs = 4;  // Of pixels.

template <class V>
HWY_INLINE V AddTimes(V sum, int sign, V term) {
  return sign == 0 ? sum : sign > 0 ? sum + term : sum - term;
}

void EncodePairs(const Runs runs, int8_t flip) {
  constexpr int64_t kStep = 2 * kLanes;
  const hn::Rebind<InputByte, decltype(kI16)> bytes;
  const hn::Repartition<uint64_t, decltype(kI16)> two_lanes;
  const int64_t half = strassen::HalfDepth(runs.length);
  const int64_t last = half - kStep;
  // The last vector overlaps the one before it, whose values must count only once.
  const Shorts fresh = hn::VecFromMask(kI16, hn::Not(hn::FirstN(kI16, -half & (kStep - 1))));
  for (int64_t pixel = 0; pixel < runs.count; pixel += 2) {
    const std::byte* const pixels[] = {
        runs.from + pixel * runs.from_pitch,
        runs.from + std::min(pixel + 1, runs.count - 1) * runs.from_pitch};
    auto* const to = reinterpret_cast<int16_t*>(runs.to + pixel / 2 * runs.to_pitch);
    Ints sums[kProductCount] = {};
    const auto encode = [&](int64_t start, bool overlaps) HWY_ATTR WEFT_ALWAYS_INLINE {
      Shorts blocks[4];
      WEFT_UNROLL for (int i = 0; i < 4; ++i) {
        const std::byte* const from = pixels[i / 2] + i % 2 * (runs.length - half) + start;
        blocks[i] = hn::PromoteTo(kI16, hn::LoadU(bytes, reinterpret_cast<const InputByte*>(from)) ^
                                            hn::Set(bytes, static_cast<InputByte>(flip)));
      }
      WEFT_UNROLL for (int p = 0; p < kProductCount; ++p) {
        Shorts values = hn::Zero(kI16);
        WEFT_UNROLL for (int i = 0; i < 4; ++i) {
          values = AddTimes(values, kProducts[p].inputs[i], blocks[i]);
        }
        hn::StoreU(values, kI16, to + p * half + start);
        const Shorts odd = hn::BitCast(kI16, hn::ShiftRight<32>(hn::BitCast(two_lanes, values)));
        sums[p] -= hn::WidenMulPairwiseAdd(kI32, values, overlaps ? odd & fresh : odd);
      }
    };
    WEFT_NO_UNROLL for (int64_t start = 0; start < last; start += kStep) encode(start, false);
    encode(last, true);
    auto* const totals = reinterpret_cast<int32_t*>(to + kProductCount * half);
    WEFT_UNROLL for (int p = 0; p < kProductCount; ++p) totals[p] = hn::ReduceSum(kI32, sums[p]);
  }
}

// Two lanes of depth, for one product of a tile.
template <int kPairs>
HWY_INLINE void MultiplyLanes(const std::byte* input, int64_t pitch, const std::byte* weights,
                              Ints (&sums)[kPairs][kHalfVectors]) {
  const auto shorts = [](Ints lanes) HWY_ATTR { return hn::BitCast(kI16, lanes); };
  Shorts rows[2 * kHalfVectors];
  WEFT_UNROLL for (int i = 0; i < 2 * kHalfVectors; ++i) {
    rows[i] = shorts(LoadLanes<Form::kPairs>(weights + i * kVectorBytes));
  }
  WEFT_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
    const Shorts even = shorts(BroadcastLane<Form::kPairs>(input + pair * pitch));
    const Shorts odd = shorts(BroadcastLane<Form::kPairs>(input + pair * pitch + kLaneBytes));
    // With all the additions first, fewer instructions wait for one another.
    Shorts factors[2 * kHalfVectors];
    WEFT_UNROLL for (int v = 0; v < kHalfVectors; ++v) {
      KeepInRegister(factors[2 * v] = even + rows[kHalfVectors + v]);
      KeepInRegister(factors[2 * v + 1] = odd + rows[v]);
    }
    Ints products[kHalfVectors];
    WEFT_UNROLL for (int v = 0; v < kHalfVectors; ++v) {
      KeepInRegister(products[v] =
                         hn::WidenMulPairwiseAdd(kI32, factors[2 * v], factors[2 * v + 1]));
    }
    WEFT_UNROLL for (int v = 0; v < kHalfVectors; ++v) sums[pair][v] += products[v];
    WEFT_UNROLL for (Ints& sum : sums[pair]) KeepInRegister(sum);
  }
}

// The seven products for kPairs of pixels.
template <int kPairs>
HWY_NOINLINE void MultiplyTile(const std::byte* input, int64_t pitch, int64_t lanes,
                               const std::byte* weights, Fetcher& given_fetcher,
                               Ints (*products)[kTilePairs][kHalfVectors]) {
  Fetcher fetcher = given_fetcher;
  const std::byte* const totals = input + kProductCount * lanes * kLaneBytes;
  WEFT_NO_UNROLL for (int p = 0; p < kProductCount; ++p) {
    Ints sums[kPairs][kHalfVectors];
    WEFT_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      WEFT_UNROLL for (Ints& sum : sums[pair]) {
        sum = BroadcastLane<Form::kPairs>(totals + pair * pitch + p * kLaneBytes);
      }
    }
    const std::byte* const end = input + lanes * kLaneBytes;
    WEFT_NO_UNROLL do {
      fetcher.Fetch();
      WEFT_UNROLL for (int lane = 0; lane < kLanesPerRound; lane += 2) {
        MultiplyLanes(input + lane * kLaneBytes, pitch,
                      weights + lane * kHalfVectors * kVectorBytes, sums);
      }
      KeepInRegister(input += kLanesPerRound * kLaneBytes);
      weights += kLanesPerRound * kHalfVectors * kVectorBytes;
    }
    while (input != end);
    WEFT_UNROLL for (int i = 0; i < kPairs * kHalfVectors; ++i) {
      products[p][i / kHalfVectors][i % kHalfVectors] = sums[i / kHalfVectors][i % kHalfVectors];
    }
  }
  given_fetcher = fetcher;
}

HWY_INLINE void MultiplyPanel(const MultiplyArgs& args, const Panel& panel, Fetcher& fetcher) {
  constexpr int64_t kRowBytes = kPanelVectors * kVectorBytes;
  constexpr decltype(&MultiplyTile<1>) kTiles[] = {MultiplyTile<1>, MultiplyTile<2>,
                                                   MultiplyTile<3>, MultiplyTile<4>};
  for (int64_t first = 0, pixels = 0; first < args.pixels; first += pixels) {
    // A tile of one pair is slow, so the one before it gives it another.
    const int64_t pairs_left = (args.pixels - first + 1) / 2;
    pixels =
        std::min<int64_t>(args.pixels - first, 2 * (kTilePairs - (pairs_left == kTilePairs + 1)));
    Ints products[kProductCount][kTilePairs][kHalfVectors];
    kTiles[(pixels - 1) / 2](
        args.input + first / 2 * args.input_pitch, args.input_pitch, args.segment_lanes,
        panel.weights + (strassen::kSecondBias + 1) * kRowBytes, fetcher, products);
    const auto finish = [&](int64_t index, int second) HWY_ATTR WEFT_ALWAYS_INLINE {
      const std::byte* const biases = panel.weights + second * strassen::kSecondBias * kRowBytes;
      Ints sums[kPanelVectors];
      WEFT_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        sums[v] = LoadLanes<Form::kPairs>(biases + v * kVectorBytes);
        WEFT_UNROLL for (int p = 0; p < kProductCount; ++p) {
          sums[v] = AddTimes(sums[v], kProducts[p].outputs[2 * second + v / kHalfVectors],
                             products[p][index / 2][v % kHalfVectors]);
        }
      }
      const int64_t pixel = first + index + second;
      FinishTile<Form::kPairs, kPanelVectors>(
          args, panel, pixel, args.output + pixel * args.output_pitch + panel.channel, sums);
    };
    WEFT_NO_UNROLL for (int64_t index = 0; index < pixels; index += 2) {
      finish(index, 0);
      if (index + 1 < pixels) finish(index, 1);
    }
  }
}

void Multiply(const MultiplyArgs& given, Lookahead lookahead) {
  const MultiplyArgs args = given;  // A copy, which stores to the output cannot change.
  constexpr int64_t kChannels = kPanelVectors * kLanes;
  const int64_t panels = (args.channels + kChannels - 1) / kChannels;
  const int64_t panel_bytes = strassen::PanelBytes(kLanes, 4 * args.segment_lanes);
  const int64_t tiles = args.pixels / (2 * kTilePairs);
  FetchPlan plan(args.weights, panels * panel_bytes, panel_bytes, lookahead,
                 tiles * kProductCount * args.segment_lanes / kLanesPerRound);
  for (int64_t index = 0; index < panels; ++index) {
    const Panel panel{args.weights + index * panel_bytes,
                      FirstChannel(kChannels, args.channels, index),
                      AnyNeedsIntegers<kPanelVectors>(args.needs_integers + index * kPanelVectors)};
    MultiplyPanel(args, panel, plan.Before((index + 1) * panel_bytes));
  }
}

}  // namespace

strassen::Kernels StrassenKernels() {
  return kHasDotProducts ? strassen::Kernels{} : strassen::Kernels{EncodePairs, Multiply};
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::conv {

HWY_EXPORT(StrassenKernels);

strassen::Kernels strassen::ActiveKernels() { return HWY_DYNAMIC_DISPATCH(StrassenKernels)(); }

}  // namespace weft::conv
#endif
