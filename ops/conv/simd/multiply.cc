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
constexpr int64_t kCacheLine = 64;
// The lanes of depth that are multiplied for each line fetched ahead.
constexpr int64_t kStepsPerFetch = 4;

// One panel of weights, and the channels that it makes.
struct Panel {
  const std::byte* weights;
  int64_t first;  // The first vector's first channel.
  int64_t last;   // The last vector's.
  bool needs_integers;

  template <int kVectors>
  HWY_INLINE int64_t Channel(int vector) const {
    return vector == kVectors - 1 ? last : first + vector * kLanes;
  }
};

// Adds the residual to a tile of sums. `at(i)` is the address of that for sum i.
template <Form kForm, int kVectors, bool kPartial, int kCount>
HWY_INLINE void AddResidual(const MultiplyArgs& args, const Panel& panel,
                            Sums<kForm> (&sums)[kCount], auto at) {
  const auto load = [&]<class D>(D tag, int i) HWY_ATTR {
    const auto* from = reinterpret_cast<const hn::TFromD<D>*>(at(i));
    return kPartial ? hn::LoadN(tag, from, args.channels) : hn::LoadU(tag, from);
  };
  if constexpr (kForm == Form::kFloat) {
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) sums[i] += load(kF32, i);
  } else {
    const hn::Rebind<int8_t, decltype(kI32)> narrow;
    WEFT_UNROLL for (int i = 0; i < kCount; i += kVectors) {
      Ints values[kVectors];
      WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
        values[v] = hn::PromoteTo(kI32, load(narrow, i + v) ^ hn::Set(narrow, args.epilogue.flip)) -
                    hn::Set(kI32, args.epilogue.residual_zero);
      }
      Rescale<kVectors>(values, panel.weights + kResidualScale * kVectors * kVectorBytes,
                        panel.needs_integers, 0);
      WEFT_UNROLL for (int v = 0; v < kVectors; ++v) sums[i + v] += values[v];
    }
  }
}

// `count` pixels from `pixel`, a tile of kPixels at a time. A tile that would pass the last pixel
// repeats it.
template <Form kForm, int kPixels, int kVectors, bool kPartial = false>
HWY_NOINLINE void MultiplyTiles(const MultiplyArgs& given, const Panel panel, int64_t pixel,
                                int64_t count, Lookahead& lookahead) {
  const MultiplyArgs args = given;  // A copy, which stores to the output cannot change.
  constexpr int64_t kRowBytes = kVectors * kVectorBytes;
  const std::byte* fetch = lookahead.next;
  const std::byte* const fetch_end = lookahead.end;
  for (const int64_t end = pixel + count; pixel < end; pixel += kPixels) {
    const auto pixel_of = [&](int row) { return std::min(pixel + row, end - 1); };
    const auto place = [&](auto* base, int64_t pitch, int i) HWY_ATTR {
      return base + pixel_of(i / kVectors) * pitch +
             panel.Channel<kVectors>(i % kVectors) * kOutputBytes<kForm>;
    };
    const std::byte* inputs[kPixels];
    Sums<kForm> sums[kPixels * kVectors];
    WEFT_UNROLL for (int row = 0; row < kPixels; ++row) {
      inputs[row] = args.input + pixel_of(row) * args.input_pitch;
      WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[row * kVectors + v] = LoadLanes<kForm>(panel.weights + v * kVectorBytes);
      }
    }

    const std::byte* weights = panel.weights + kHeaderVectors * kRowBytes;
    const auto step = [&](int64_t lane) HWY_ATTR __attribute__((always_inline)) {
      Sums<kForm> columns[kVectors];
      WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
        columns[v] = LoadLanes<kForm>(weights + lane * kRowBytes + v * kVectorBytes);
      }
      WEFT_UNROLL for (int row = 0; row < kPixels; ++row) {
        const Sums<kForm> value = BroadcastLane<kForm>(inputs[row] + lane * kLaneBytes);
        WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
          Sums<kForm>& sum = sums[row * kVectors + v];
          sum = Accumulate<kForm>(value, columns[v], sum);
          KeepInRegister(sum);
        }
      }
    };
    int64_t lane = 0;
    _Pragma("nounroll") for (; lane + kStepsPerFetch <= args.depth; lane += kStepsPerFetch) {
      if (fetch < fetch_end) {
        __builtin_prefetch(fetch, 0, 2);
        fetch += kCacheLine;
      }
      WEFT_UNROLL for (int i = 0; i < kStepsPerFetch; ++i) step(lane + i);
    }
    _Pragma("nounroll") for (; lane < args.depth; ++lane) step(lane);

    if (HWY_UNLIKELY(args.residual != nullptr)) {
      AddResidual<kForm, kVectors, kPartial>(args, panel, sums, [&](int i) HWY_ATTR {
        return place(args.residual, args.residual_pitch, i);
      });
    }
    Finish<kForm, kVectors>(
        sums, args.epilogue, panel.weights + kScale * kRowBytes, panel.needs_integers,
        [&]<class D>(int i, D tag, auto values) HWY_ATTR {
          auto* to = reinterpret_cast<hn::TFromD<D>*>(place(args.output, args.output_pitch, i));
          if constexpr (kPartial) {
            hn::StoreN(values, tag, to, args.channels);
          } else {
            hn::StoreU(values, tag, to);
          }
        });
  }
  lookahead.next = fetch;
}

template <Form kForm>
void MultiplyPanel(const MultiplyArgs& args, const Panel& panel, int64_t vectors,
                   Lookahead& lookahead) {
  const int64_t pixels = args.pixels;
  if (vectors == kPanelVectors) {
    // Tiles of five pixels make up a count that six does not divide.
    const int64_t fives = std::min(pixels, (6 - pixels % 6) % 6 * 5);
    if (fives > 0) MultiplyTiles<kForm, 5, kPanelVectors>(args, panel, 0, fives, lookahead);
    MultiplyTiles<kForm, 6, kPanelVectors>(args, panel, fives, pixels - fives, lookahead);
  } else if (args.channels < kLanes) {
    MultiplyTiles<kForm, 8, 1, true>(args, panel, 0, pixels, lookahead);
  } else if (vectors == 1) {
    MultiplyTiles<kForm, 8, 1>(args, panel, 0, pixels, lookahead);
  } else if constexpr (kManyRegisters) {
    if (vectors == 2) MultiplyTiles<kForm, 8, 2>(args, panel, 0, pixels, lookahead);
    if (vectors == 3) MultiplyTiles<kForm, 7, 3>(args, panel, 0, pixels, lookahead);
  }
}

// Up to four float channels in and out would leave most lanes idle, so here a lane is a pixel.
// Returns false if the arguments do not suit that.
bool MultiplyFewChannels(const MultiplyArgs& given) {
  const MultiplyArgs args = given;
  if (args.depth > 4 || args.channels > 4 || args.pixels < kLanes || args.residual != nullptr ||
      args.input_pitch != args.depth * kLaneBytes ||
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
    LoadChannels(kF32, args.input + pixel * args.input_pitch, args.depth, in);
    WEFT_UNROLL for (int o = 0; o < 4; ++o) {
      if (o >= args.channels) continue;
      Floats sum[1] = {weight(kBias, o)};
      WEFT_UNROLL for (int i = 0; i < 4; ++i) {
        if (i < args.depth) sum[0] = hn::MulAdd(in[i], weight(kHeaderVectors + i, o), sum[0]);
      }
      Activate(sum, args.epilogue);
      out[o] = sum[0];
    }
    StoreChannels(kF32, out, args.channels, args.output + pixel * args.output_pitch);
  }
  return true;
}

template <Form kForm>
void Multiply(const MultiplyArgs& args, Lookahead& lookahead) {
  // Weights beyond this size will have left the core's caches by the time that they are used again.
  constexpr int64_t kResidentBytes = 128 << 10;
  if (kForm == Form::kFloat && MultiplyFewChannels(args)) return;
  const int64_t vectors = (args.channels + kLanes - 1) / kLanes;
  const int64_t vector_bytes = (kHeaderVectors + args.depth) * kVectorBytes;
  const auto channel = [&](int64_t vector) {
    return std::max<int64_t>(std::min(vector * kLanes, args.channels - kLanes), 0);
  };
  const auto weights = [&](int64_t vector) {
    return args.weights + std::min(vector, vectors) * vector_bytes;
  };
  for (int64_t first = 0; first < vectors; first += kPanelVectors) {
    const int64_t end = std::min(first + kPanelVectors, vectors);
    const Panel panel{
        weights(first), channel(first), channel(end - 1),
        *std::max_element(args.needs_integers + first, args.needs_integers + end) != 0};
    Lookahead next_panel{weights(end), weights(end + kPanelVectors)};
    const bool streams = vectors * vector_bytes > kResidentBytes && end < vectors;
    MultiplyPanel<kForm>(args, panel, end - first, streams ? next_panel : lookahead);
  }
}

}  // namespace

Machine ThisMachine() { return {kLanes, kPanelVectors, kHasQuads}; }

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
