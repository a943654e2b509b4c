// Compiles a loop over rows once for each instruction set.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernel/inline.h"

export module weft.kernel.row_loop;

export import weft.kernel.code;
export import weft.kernel.lanes;

namespace weft::kernel {

template <class Code, class Form, size_t... kOutput>
WEFT_INLINE void EachRow(const RowJob& job, auto*... first_rows) {
  for (int64_t row = 0; row < job.rows; ++row) {
    Code::template Row<Form>(job, row, std::index_sequence<kOutput...>{},
                             first_rows + (job.outputs[kOutput][row] - job.outputs[kOutput][0])...);
  }
}

template <size_t>
using OutputByte = std::byte;

// Every store goes through a restricted parameter. The compiler then knows that it changes nothing
// in the job, and keeps row pointers and parameters in registers.
template <class Code, class Form, size_t... kOutput>
[[gnu::flatten, gnu::noinline]] void RowsBaseline(const RowJob& job,
                                                  OutputByte<kOutput>* __restrict... first_rows) {
  EachRow<Code, Form, kOutput...>(job, first_rows...);
}

#if defined(__x86_64__)
template <class Code, class Form, size_t... kOutput>
[[gnu::target("avx2,fma,f16c,bmi,bmi2"),
  gnu::flatten]] void RowsAvx2(const RowJob& job, OutputByte<kOutput>* __restrict... first_rows) {
  EachRow<Code, Form, kOutput...>(job, first_rows...);
}

template <class Code, class Form, size_t... kOutput>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c,bmi,bmi2"), gnu::flatten,
  clang::min_vector_width(512)]]
void RowsAvx512(const RowJob& job, OutputByte<kOutput>* __restrict... first_rows) {
  EachRow<Code, Form, kOutput...>(job, first_rows...);
}
#endif

template <auto kRows, size_t... kOutput>
void EnterRows(const RowJob& job) {
  kRows(job, job.outputs[kOutput][0]...);
}

}  // namespace weft::kernel

export namespace weft::kernel {

// Calls `body(at)` for each vector of a row. The last overlaps the one before it, so there is no
// tail, and there is one copy of the body.
template <int kLanes, class Body>
WEFT_INLINE void ForEachVector(int64_t count, const Body& body) {
  const int64_t last = count - kLanes;
  int64_t at = 0;
#pragma nounroll
  for (;; at = last) {
#pragma nounroll
    do {
      [[clang::always_inline]] body(at);
    } while ((at += kLanes) <= last);
    if (at == count) return;
  }
}

// The row loops of `Code`, which has
//
//   template <class Form> static void Row(job, row, std::index_sequence<...>, std::byte*...
//   outputs);
//
// A vector has `kRegisters` registers of `kLaneBytes`-byte elements.
template <class Code, int kLaneBytes, int kRegisters = 1, size_t... kOutput>
consteval SimdForms CompileRows(std::index_sequence<kOutput...>) {
  constexpr int kLanes = 16 * kRegisters / kLaneBytes;
  return {
      SimdCode{EnterRows<RowsBaseline<Code, Lanes<kLanes, 16>, kOutput...>, kOutput...>, kLanes},
#if defined(__x86_64__)
      SimdCode{EnterRows<RowsAvx2<Code, Lanes<2 * kLanes, 32>, kOutput...>, kOutput...>,
               2 * kLanes},
      SimdCode{EnterRows<RowsAvx512<Code, Lanes<4 * kLanes, 64>, kOutput...>, kOutput...>,
               4 * kLanes},
#endif
  };
}

}  // namespace weft::kernel
