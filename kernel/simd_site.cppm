// Calling a kernel on lanes: how its reads become loads, and its results stores.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include <type_traits>

#include "kernel/inline.h"

export module weft.kernel.simd_site;

export import weft.kernel.lane_memory;
export import weft.kernel.row_loop;
export import weft.kernel.scalar_site;
import weft.kernel.cast;
import weft.kernel.simd_samples;

export namespace weft::kernel {

// What a row loop knows when it is compiled.
struct SiteShape {
  int rows = 1;  // The lanes are those of this many rows, one after another.
  bool rows_adjoin = false;
  int stride = 1;  // With 2, a unit is centred on the first of a pair of elements.
};

// The lanes from unit `at` of row `row` of a job.
template <class F, SiteShape kShape = SiteShape{}>
struct SimdSite {
  using Form = F;
  using Uniform = Scalar;
  using Offset = Value<int32_t, Scalar>;
  using Index = Value<int32_t, F>;
  static constexpr int kLanesInRow = F::kCount / kShape.rows;

  template <class T>
  WEFT_INLINE static Value<T, F> Load(const void* source) {
    return {F{}, LoadPixels<T, F::kCount, 1>(source)[0]};
  }

  template <class T, int kChannels>
  WEFT_INLINE auto Tap(int slot, const Offset& dx, const Offset& dy) const {
    const TapSource& source = job.arguments[slot].taps;
    const int32_t column = dx.rep() & -kShape.stride;
    int64_t offset = at * kShape.stride * kChannels * sizeof(T);
    if (!__builtin_constant_p(column) || column != 0) offset += source.offsets[column];
    const auto* const rows =
        source.rows + (row * (kShape.rows_adjoin ? 1 : source.row_step) + dy.rep());

    std::array<Value<T, F>, kChannels> pixel;
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel) {
      pixel[channel] = {F{}, Joined<kShape.rows>([&](int down) {
                          const auto loaded = LoadPixels<T, kLanesInRow, kShape.stride * kChannels>(
                              rows[down] + offset);
                          if constexpr (kShape.stride == 2)
                            return dx.rep() == column ? loaded[0] : loaded[1];
                          return loaded[channel];
                        })};
    }
    return pixel;
  }

  WEFT_INLINE Index OwnChannel() const { return Load<int32_t>(job.channels + at); }

  template <class T, int kChannels>
  WEFT_INLINE auto Sample(int slot, const Index& x, const Index& y) const {
    return SimdSamples<T, kChannels, F>(*job.arguments[slot].sampler, job.channels + at).At(x, y);
  }

  static constexpr bool kReadsSquares = true;

  template <class T, int kChannels>
  WEFT_INLINE auto SampleSquare(int slot, const Index& x, const Index& y) const {
    return SimdSamples<T, kChannels, F>(*job.arguments[slot].sampler, job.channels + at)
        .Square(x, y);
  }

  template <class T>
  WEFT_INLINE Value<T, Scalar> Parameter(int slot) const {
    return FromBits<T>(job.arguments[slot].uniform.bits_or_size);
  }

  WEFT_INLINE Offset TableSize(int slot) const { return Parameter<int32_t>(slot); }

  // A table that is too short for a constant index has been refused.
  template <class T>
  WEFT_INLINE Value<T, Scalar> Entry(int slot, int32_t index) const {
    return static_cast<const T*>(job.arguments[slot].uniform.elements)[index < 0 ? 0 : index];
  }

  template <class T, size_t kExtent, class I, class G>
  WEFT_INLINE Value<T, G> Lookup(int slot, const Value<I, G>& index) const {
    const auto& table = job.arguments[slot].uniform;
    constexpr bool kAlwaysInside = std::is_unsigned_v<I> && kExtent != std::dynamic_extent &&
                                   kExtent > std::numeric_limits<I>::max();
    if constexpr (std::is_same_v<G, Scalar>) {
      return TableEntry<T>(table, index.rep());
    } else if constexpr (kAlwaysInside && sizeof(I) == 1 && sizeof(T) == 1 && kLooksUpBytes<F>) {
      return {F{}, LookUpBytes<T>(table.elements, index.rep())};
    } else {
      Index entry = Saturate<int32_t>(index);
      if constexpr (!kAlwaysInside) entry = Clamp(entry, 0, TableSize(slot) - 1);
      return {F{}, Offsets((entry * sizeof(T)).rep()).template Gather<T>(table.elements)};
    }
  }

  WEFT_INLINE PositionOf<F, Scalar> Position() const {
    return {.x = Load<int32_t>(job.xs + at),
            .y = job.ys[row],
            .channel = OwnChannel() + job.first_channel,
            .batch = job.batch,
            .width = job.width,
            .height = job.height};
  }

  // Stores the lanes of row `row + kDown`, which starts at `start`.
  template <int kDown = 0, class Output>
  WEFT_INLINE void Store(const Output& output, std::byte* start) const {
    using Traits = OutputTraits<Output>;
    using T = typename Traits::Type;
    std::array<Register<T, kLanesInRow>, Traits::kChannels == 0 ? 1 : Traits::kChannels> channels;
#pragma unroll
    for (size_t channel = 0; channel < channels.size(); ++channel) {
      channels[channel] =
          PartOf<kDown, kShape.rows>(Value<T, F>(Traits::Channel(output, channel)).rep());
    }
    std::byte* const target = start + at * channels.size() * sizeof(T);
    if constexpr (Traits::kChannels > 1) {
      StorePixels<F::kRegisterBytes>(channels, target);
    } else {
      StoreOrStream<F::kRegisterBytes>(channels[0], target, job.streams);
    }
  }

  const RowJob& job;
  int64_t row;
  int64_t at;
};

}  // namespace weft::kernel
