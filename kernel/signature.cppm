// A kernel's lambda with the types of its arguments fixed, ready to be called in any form.
//
// A "site" is where a call takes place. It names the `Form` of values that vary and the `Uniform`
// form of those that do not, and supplies Tap, Sample, Parameter, TableSize, Lookup and Position.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "kernel/inline.h"

export module weft.kernel.signature;

export import weft.kernel.code;
export import weft.kernel.value;

export namespace weft::kernel {

// What one read gives: a value, or with `channels` an array of them.
template <int kChannels, class V, size_t kCount>
WEFT_INLINE auto Unpack(const std::array<V, kCount>& pixel) {
  if constexpr (kChannels == 0) {
    return pixel[0];
  } else {
    return pixel;
  }
}

// What the lambda gets for Taps.
template <class Site, class T, int kChannels>
struct TapReader {
  using Type = T;
  using Offset = Value<int32_t, typename Site::Uniform>;

  WEFT_INLINE auto operator()(const Offset& dx, const Offset& dy) const {
    return Unpack<kChannels>(site.template Tap<T, kChannels == 0 ? 1 : kChannels>(slot, dx, dy));
  }

  const Site& site;
  int slot;
};

// What the lambda gets for Samples.
template <class Site, class T, int kChannels>
struct SampleReader {
  using Type = T;
  using Index = Value<int32_t, typename Site::Form>;

  WEFT_INLINE auto operator()(const Index& x, const Index& y) const {
    return Unpack<kChannels>(site.template Sample<T, kChannels>(slot, x, y));
  }

  // The reads at (x, y), (x + 1, y), (x, y + 1) and (x + 1, y + 1), which cost less together.
  WEFT_INLINE auto Square(const Index& x, const Index& y) const {
    if constexpr (requires { Site::kReadsSquares; }) {
      const auto [a, b, c, d] = site.template SampleSquare<T, kChannels>(slot, x, y);
      return std::array{Unpack<kChannels>(a), Unpack<kChannels>(b), Unpack<kChannels>(c),
                        Unpack<kChannels>(d)};
    } else {
      return std::array{(*this)(x, y), (*this)(x + 1, y), (*this)(x, y + 1), (*this)(x + 1, y + 1)};
    }
  }

  const Site& site;
  int slot;
};

// What the lambda gets for a table.
template <class Site, class T, size_t kExtent>
struct TableReader {
  using Type = T;
  using Index = Value<int32_t, typename Site::Uniform>;

  WEFT_INLINE Index size() const { return site.TableSize(slot); }

  // An index outside the table reads the nearer end.
  template <KernelInteger I, class F>
  WEFT_INLINE auto operator[](const Value<I, F>& index) const {
    return site.template Lookup<T, kExtent>(slot, index);
  }
  WEFT_INLINE auto operator[](int32_t index) const {
    if constexpr (requires { site.template Entry<T>(slot, index); }) {
      return site.template Entry<T>(slot, index);
    } else {
      return (*this)[Index(index)];
    }
  }

  const Site& site;
  int slot;
};

// What the lambda gets for Position.
template <class Form, class UniformForm>
struct PositionOf {
  Value<int32_t, Form> x;
  Value<int32_t, UniformForm> y;
  Value<int32_t, Form> channel;
  Value<int32_t, UniformForm> batch;
  Value<int32_t, UniformForm> width;
  Value<int32_t, UniformForm> height;
};

// Each kind of argument has a spec for the back ends, and makes what the lambda receives.
template <class T, auto kAccess>
struct ImageArgument {
  using Access = std::remove_const_t<decltype(kAccess)>;
  static_assert(kAccess.channels >= 0 && kAccess.channels <= kMaxPixelChannels);

  static constexpr ArgumentSpec kSpec = [] {
    const ArgumentKind kind =
        std::is_same_v<Access, Samples> ? ArgumentKind::kSamples : ArgumentKind::kTaps;
    ArgumentSpec spec{kind, kDataTypeOf<T>, kAccess.channels};
    if constexpr (std::is_same_v<Access, Taps>) {
      static_assert(kAccess.radius_x <= kMaxRadius && kAccess.radius_y <= kMaxRadius);
      spec.radius = {kAccess.radius_x, kAccess.radius_y};
    }
    return spec;
  }();

  template <class Site>
  WEFT_INLINE static auto At(const Site& site, int slot) {
    if constexpr (std::is_same_v<Access, Samples>) {
      return SampleReader<Site, T, kAccess.channels>{site, slot};
    } else if constexpr (std::is_same_v<Access, Taps>) {
      return TapReader<Site, T, kAccess.channels>{site, slot};
    } else {
      return TapReader<Site, T, kAccess.channels>{site, slot}(0, 0);
    }
  }
};

// As ImageArgument, for a number.
template <class T>
struct ParameterArgument {
  static constexpr ArgumentSpec kSpec = {ArgumentKind::kParameter, kDataTypeOf<T>};

  template <class Site>
  WEFT_INLINE static auto At(const Site& site, int slot) {
    return site.template Parameter<T>(slot);
  }
};

// As ImageArgument, for a table.
template <class T, size_t kExtent>
struct TableArgument {
  static constexpr ArgumentSpec kSpec = {ArgumentKind::kTable, kDataTypeOf<T>};

  template <class Site>
  WEFT_INLINE static auto At(const Site& site, int slot) {
    return TableReader<Site, T, kExtent>{site, slot};
  }
};

// One output as a lambda returns it: a value, or an array of them for the channels of a pixel.
template <class X>
struct OutputTraits {
  static_assert(sizeof(X) == 0,
                "A kernel returns a value, a std::array of values (the channels of a pixel), or a "
                "std::tuple of those (several outputs). A mask becomes a value through Select.");
};

template <KernelElement T, class F>
struct OutputTraits<Value<T, F>> {
  using Type = T;
  static constexpr int kChannels = 0;
  WEFT_INLINE static Value<T, F> Channel(const Value<T, F>& output, size_t) { return output; }
};

template <KernelElement T, class F, size_t kCount>
  requires(kCount >= 1 && kCount <= kMaxPixelChannels)
struct OutputTraits<std::array<Value<T, F>, kCount>> {
  using Type = T;
  static constexpr int kChannels = kCount;
  WEFT_INLINE static const Value<T, F>& Channel(const std::array<Value<T, F>, kCount>& output,
                                                size_t channel) {
    return output[channel];
  }
};

// All of a lambda's outputs.
template <class Result>
struct ResultTraits {
  using Outputs = std::tuple<Result>;
  template <size_t>
  WEFT_INLINE static Result Get(const Result& result) {
    return result;
  }
};

template <class... Output>
struct ResultTraits<std::tuple<Output...>> {
  using Outputs = std::tuple<Output...>;
  template <size_t kIndex>
  WEFT_INLINE static const auto& Get(const Outputs& result) {
    return std::get<kIndex>(result);
  }
};

// A lambda together with the kinds and types of its arguments. A Site supplies their values in one
// form.
template <class Lambda, bool kPosition, class... Argument>
struct Signature {
  static_assert(sizeof...(Argument) <= kMaxArguments, "A kernel has at most 16 arguments.");

  static constexpr bool kTakesPosition = kPosition;
  static constexpr std::array<ArgumentSpec, sizeof...(Argument)> kArguments = {Argument::kSpec...};

  template <class Site>
  WEFT_INLINE static auto Call(const Site& site) {
    return Call(site, std::index_sequence_for<Argument...>{});
  }

 private:
  template <class Site, size_t... kSlot>
  WEFT_INLINE static auto Call([[maybe_unused]] const Site& site, std::index_sequence<kSlot...>) {
    if constexpr (kPosition) {
      [[clang::always_inline]] return Lambda{}(site.Position(), Argument::At(site, kSlot)...);
    } else {
      [[clang::always_inline]] return Lambda{}(Argument::At(site, kSlot)...);
    }
  }
};

// Calls `visit` on every channel of every output, in the order of Trace::results.
template <class Result, class Visitor>
inline void ForEachResult(const Result& result, Visitor visit) {
  const auto each_channel = [&]<class Output>(const Output& output) {
    for (int channel = 0; channel == 0 || channel < OutputTraits<Output>::kChannels; ++channel) {
      visit(OutputTraits<Output>::Channel(output, channel));
    }
  };
  std::apply([&](const auto&... outputs) { (each_channel(outputs), ...); },
             typename ResultTraits<Result>::Outputs(result));
}

}  // namespace weft::kernel
