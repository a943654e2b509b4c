// The few x86 instructions that the compiler does not reliably find by itself, on one register
// each.
//
// They are not always_inline: each can be inlined only once its caller is within a row loop that
// has its instruction set. Operands are passed by address, which is the same for every instruction
// set.
module;

#include <cstdint>

export module weft.kernel.x86;

export import weft.kernel.lanes;

export namespace weft::kernel {

// Whether X86<Form::kRegisterBytes> exists, and a value of T in this form fills whole registers.
template <class Form, class T>
concept HasX86 =
#if defined(__x86_64__)
    Form::kCount * sizeof(T) % Form::kRegisterBytes == 0;
#else
    false;
#endif

// The instructions for registers of kBytes.
template <int kBytes>
struct X86;

#if defined(__x86_64__)
// Round gives INT32_MIN for NaN and for whatever does not fit.
template <>
struct X86<16> {
  template <bool kSigned>
  static inline void MulHigh(Vector<int16_t, 8>* out, const Vector<int16_t, 8>* a,
                             const Vector<int16_t, 8>* b) {
    *out = kSigned ? __builtin_ia32_pmulhw128(*a, *b) : __builtin_ia32_pmulhuw128(*a, *b);
  }
  static inline void Round(Vector<int32_t, 4>* out, const Vector<float, 4>* a) {
    *out = __builtin_ia32_cvtps2dq(*a);
  }
};

template <>
struct X86<32> {
  template <bool kSigned>
  [[gnu::target("avx2")]] static inline void MulHigh(Vector<int16_t, 16>* out,
                                                     const Vector<int16_t, 16>* a,
                                                     const Vector<int16_t, 16>* b) {
    *out = kSigned ? __builtin_ia32_pmulhw256(*a, *b) : __builtin_ia32_pmulhuw256(*a, *b);
  }
  [[gnu::target("avx2")]] static inline void Round(Vector<int32_t, 8>* out,
                                                   const Vector<float, 8>* a) {
    *out = __builtin_ia32_cvtps2dq256(*a);
  }
};

template <>
struct X86<64> {
  template <bool kSigned>
  [[gnu::target("avx512bw")]] static inline void MulHigh(Vector<int16_t, 32>* out,
                                                         const Vector<int16_t, 32>* a,
                                                         const Vector<int16_t, 32>* b) {
    *out = kSigned ? __builtin_ia32_pmulhw512(*a, *b) : __builtin_ia32_pmulhuw512(*a, *b);
  }
  [[gnu::target("avx512f")]] static inline void Round(Vector<int32_t, 16>* out,
                                                      const Vector<float, 16>* a) {
    constexpr int kCurrentRounding = 4;
    *out = __builtin_ia32_cvtps2dq512_mask(*a, Vector<int32_t, 16>{}, 0xffff, kCurrentRounding);
  }
};
#endif

// Applies one of those to each register of its operands.
template <class To, class Form, class Result, class... Operand, class... In>
[[gnu::always_inline]] inline auto PerRegister(void (*instruction)(Result*, const Operand*...),
                                               const In&... in) {
  typename Form::template Rep<To> out;
#pragma unroll
  for (unsigned part = 0; part < sizeof(out) / sizeof(Result); ++part) {
    instruction(reinterpret_cast<Result*>(&out) + part,
                reinterpret_cast<const Operand*>(&in) + part...);
  }
  return out;
}

}  // namespace weft::kernel
