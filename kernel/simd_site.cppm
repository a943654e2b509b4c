// Calls a kernel on lanes, in a row loop that is compiled once for each instruction set.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "kernel/inline.h"

export module weft.kernel.simd_site;

export import weft.kernel.lane_memory;
export import weft.kernel.row_loop;
export import weft.kernel.scalar_site;
import weft.kernel.cast;

export namespace weft::kernel {

// The lanes from unit `at` of row `row` of a job.
template <class F>
struct SimdSite {
  using Form = F;
  using Uniform = Scalar;
  using Offset = Value<int32_t, Scalar>;
  using Index = Value<int32_t, F>;
  static constexpr int kLanes = F::kCount;

  template <class T, int kChannels>
  WEFT_INLINE static auto Load(const void* source) {
    const auto registers = LoadPixels<T, kLanes, kChannels>(source);
    std::array<Value<T, F>, kChannels> pixel;
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel)
      pixel[channel] = {F{}, registers[channel]};
    return pixel;
  }

  template <class T, int kChannels>
  WEFT_INLINE auto Tap(int slot, const Offset& dx, const Offset& dy) const {
    const TapSource& source = job.arguments[slot].taps;
    const std::byte* start = source.rows[row * source.row_step + dy.rep()];
    const int32_t column = dx.rep();
    if (!__builtin_constant_p(column) || column != 0) start += source.offsets[column];
    return Load<T, kChannels>(start + at * kChannels * sizeof(T));
  }

  template <class T>
  WEFT_INLINE static Value<T, F> SampleChannel(const Sampler& image, const Index& x, const Index& y,
                                               const Index& channel) {
    const Index column = Clamp(x, image.first[0], image.last[0]);
    const Index line = Clamp(y, image.first[1], image.last[1]);
    const auto inside = column == x && line == y;
    const bool all_inside = __builtin_reduce_and(inside.rep().lanes) != 0;
    if (image.reach <= (all_inside ? Sampler::kNowhere : Sampler::kInside)) [[unlikely]] {
      const std::array<Index, 3> where = {x, y, channel};
      const auto* const lanes = reinterpret_cast<const int32_t*>(where.data());
      Register<T, kLanes> found;
      image.read(image, kLanes, lanes, lanes + kLanes, lanes + 2 * kLanes, &found);
      return {F{}, found};
    }
    const Value<T, F> found(F{},
                            Gather<T>(image.origin, OffsetIn(image, column, line, channel).rep()));
    if (all_inside || image.reach != Sampler::kConstantBeyond) return found;
    return Select(inside, found, FromBits<T>(image.constant));
  }

  WEFT_INLINE static Index OffsetIn(const Sampler& image, const Index& x, const Index& y,
                                    const Index& channel) {
    return y * image.stride[1] + x * image.stride[0] + channel * image.channel_stride;
  }

  WEFT_INLINE Index OwnChannel() const { return Load<int32_t, 1>(job.channels + at)[0]; }

  template <class T, int kChannels>
  WEFT_INLINE auto Sample(int slot, const Index& x, const Index& y) const {
    std::array<Value<T, F>, kChannels == 0 ? 1 : kChannels> pixel;
#pragma unroll
    for (size_t which = 0; which < pixel.size(); ++which) {
      pixel[which] = SampleChannel<T>(*job.arguments[slot].sampler, x, y,
                                      kChannels == 0 ? OwnChannel() : Index(which));
    }
    return pixel;
  }

  static constexpr bool kReadsSquares = true;

  template <class T>
  WEFT_INLINE auto SampleSquare(int slot, const Index& x, const Index& y) const {
    const Sampler& image = *job.arguments[slot].sampler;
    const auto inside =
        x >= image.first[0] && x < image.last[0] && y >= image.first[1] && y < image.last[1];
    std::array<Value<T, F>, 4> square;
    if (image.reach == Sampler::kNowhere || __builtin_reduce_and(inside.rep().lanes) == 0)
        [[unlikely]] {
      const auto touches = x >= image.first[0] - 1 && x <= image.last[0] &&
                           y >= image.first[1] - 1 && y <= image.last[1];
      const Value<T, F> constant = FromBits<T>(image.constant);
      if (image.reach == Sampler::kConstantBeyond &&
          __builtin_reduce_or(touches.rep().lanes) == 0) {
        return std::array{constant, constant, constant, constant};
      }
      std::array<Value<T, F>, 4> corners;
#pragma nounroll
      for (int corner = 0; corner < 4; ++corner) {
        corners[corner] = SampleChannel<T>(image, x + corner % 2, y + corner / 2, OwnChannel());
      }
      return corners;
    }

    const Index offset = OffsetIn(image, x, y, OwnChannel());
#pragma unroll
    for (size_t line = 0; line < 2; ++line) {
      const std::byte* const origin = image.origin + (line == 0 ? 0 : image.stride[1]);
      if constexpr (sizeof(T) == 1) {
        // Where a pixel is a byte or three, one load holds both and reads nothing beyond the
        // second.
        if (image.stride[0] == 1) {
          const Value<uint16_t, F> pair(F{}, Gather<uint16_t>(origin, offset.rep()));
          square[2 * line] = Cast<T>(pair);
          square[2 * line + 1] = Cast<T>(pair >> 8);
          continue;
        }
        if (image.stride[0] == 3 && image.is_packed) {
          const Value<uint32_t, F> pair(F{}, Gather<uint32_t>(origin, offset.rep()));
          square[2 * line] = Cast<T>(pair);
          square[2 * line + 1] = Cast<T>(pair >> 24);
          continue;
        }
      }
      square[2 * line] = {F{}, Gather<T>(origin, offset.rep())};
      square[2 * line + 1] = {F{}, Gather<T>(origin + image.stride[0], offset.rep())};
    }
    return square;
  }

  template <class T>
  WEFT_INLINE Value<T, Scalar> Parameter(int slot) const {
    return FromBits<T>(job.arguments[slot].uniform.bits_or_size);
  }

  WEFT_INLINE Offset TableSize(int slot) const { return Parameter<int32_t>(slot); }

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
      return {F{}, Gather<T>(table.elements, (entry * sizeof(T)).rep())};
    }
  }

  WEFT_INLINE PositionOf<F, Scalar> Position() const {
    return {.x = Load<int32_t, 1>(job.xs + at)[0],
            .y = job.ys[row],
            .channel = OwnChannel() + job.first_channel,
            .batch = job.batch,
            .width = job.width,
            .height = job.height};
  }

  template <class Output>
  WEFT_INLINE void Store(const Output& output, std::byte* start) const {
    using Traits = OutputTraits<Output>;
    using T = typename Traits::Type;
    std::array<Register<T, kLanes>, Traits::kChannels == 0 ? 1 : Traits::kChannels> channels;
#pragma unroll
    for (size_t channel = 0; channel < channels.size(); ++channel) {
      channels[channel] = Value<T, F>(Traits::Channel(output, channel)).rep();
    }
    StorePixels(channels, start + at * channels.size() * sizeof(T));
  }

  const RowJob& job;
  int64_t row;
  int64_t at;
};

template <class Signature>
struct KernelRows {
  template <class Form, size_t... kOutput>
  WEFT_INLINE static void Row(const RowJob& job, int64_t row, std::index_sequence<kOutput...>,
                              auto*... outputs) {
    ForEachVector<Form::kCount>(job.count, [&](int64_t at) {
      const SimdSite<Form> site{job, row, at};
      const auto result = Signature::Call(site);
      using Result = ResultTraits<std::remove_const_t<decltype(result)>>;
      (site.Store(Result::template Get<kOutput>(result), outputs), ...);
    });
  }
};

}  // namespace weft::kernel
