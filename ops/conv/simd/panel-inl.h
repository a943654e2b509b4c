// What the matrix kernels share. Compiled once for each target.
#if defined(WEFT_OPS_CONV_SIMD_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_OPS_CONV_SIMD_PANEL_INL_H_
#undef WEFT_OPS_CONV_SIMD_PANEL_INL_H_
#else
#define WEFT_OPS_CONV_SIMD_PANEL_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "ops/conv/simd/finish-inl.h"
#include "ops/conv/simd/multiply.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {

// One panel of weights.
struct Panel {
  const std::byte* weights;
  int64_t channel;  // The first that it makes.
  bool needs_integers;
};

// Spreads a Lookahead over a number of fetches, as far as they can take it.
class Fetcher {
 public:
  HWY_INLINE Fetcher(const Lookahead& lookahead, int64_t fetches, const std::byte* harmless)
      : next_(lookahead.bytes > 0 ? lookahead.next : harmless),
        step_(std::min((lookahead.bytes + fetches) / (fetches + 1), kCacheLine)) {}

  HWY_INLINE void Fetch() {
    __builtin_prefetch(next_, 0, 2);
    next_ += step_;
  }

 private:
  const std::byte* next_;
  int64_t step_;
};

// What to fetch during each panel: the caller's Lookahead, or the next panel if the weights are so
// large that it will have left the core's caches since it was last used.
class FetchPlan {
 public:
  HWY_INLINE FetchPlan(const std::byte* weights, int64_t bytes, int64_t panel_bytes,
                       const Lookahead& lookahead, int64_t fetches_per_panel)
      : weights_(weights),
        bytes_(bytes),
        panel_bytes_(panel_bytes),
        lookahead_(lookahead),
        fetches_(fetches_per_panel),
        fetcher_(lookahead, fetches_per_panel * ((bytes + panel_bytes - 1) / panel_bytes),
                 weights) {}

  // For the panel that ends at `offset` in the weights.
  HWY_INLINE Fetcher& Before(int64_t offset) {
    if (bytes_ > kResidentBytes) {
      const Lookahead next_panel{weights_ + offset, panel_bytes_};
      fetcher_ = Fetcher(offset < bytes_ ? next_panel : lookahead_, fetches_, weights_);
    }
    return fetcher_;
  }

 private:
  static constexpr int64_t kResidentBytes = 128 << 10;

  const std::byte* weights_;
  int64_t bytes_;
  int64_t panel_bytes_;
  Lookahead lookahead_;
  int64_t fetches_;
  Fetcher fetcher_;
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
    // An unsigned byte with its top bit inverted is the signed one 128 lower.
    const int8_t flip = args.epilogue.is_signed ? 0 : -128;
    Ints values[kCount];
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) {
      values[i] = hn::PromoteTo(kI32, load(narrow, i) ^ hn::Set(narrow, flip)) -
                  hn::Set(kI32, args.epilogue.residual_zero + flip);
    }
    Rescale<kVectors>(values, panel.weights + kResidualScale * kVectors * kVectorBytes,
                      kVectorBytes, panel.needs_integers, 0);
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) sums[i] += values[i];
  }
}

// Makes the outputs of a tile that starts at `pixel`, and at `output` within it.
template <Form kForm, int kVectors, bool kPartial = false, int kCount>
HWY_INLINE void FinishTile(const MultiplyArgs& args, const Panel& panel, int64_t pixel,
                           std::byte* output, Sums<kForm> (&sums)[kCount]) {
  if (HWY_UNLIKELY(args.residual != nullptr)) {
    AddResidual<kForm, kVectors, kPartial>(args, panel, pixel, sums);
  }
  Finish<kForm, kVectors, kPartial>(sums, args.epilogue,
                                    panel.weights + kScale * kVectors * kVectorBytes, kVectorBytes,
                                    panel.needs_integers,
                                    {.first = output,
                                     .pitch = args.output_pitch,
                                     .channels = args.channels,
                                     .streams = args.streams});
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEFT_OPS_CONV_SIMD_PANEL_INL_H_
