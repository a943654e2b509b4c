#include "ops/conv/simd/multiply.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/multiply.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/highway.h"
#include "ops/conv/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kManyRegisters ? 4 : 2;

constexpr Machine kMachine{kLanes, kPanelVectors, kHasQuads};
constexpr int64_t kLanesPerRound = 4;
constexpr int kFetchesPerRound = 2;

// Spreads a Lookahead over the rounds of a number of tiles, as far as they can take it.
struct Fetcher {
  Fetcher(const Lookahead& lookahead, int64_t rounds, const std::byte* harmless)
      : next(lookahead.bytes > 0 ? lookahead.next : harmless),
        step(std::min(lookahead.bytes / (rounds * kFetchesPerRound + 1) + (lookahead.bytes > 0),
                      kCacheLine)) {}

  const std::byte* next;
  int64_t step;
};

// One panel of weights.
struct Panel {
  const std::byte* weights;
  int64_t channel;  // The first that it makes.
  bool needs_integers;
};

template <Form kForm, int kVectors, bool kPartial, int kCount>
HWY_INLINE void AddResidual(const MultiplyArgs& args, const Panel& panel, int64_t pixel,
                            Sums<kForm> (&sums)[kCount]) {
  TileCursor<kForm, kVectors, const std::byte> cursor(
      args.residual + pixel * args.residual_pitch + panel.channel * OutputBytes(kForm),
      args.residual_pitch);
  const auto load = [&](auto tag, int i) HWY_ATTR {
    const auto* from = cursor.At(i, tag);
    return kPartial ? hn::LoadN(tag, from, args.channels) : hn::LoadU(tag, from);
  };
  if constexpr (kForm == Form::kFloat) {
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) sums[i] += load(kF32, i);
  } else {
    const hn::Rebind<int8_t, decltype(kI32)> narrow;
    Ints values[kCount];
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) {
      values[i] = hn::PromoteTo(kI32, load(narrow, i) ^ hn::Set(narrow, args.epilogue.flip)) -
                  hn::Set(kI32, args.epilogue.residual_zero);
    }
    Rescale<kVectors>(values, panel.weights + kResidualScale * kVectors * kVectorBytes,
                      kVectorBytes, panel.needs_integers, 0);
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) sums[i] += values[i];
  }
}

// One lane of depth, for a whole tile. Its pixels are reached from every third one, which takes
// few registers and no arithmetic.
template <Form kForm, int kPixels, int kVectors>
HWY_INLINE void MultiplyLane(const std::byte* const* thirds, int64_t pitch, int64_t offset,
                             const std::byte* weights, Sums<kForm> (&sums)[kPixels * kVectors]) {
  Sums<kForm> columns[kVectors];
  WEFT_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] =
      LoadLanes<kForm>(weights + v * kVectorBytes);
  WEFT_UNROLL for (int row = 0; row < kPixels; ++row) {
    const Sums<kForm> value = BroadcastLane<kForm>(thirds[row / 3] + row % 3 * pitch + offset);
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
      Sums<kForm>& sum = sums[row * kVectors + v];
      sum = Accumulate<kForm>(value, columns[v], sum);
    }
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) KeepInRegister(sums[row * kVectors + v]);
  }
}

// Pixels [begin, end), kPixels at a time. The last tile overlaps the one before it if need be.
template <Form kForm, int kPixels, int kVectors, bool kPartial = false>
HWY_NOINLINE void MultiplyTiles(const MultiplyArgs& given, const Panel& given_panel, int64_t begin,
                                int64_t end, Fetcher& fetcher) {
  const MultiplyArgs args = given;  // Copies, which stores to the output cannot change.
  const Panel panel = given_panel;
  constexpr int64_t kRowBytes = kVectors * kVectorBytes;
  const int64_t rounds_bytes = args.segment_lanes / kLanesPerRound * kLanesPerRound * kRowBytes;
  const std::byte* fetch = fetcher.next;
  const int64_t fetch_step = fetcher.step;
  for (int64_t next = begin; next < end; next += kPixels) {
    const int64_t pixel = std::min(next, end - kPixels);
    Sums<kForm> sums[kPixels * kVectors];
    WEFT_UNROLL for (int i = 0; i < kPixels * kVectors; ++i) {
      sums[i] = LoadLanes<kForm>(panel.weights + i % kVectors * kVectorBytes);
    }

    const std::byte* weights = panel.weights + kHeaderVectors * kRowBytes;
    int64_t segment = 0;
    _Pragma("nounroll") do {
      const std::byte* thirds[(kPixels + 2) / 3];
      WEFT_UNROLL for (int i = 0; 3 * i < kPixels; ++i) {
        thirds[i] = args.input + (pixel + 3 * i) * args.input_pitch + args.segment_offsets[segment];
      }
      const auto advance = [&](int lanes) HWY_ATTR WEFT_ALWAYS_INLINE {
        WEFT_UNROLL for (int i = 0; i < lanes; ++i) {
          MultiplyLane<kForm, kPixels, kVectors>(thirds, args.input_pitch, i * kLaneBytes,
                                                 weights + i * kRowBytes, sums);
        }
        weights += lanes * kRowBytes;
        WEFT_UNROLL for (const std::byte*& third : thirds) {
          third += lanes * kLaneBytes;
          KeepInRegister(third);
        }
      };
      const std::byte* const rounds_end = weights + rounds_bytes;
      const std::byte* const segment_end = weights + args.segment_lanes * kRowBytes;
      _Pragma("nounroll") while (weights != rounds_end) {
        WEFT_UNROLL for (int i = 0; i < kFetchesPerRound; ++i, fetch += fetch_step)
            __builtin_prefetch(fetch, 0, 2);
        advance(kLanesPerRound);
      }
      _Pragma("nounroll") while (weights != segment_end) advance(1);
    }
    while (++segment < args.segment_count);

    if (HWY_UNLIKELY(args.residual != nullptr))
      AddResidual<kForm, kVectors, kPartial>(args, panel, pixel, sums);
    TileCursor<kForm, kVectors, std::byte> cursor(
        args.output + pixel * args.output_pitch + panel.channel * OutputBytes(kForm),
        args.output_pitch);
    Finish<kForm, kVectors>(sums, args.epilogue, panel.weights + kScale * kRowBytes, kVectorBytes,
                            panel.needs_integers, [&](int i, auto tag, auto values) HWY_ATTR {
                              auto* to = cursor.At(i, tag);
                              if constexpr (kPartial) {
                                hn::StoreN(values, tag, to, args.channels);
                              } else {
                                hn::StoreU(values, tag, to);
                              }
                            });
  }
  fetcher.next = fetch;
}

template <Form kForm, int kPixels, int kVectors, bool kPartial = false>
void MultiplyPixels(const MultiplyArgs& args, const Panel& panel, Fetcher& fetcher) {
  if (args.pixels >= kPixels) {
    return MultiplyTiles<kForm, kPixels, kVectors, kPartial>(args, panel, 0, args.pixels, fetcher);
  }
  // With no pitch, a tile is one pixel many times over.
  MultiplyArgs one = args;
  one.input_pitch = one.residual_pitch = one.output_pitch = 0;
  for (int64_t pixel = 0; pixel < args.pixels; ++pixel) {
    MultiplyTiles<kForm, kPixels, kVectors, kPartial>(one, panel, 0, kPixels, fetcher);
    one.input += args.input_pitch;
    one.residual += args.residual_pitch;
    one.output += args.output_pitch;
  }
}

template <Form kForm>
void MultiplyPanel(const MultiplyArgs& args, const Panel& panel, int64_t vectors,
                   Fetcher& fetcher) {
  if (vectors == kPanelVectors) {
    // Pairs need registers for their products. Tiles of five make up a count that others do not.
    constexpr int kPixels = kForm == Form::kPairs && kLanes < 16 ? 4 : 6;
    const int64_t fives = (kPixels == 4 ? args.pixels : 5 * args.pixels) % kPixels * 5;
    if (fives >= args.pixels) return MultiplyPixels<kForm, 5, kPanelVectors>(args, panel, fetcher);
    if (fives > 0) MultiplyTiles<kForm, 5, kPanelVectors>(args, panel, 0, fives, fetcher);
    MultiplyTiles<kForm, kPixels, kPanelVectors>(args, panel, fives, args.pixels, fetcher);
  } else if (args.channels < kLanes) {
    MultiplyPixels<kForm, 8, 1, true>(args, panel, fetcher);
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
  if (args.segment_count > 1 || args.segment_lanes > 4 || args.channels > 4 ||
      args.pixels < kLanes || args.residual != nullptr ||
      args.input_pitch != args.segment_lanes * kLaneBytes ||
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
  // Weights beyond this size will have left the core's caches by the time that they are used again.
  constexpr int64_t kResidentBytes = 128 << 10;
  if (kForm == Form::kFloat && MultiplyFewChannels(args)) return;
  const int64_t vectors = (args.channels + kLanes - 1) / kLanes;
  const int64_t vector_bytes =
      (kHeaderVectors + args.segment_count * args.segment_lanes) * kVectorBytes;
  const bool streams = vectors * vector_bytes > kResidentBytes;
  const int64_t rounds =
      args.pixels / 8 * args.segment_count * (args.segment_lanes / kLanesPerRound);
  const int64_t panels = streams ? 1 : (vectors + kPanelVectors - 1) / kPanelVectors;
  Fetcher fetcher(lookahead, rounds * panels, args.weights);
  for (int64_t first = 0, end = 0; first < vectors; first = end) {
    end = first + PanelWidth(kMachine, args.channels, first);
    const Panel panel{
        args.weights + first * vector_bytes, FirstChannel(kLanes, args.channels, first),
        *std::max_element(args.needs_integers + first, args.needs_integers + end) != 0};
    if (streams) {
      const Lookahead next_panel{args.weights + end * vector_bytes, kPanelVectors * vector_bytes};
      fetcher = Fetcher(end < vectors ? next_panel : lookahead, rounds, args.weights);
    }
    MultiplyPanel<kForm>(args, panel, end - first, fetcher);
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

Machine ActiveMachine() { return HWY_DYNAMIC_DISPATCH(ThisMachine)(); }
MultiplyKernel ChooseMultiply(Form form) { return HWY_DYNAMIC_DISPATCH(MultiplyFor)(form); }

}  // namespace weft::conv
#endif
