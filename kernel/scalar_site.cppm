// Calls a kernel on one unit, in the scalar form.
module;

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernel/inline.h"

export module weft.kernel.scalar_site;

export import weft.kernel.signature;

export namespace weft::kernel {

// A table's element, with the index clamped.
template <class T>
WEFT_INLINE T TableEntry(const Uniform& table, int64_t index) {
  const int64_t last = int64_t{table.bits_or_size} - 1;
  return static_cast<const T*>(table.elements)[index < 0 ? 0 : index > last ? last : index];
}

// Where the lambda gets its arguments in the scalar form.
struct ScalarSite {
  using Form = Scalar;
  using Uniform = Scalar;
  using Index = Value<int32_t, Scalar>;

  template <class T, int kChannels>
  inline auto Tap(int slot, const Index& x, const Index& y) const {
    std::array<Value<T, Scalar>, kChannels> pixel;
    for (int channel = 0; channel < kChannels; ++channel) {
      pixel[channel] = FromBits<T>(job.read(slot, x.rep(), y.rep(), channel));
    }
    return pixel;
  }

  template <class T, int kChannels>
  inline auto Sample(int slot, const Index& x, const Index& y) const {
    return Tap<T, kChannels == 0 ? 1 : kChannels>(slot, x, y);
  }

  template <class T>
  inline Value<T, Scalar> Parameter(int slot) const {
    return FromBits<T>(job.uniforms[slot].bits_or_size);
  }

  inline Index TableSize(int slot) const { return Parameter<int32_t>(slot); }

  template <class T, size_t, class I>
  inline Value<T, Scalar> Lookup(int slot, const Value<I, Scalar>& index) const {
    return TableEntry<T>(job.uniforms[slot], index.rep());
  }

  inline PositionOf<Scalar, Scalar> Position() const {
    const auto& [x, y, channel, batch, width, height] = job.coordinates;
    return {x, y, channel, batch, width, height};
  }

  const ScalarJob& job;
};

// Code::scalar for this signature.
template <class Signature>
void RunScalar(const ScalarJob& job) {
  uint32_t* next = job.results;
  ForEachResult(Signature::Call(ScalarSite{job}),
                [&](const auto& value) { *next++ = ToBits(value.rep()); });
}

}  // namespace weft::kernel
