#include "ops/conv/simd/multiply.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/multiply.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/cache_control.h"
#include "hwy/highway.h"
#include "ops/conv/simd/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kManyRegisters ? 4 : 2;

constexpr Machine kMachine{kLanes, kPanelVectors, kHasQuads, kHasDotProducts};

// Prefetches. A shallow tile may have no whole round, and floats move the most memory.
constexpr int kFetchesPerTile = 2;
constexpr int FetchesPerRound(Form form) { return form == Form::kFloat ? 2 : 1; }

// As many as leave a whole panel's tile the registers that it needs.
constexpr int TilePixels(Form form) { return AddsBeforeWidening(kMachine, form) ? 4 : 6; }

// One lane of depth, for a whole tile. Its pixels are reached from every third one, which takes
// few registers and no arithmetic.
template <Form kForm, int kPixels, int kVectors>
HWY_INLINE void MultiplyLane(const std::byte* const* thirds, int64_t pitch, int64_t offset,
                             const std::byte* weights, Sums<kForm> (&sums)[kPixels * kVectors]) {
  Sums<kForm> columns[kVectors];
  WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
    columns[v] = LoadLanes<kForm>(weights + v * kVectorBytes);
  }
  WEFT_UNROLL for (int row = 0; row < kPixels; ++row) {
    const Sums<kForm> value = BroadcastLane<kForm>(thirds[row / 3] + row % 3 * pitch + offset);
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
      Sums<kForm>& sum = sums[row * kVectors + v];
      sum = Accumulate<kForm, /*kBroadcast=*/true>(value, columns[v], sum);
    }
    // x86 has no register to spare, so it keeps to this order. Arm may load ahead within the lane.
    if (!kIsArm) KeepInRegisters(sums + row * kVectors, kVectors);
  }
  if (kIsArm) KeepInRegisters(sums, kPixels * kVectors);
}

// Two lanes of a round of quads. See AddsBeforeWidening.
template <int kPixels, int kVectors>
HWY_INLINE void MultiplyTwoLanes(const std::byte* const* thirds, int64_t pitch, int lane,
                                 const std::byte*& weights, Ints (&sums)[kPixels * kVectors]) {
  constexpr Form kForm = Form::kQuads;
  constexpr int kCount = 2 * kVectors;
  const auto load = [&](int index)
                        HWY_ATTR { return LoadLanes<kForm>(weights + index * kVectorBytes); };
  Ints columns[kCount];
  WEFT_UNROLL for (int i = 0; i < kCount; ++i) columns[i] = load(lane * kVectors + i);
  WEFT_UNROLL for (int row = 0; row < kPixels; ++row) {
    // The offsets and the last weights are read in place, for want of registers.
    KeepInRegister(weights);
    if (kVectors > 1) columns[kCount - 1] = load(lane * kVectors + kCount - 1);
    const std::byte* const input = thirds[row / 3] + row % 3 * pitch + lane * kLaneBytes;
    Shorts halves[kCount];
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) {
      halves[i] =
          MultiplyIntoHalves(BroadcastLane<kForm>(input + i / kVectors * kLaneBytes), columns[i]);
    }
    // Each step is taken for every vector before the next, so that fewer instructions wait.
    KeepInRegisters(halves, kCount);
    const int offsets = (kLanesPerRound + lane / 2) * kVectors;
    Ints products[kVectors];
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) halves[v] +=
        hn::BitCast(kI16, load(offsets + v));
    KeepInRegisters(halves, kVectors);
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) halves[v] += halves[kVectors + v];
    KeepInRegisters(halves, kVectors);
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) products[v] = AddHalves(halves[v]);
    KeepInRegisters(products, kVectors);
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) sums[row * kVectors + v] += products[v];
    KeepInRegisters(sums + row * kVectors, kVectors);
  }
}

// `count` tiles of kPixels, from `pixel` on.
template <Form kForm, int kPixels, int kVectors, bool kPartial = false>
HWY_NOINLINE void MultiplyTiles(const MultiplyArgs& given, const Panel& given_panel, int64_t pixel,
                                int64_t count, Fetcher& given_fetcher) {
  const MultiplyArgs args = given;  // Copies, which stores to the output cannot change.
  const Panel panel = given_panel;
  Fetcher fetcher = given_fetcher;
  constexpr int64_t kRowBytes = kVectors * kVectorBytes;
  const int64_t rounds = args.segment_lanes / kLanesPerRound;
  const int64_t odd_lanes = args.segment_lanes % kLanesPerRound;
  const std::byte* input = args.input + pixel * args.input_pitch;
  std::byte* output = args.output + pixel * args.output_pitch + panel.channel * OutputBytes(kForm);
  WEFT_NO_UNROLL for (; count > 0; --count) {
    WEFT_UNROLL for (int i = 0; i < kFetchesPerTile; ++i) fetcher.Fetch();
    const std::byte* weights = panel.weights;
    KeepInRegister(weights);
    Sums<kForm> sums[kPixels * kVectors];
    WEFT_UNROLL for (int i = 0; i < kPixels * kVectors; ++i) {
      sums[i] = LoadLanes<kForm>(weights + i % kVectors * kVectorBytes);
    }
    weights += kHeaderVectors * kRowBytes;

    const std::byte* thirds[(kPixels + 2) / 3];
    WEFT_UNROLL for (int i = 0; 3 * i < kPixels; ++i) thirds[i] = input + 3 * i * args.input_pitch;
    const auto skip = [&](int64_t bytes) HWY_ATTR WEFT_ALWAYS_INLINE {
      WEFT_UNROLL for (const std::byte*& third : thirds) KeepInRegister(third += bytes);
    };
    const auto multiply_lane = [&](int lane) HWY_ATTR WEFT_ALWAYS_INLINE {
      MultiplyLane<kForm, kPixels, kVectors>(thirds, args.input_pitch, lane * kLaneBytes,
                                             weights + lane * kRowBytes, sums);
    };
    WEFT_NO_UNROLL for (const int64_t* gap = args.gaps.data();; skip(*gap++)) {
      WEFT_NO_UNROLL for (int64_t round = rounds; round > 0; --round) {
        WEFT_UNROLL for (int i = 0; i < FetchesPerRound(kForm); ++i) fetcher.Fetch();
        WEFT_UNROLL for (int lane = 0; lane < kLanesPerRound; lane += 2) {
          if constexpr (AddsBeforeWidening(kMachine, kForm)) {
            MultiplyTwoLanes<kPixels, kVectors>(thirds, args.input_pitch, lane, weights, sums);
          } else {
            multiply_lane(lane);
            multiply_lane(lane + 1);
          }
        }
        weights += WeightRows(kMachine, kForm, kLanesPerRound) * kRowBytes;
        skip(kLanesPerRound * kLaneBytes);
      }
      WEFT_NO_UNROLL for (int64_t lane = odd_lanes; lane > 0; --lane) {
        multiply_lane(0);
        weights += kRowBytes;
        skip(kLaneBytes);
      }
      if (HWY_LIKELY(gap == args.gaps.data() + args.gaps.size())) break;
    }

    FinishTile<kForm, kVectors, kPartial>(args, panel, pixel, output, sums);
    pixel += kPixels;
    input += kPixels * args.input_pitch;
    output += kPixels * args.output_pitch;
  }
  given_fetcher = fetcher;
}

// The last tile overlaps the one before it if need be.
template <Form kForm, int kPixels, int kVectors, bool kPartial = false>
void MultiplyPixels(const MultiplyArgs& args, const Panel& panel, Fetcher& fetcher) {
  constexpr auto kTiles = MultiplyTiles<kForm, kPixels, kVectors, kPartial>;
  if (args.pixels >= kPixels) {
    kTiles(args, panel, 0, args.pixels / kPixels, fetcher);
    if (args.pixels % kPixels != 0) kTiles(args, panel, args.pixels - kPixels, 1, fetcher);
  } else if constexpr (kPixels > 1) {
    MultiplyPixels<kForm, (kPixels > 2 ? 2 : 1), kVectors, kPartial>(args, panel, fetcher);
  }
}

// Storing part of a vector is slow. In a dense row the whole can be stored, and the next pixel
// overwrites what is spare.
template <Form kForm>
void MultiplyPartOfAVector(const MultiplyArgs& args, const Panel& panel, Fetcher& fetcher) {
  const bool dense = args.output_pitch == args.channels * OutputBytes(kForm);
  const int64_t tiles = dense && args.residual == nullptr ? (args.pixels - kLanes) / 8 : 0;
  MultiplyArgs rest = args;
  if (tiles > 0) {
    rest.streams = false;
    MultiplyTiles<kForm, 8, 1>(rest, panel, 0, tiles, fetcher);
    rest.input += 8 * tiles * args.input_pitch;
    rest.output += 8 * tiles * args.output_pitch;
    rest.pixels -= 8 * tiles;
  }
  MultiplyPixels<kForm, 8, 1, true>(rest, panel, fetcher);
}

template <Form kForm>
void MultiplyPanel(const MultiplyArgs& args, const Panel& panel, int64_t vectors,
                   Fetcher& fetcher) {
  if (vectors == kPanelVectors) {
    // Smaller tiles make up any count of pixels.
    constexpr int kFull = TilePixels(kForm);
    constexpr int kSmall = kFull - 1;
    const int64_t small = kSmall * args.pixels % kFull;
    const int64_t full = (args.pixels - kSmall * small) / kFull;
    if (full < 0) return MultiplyPixels<kForm, kSmall, kPanelVectors>(args, panel, fetcher);
    if (small > 0) MultiplyTiles<kForm, kSmall, kPanelVectors>(args, panel, 0, small, fetcher);
    MultiplyTiles<kForm, kFull, kPanelVectors>(args, panel, kSmall * small, full, fetcher);
  } else if (args.channels < kLanes) {
    MultiplyPartOfAVector<kForm>(args, panel, fetcher);
  } else if (vectors == 1) {
    MultiplyPixels<kForm, 8, 1>(args, panel, fetcher);
  } else if constexpr (kManyRegisters) {
    if (vectors == 2) MultiplyPixels<kForm, 8, 2>(args, panel, fetcher);
    if (vectors == 3) MultiplyPixels<kForm, 7, 3>(args, panel, fetcher);
  }
}

// Up to four float channels in and out would leave most lanes idle, so here a lane is a pixel.
// Returns false if the arguments do not suit that.
bool MultiplyFewChannels(const MultiplyArgs& given) {
  const MultiplyArgs args = given;
  if (!args.gaps.empty() || args.segment_lanes > 4 || args.channels > 4 || args.pixels < kLanes ||
      args.residual != nullptr || args.input_pitch != args.segment_lanes * kLaneBytes ||
      args.output_pitch != args.channels * kLaneBytes) {
    return false;
  }
  const auto weight = [&](int row, int channel) HWY_ATTR {
    return BroadcastLane<Form::kFloat>(args.weights + row * kVectorBytes + channel * kLaneBytes);
  };
  for (int64_t next = 0; next < args.pixels; next += kLanes) {
    const int64_t pixel = std::min(next, args.pixels - kLanes);
    Floats in[4] = {};
    Floats out[4] = {};
    LoadChannels(kF32, args.input + pixel * args.input_pitch, args.segment_lanes, in);
    WEFT_UNROLL for (int o = 0; o < 4; ++o) {
      if (o >= args.channels) continue;
      Floats sum[1] = {weight(kBias, o)};
      WEFT_UNROLL for (int i = 0; i < 4; ++i) {
        if (i < args.segment_lanes)
          sum[0] = hn::MulAdd(in[i], weight(kHeaderVectors + i, o), sum[0]);
      }
      Activate(sum, args.epilogue);
      out[o] = sum[0];
    }
    StoreChannels(kF32, out, args.channels, args.output + pixel * args.output_pitch);
  }
  return true;
}

template <Form kForm>
void Multiply(const MultiplyArgs& args, Lookahead lookahead) {
  if (kForm == Form::kFloat && MultiplyFewChannels(args)) return;
  const int64_t vectors = (args.channels + kLanes - 1) / kLanes;
  const int64_t segments = std::ssize(args.gaps) + 1;
  const int64_t vector_bytes =
      (kHeaderVectors + segments * WeightRows(kMachine, kForm, args.segment_lanes)) * kVectorBytes;
  const int64_t tiles = args.pixels / (vectors > 1 ? TilePixels(kForm) : 8);
  const int64_t rounds = segments * (args.segment_lanes / kLanesPerRound);
  FetchPlan plan(args.weights, vectors * vector_bytes, kPanelVectors * vector_bytes, lookahead,
                 tiles * (kFetchesPerTile + rounds * FetchesPerRound(kForm)));
  for (int64_t first = 0, end = 0; first < vectors; first = end) {
    end = first + PanelWidth(kMachine, args.channels, first);
    const Panel panel{
        args.weights + first * vector_bytes, FirstChannel(kLanes, args.channels, first),
        *std::max_element(args.needs_integers + first, args.needs_integers + end) != 0};
    MultiplyPanel<kForm>(args, panel, end - first, plan.Before(end * vector_bytes));
  }
}

}  // namespace

Machine ThisMachine() { return kMachine; }

MultiplyKernel MultiplyFor(Form form) {
  return WithForm(form, [](auto constant) -> MultiplyKernel { return Multiply<constant()>; });
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::conv {

HWY_EXPORT(ThisMachine);
HWY_EXPORT(MultiplyFor);

void FinishStreaming() { hwy::FlushStream(); }
Machine ActiveMachine() { return HWY_DYNAMIC_DISPATCH(ThisMachine)(); }
MultiplyKernel ChooseMultiply(Form form) { return HWY_DYNAMIC_DISPATCH(MultiplyFor)(form); }

}  // namespace weft::conv
#endif
