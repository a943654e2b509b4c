// Moving lanes to and from memory: whole pixels, gathers and tables.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernel/inline.h"

export module weft.kernel.lane_memory;

export import weft.kernel.lanes;

namespace weft::kernel {

template <class T>
using Stored = std::conditional_t<std::is_same_v<T, Float16>, uint16_t, T>;

// Any number of elements at any address. The compiler finds its best interleaving instructions only
// when it sees all the channels in one access.
template <class T, int kCount>
struct Unaligned {
  using Type __attribute__((ext_vector_type(kCount), aligned(1), may_alias)) = Stored<T>;
};

template <class T, int kChannels, int... kLane>
WEFT_INLINE auto Deinterleave(const void* source, std::integer_sequence<int, kLane...>) {
  constexpr int kLanes = sizeof...(kLane);
  using Wide = typename Unaligned<T, kLanes * kChannels>::Type;
  const Wide all = *static_cast<const Wide*>(source);
  std::array<Register<T, kLanes>, kChannels> channels;
  channels[0].lanes = __builtin_shufflevector(all, all, (kLane * kChannels)...);
  channels[1].lanes = __builtin_shufflevector(all, all, (kLane * kChannels + 1)...);
  if constexpr (kChannels > 2) {
    channels[2].lanes = __builtin_shufflevector(all, all, (kLane * kChannels + 2)...);
  }
  if constexpr (kChannels > 3) {
    channels[3].lanes = __builtin_shufflevector(all, all, (kLane * kChannels + 3)...);
  }
  return channels;
}

template <class T, int kLanes, size_t kChannels, int... kPair, int... kAll>
WEFT_INLINE void Interleave(const std::array<Register<T, kLanes>, kChannels>& channels,
                            void* target, std::integer_sequence<int, kPair...>,
                            std::integer_sequence<int, kAll...>) {
  const auto low = __builtin_shufflevector(channels[0].lanes, channels[1].lanes, kPair...);
  const auto high = __builtin_shufflevector(channels[kChannels > 2 ? 2 : 0].lanes,
                                            channels[kChannels - 1].lanes, kPair...);
  *static_cast<typename Unaligned<T, kLanes * kChannels>::Type*>(target) =
      __builtin_shufflevector(low, high, (kAll % kChannels * kLanes + kAll / kChannels)...);
}

#if defined(__x86_64__)
// Not always_inline: it can be inlined only once its caller is within a row loop that has AVX2.
[[gnu::target("avx2")]] inline void LookUp32Bytes(const void* table, const void* indices,
                                                  void* results) {
  using Half = Vector<char, 16>;
  using Bytes = Vector<char, 32>;
  Bytes index;
  __builtin_memcpy(&index, indices, sizeof(index));
  // A shuffle reads 16 entries and gives 0 if bit 7 is set. Bits 4 to 6 then choose among shuffles.
  Bytes found[8];
#pragma unroll
  for (int part = 0; part < 8; ++part) {
    found[part] = Bytes{};
#pragma unroll
    for (int upper = 0; upper < 2; ++upper) {
      Half entries;
      __builtin_memcpy(&entries, static_cast<const char*>(table) + 16 * part + 128 * upper, 16);
      const Bytes twice =
          __builtin_shufflevector(entries, entries, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13,
                                  14, 15, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
      found[part] |= __builtin_ia32_pshufb256(twice, index ^ static_cast<char>(128 * upper));
    }
  }
#pragma unroll
  for (int bit = 6; bit >= 4; --bit) {
    const auto words = __builtin_bit_cast(Vector<uint16_t, 16>, index);
    const auto set = __builtin_bit_cast(Bytes, words << (7 - bit));
#pragma unroll
    for (int part = 0; part < 1 << (bit - 4); ++part) {
      found[part] = set < 0 ? found[part + (1 << (bit - 4))] : found[part];
    }
  }
  __builtin_memcpy(results, &found[0], sizeof(Bytes));
}
#endif

}  // namespace weft::kernel

export namespace weft::kernel {

// `kLanes` pixels, one register for each channel.
template <class T, int kLanes, int kChannels>
WEFT_INLINE std::array<Register<T, kLanes>, kChannels> LoadPixels(const void* source) {
  if constexpr (kChannels == 1) {
    Register<T, kLanes> all;
    __builtin_memcpy(&all.lanes, source, sizeof(all.lanes));
    return {all};
  } else if constexpr (kChannels == 2 && sizeof(T) == 1) {
    // As halves of a wider lane, a channel that is widened again needs no shuffle at all.
    const auto pairs = LoadPixels<uint16_t, kLanes, 1>(source)[0].lanes;
    return {{{__builtin_convertvector(pairs, Vector<T, kLanes>)},
             {__builtin_convertvector(pairs >> 8, Vector<T, kLanes>)}}};
  } else {
    return Deinterleave<T, kChannels>(source, std::make_integer_sequence<int, kLanes>{});
  }
}

template <class T, int kLanes, size_t kChannels>
WEFT_INLINE void StorePixels(const std::array<Register<T, kLanes>, kChannels>& channels,
                             void* target) {
  if constexpr (kChannels == 1) {
    __builtin_memcpy(target, &channels[0].lanes, sizeof(channels[0].lanes));
  } else {
    Interleave(channels, target, std::make_integer_sequence<int, 2 * kLanes>{},
               std::make_integer_sequence<int, kChannels * kLanes>{});
  }
}

// The elements at `origin + offsets`, in bytes.
template <class T, int kLanes>
WEFT_INLINE Register<T, kLanes> Gather(const void* origin,
                                       const Register<int32_t, kLanes>& offsets) {
  Register<T, kLanes> found = {};
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    Stored<T> element;
    __builtin_memcpy(&element, static_cast<const std::byte*>(origin) + offsets.lanes[lane],
                     sizeof(T));
    found.lanes[lane] = element;
  }
  return found;
}

// Whether this form has LookUpBytes, which reads a table of 256 bytes without leaving registers.
template <class Form>
inline constexpr bool kLooksUpBytes = Form::kRegisterBytes >= 32 && Form::kCount % 32 == 0;

template <class T, int kLanes>
WEFT_INLINE Register<T, kLanes> LookUpBytes(
    [[maybe_unused]] const void* table, [[maybe_unused]] const Register<uint8_t, kLanes>& index) {
  Register<T, kLanes> found = {};
#if defined(__x86_64__)
#pragma unroll
  for (int lane = 0; lane < kLanes; lane += 32) {
    LookUp32Bytes(table, reinterpret_cast<const char*>(&index) + lane,
                  reinterpret_cast<char*>(&found) + lane);
  }
#endif
  return found;
}

}  // namespace weft::kernel
