// Moving lanes to and from memory: whole pixels, gathers and tables.
module;

#include <algorithm>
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

// Lane i of the result is lane kSource(i) of `a` followed by `b`.
export template <int kCount, auto kSource, class T, int kLanes>
WEFT_INLINE Register<T, kCount> Picked(const Register<T, kLanes>& a, const Register<T, kLanes>& b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
    return Register<T, kCount>{__builtin_shufflevector(a.lanes, b.lanes, kSource(kLane)...)};
  }(std::make_integer_sequence<int, kCount>{});
}

template <class T, int kLanes>
WEFT_INLINE Register<T, 2 * kLanes> Join(const Register<T, kLanes>& a,
                                         const Register<T, kLanes>& b) {
  return Picked<2 * kLanes, [](int lane) { return lane; }>(a, b);
}

// Within each four lanes: the even ones of `a` and `b`, and the odd ones.
template <class T, int kLanes>
WEFT_INLINE std::array<Register<T, kLanes>, 2> Unzipped(const Register<T, kLanes>& a,
                                                        const Register<T, kLanes>& b) {
  constexpr auto kEven = [](int lane) {
    return lane / 4 * 4 + lane % 4 / 2 * kLanes + lane % 2 * 2;
  };
  return {Picked<kLanes, kEven>(a, b),
          Picked<kLanes, [](int lane) { return decltype(kEven){}(lane) + 1; }>(a, b)};
}

// Three channels of eight words. AVX2 moves words between the halves of a register slowly, and the
// compiler would do so nine times. This orders each half as it will be stored, and blends.
template <class T>
WEFT_INLINE void InterleaveByHalves(const std::array<Register<T, 8>, 3>& channels, void* target) {
  const auto placed = [&]<int kChannel>() __attribute__((always_inline)) {
    constexpr auto kPixel = [](int lane) { return lane / 4 * 4 + (kChannel + 4 - lane % 4) % 4; };
    return Picked<8, kPixel>(channels[kChannel], channels[kChannel]);
  };
  const std::array ordered = {placed.template operator()<0>(), placed.template operator()<1>(),
                              placed.template operator()<2>()};
  const auto third = [&]<int kThird>() __attribute__((always_inline)) {
    constexpr auto kSecond = [](int lane) { return lane + 8 * (lane % 4 == 1); };
    constexpr auto kLast = [](int lane) { return lane + 8 * (lane % 4 == 2); };
    const auto two = Picked<8, kSecond>(ordered[kThird], ordered[(kThird + 1) % 3]);
    const auto all = Picked<8, kLast>(two, ordered[(kThird + 2) % 3]);
    __builtin_memcpy(static_cast<T*>(target) + 4 * kThird, &all, 16);
    __builtin_memcpy(static_cast<T*>(target) + 12 + 4 * kThird,
                     reinterpret_cast<const T*>(&all) + 4, 16);
  };
  third.template operator()<0>();
  third.template operator()<1>();
  third.template operator()<2>();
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
  } else if constexpr (kChannels == 2 && sizeof(T) <= 2) {
    // As halves of a wider lane, a channel that is widened again needs no shuffle at all.
    using Pair = std::conditional_t<sizeof(T) == 1, uint16_t, uint32_t>;
    const auto pairs = LoadPixels<Pair, kLanes, 1>(source)[0].lanes;
    return {{{__builtin_convertvector(pairs, Vector<T, kLanes>)},
             {__builtin_convertvector(pairs >> 8 * sizeof(T), Vector<T, kLanes>)}}};
  } else {
    return Deinterleave<T, kChannels>(source, std::make_integer_sequence<int, kLanes>{});
  }
}

// The reverse, for two channels or more.
template <int kRegisterBytes, class T, int kLanes, size_t kChannels>
WEFT_INLINE void StorePixels(const std::array<Register<T, kLanes>, kChannels>& channels,
                             void* target) {
  if constexpr (kRegisterBytes == 32 && sizeof(T) == 4 && kLanes == 8 && kChannels == 3) {
    InterleaveByHalves(channels, target);
  } else {
    Interleave(channels, target, std::make_integer_sequence<int, 2 * kLanes>{},
               std::make_integer_sequence<int, kChannels * kLanes>{});
  }
}

// Stores one channel. With `streams` it goes around the caches, and `target` must be aligned to a
// register. Arm cores notice long runs of stores by themselves.
template <int kRegisterBytes, class T, int kLanes>
WEFT_INLINE void StoreOrStream(const Register<T, kLanes>& value, void* target,
                               [[maybe_unused]] bool streams) {
#if defined(__x86_64__)
  constexpr size_t kAlignment = std::min(sizeof(value), size_t{kRegisterBytes});
  if constexpr (kAlignment >= 16) {
    using Aligned __attribute__((aligned(kAlignment), may_alias)) = Vector<T, kLanes>;
    if (streams) [[unlikely]] {
      return __builtin_nontemporal_store(value.lanes, static_cast<Aligned*>(target));
    }
  }
#endif
  __builtin_memcpy(target, &value.lanes, sizeof(value.lanes));
}

// The lanes of `part(0)` to `part(kParts - 1)`, side by side.
template <int kParts, int kFirst = 0, class Function>
WEFT_INLINE auto Joined(const Function& part) {
  if constexpr (kParts == 1) {
    [[clang::always_inline]] return part(kFirst);
  } else {
    return Join(Joined<kParts / 2, kFirst>(part), Joined<kParts / 2, kFirst + kParts / 2>(part));
  }
}

// The reverse: one of `kParts` equal parts.
template <int kPart, int kParts, class T, int kLanes>
WEFT_INLINE Register<T, kLanes / kParts> PartOf(const Register<T, kLanes>& all) {
  return Picked<kLanes / kParts, [](int lane) { return kPart * (kLanes / kParts) + lane; }>(all,
                                                                                            all);
}

// A byte offset for each lane. Reading them back from memory, which `volatile` enforces, takes
// half the instructions of moving them out of a vector register.
template <int kLanes>
class Offsets {
 public:
  WEFT_INLINE explicit Offsets(const Register<int32_t, kLanes>& offsets) {
    using Each __attribute__((aligned(4), may_alias)) = Vector<int32_t, kLanes>;
    alignas(64) volatile int32_t spilled[kLanes];
    *reinterpret_cast<volatile Each*>(spilled) = offsets.lanes;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) offsets_[lane] = spilled[lane];
  }

  // The elements at these offsets from `origin`.
  template <class T>
  WEFT_INLINE Register<T, kLanes> Gather(const void* origin) const {
    Register<T, kLanes> found = {};
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      Stored<T> element;
      __builtin_memcpy(&element, At(origin, lane), sizeof(T));
      found.lanes[lane] = element;
    }
    return found;
  }

  // The same for records of 1, 2 or 4 words, with one load each: a register for each word.
  template <int kWords>
  WEFT_INLINE std::array<Register<uint32_t, kLanes>, kWords> GatherWords(const void* origin) const {
    if constexpr (kWords == 1) {
      return {Gather<uint32_t>(origin)};
    } else {
      // Each four lanes of a part hold whole records, so that no shuffle crosses 16 bytes.
      constexpr int kRecords = 4 / kWords;
      const auto part = [&](int which) __attribute__((always_inline)) {
        return Joined<kLanes / kWords>([&](int index) {
          const int lane = index / kRecords * 4 + which * kRecords + index % kRecords;
          return LoadPixels<uint32_t, kWords, 1>(At(origin, lane))[0];
        });
      };
      const auto low = Unzipped(part(0), part(1));
      if constexpr (kWords == 2) {
        return low;
      } else {
        const auto high = Unzipped(part(2), part(3));
        const auto even = Unzipped(low[0], high[0]);
        const auto odd = Unzipped(low[1], high[1]);
        return {even[0], odd[0], even[1], odd[1]};
      }
    }
  }

 private:
  WEFT_INLINE const std::byte* At(const void* origin, int lane) const {
    return static_cast<const std::byte*>(origin) + offsets_[lane];
  }

  int64_t offsets_[kLanes];
};

// Whether this form has LookUpBytes, which reads a table of 256 bytes without leaving registers.
template <class Form>
inline constexpr bool kLooksUpBytes = Form::kRegisterBytes >= 32 && Form::kCount % 32 == 0;

// The entry of `table` for each lane of `index`.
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
