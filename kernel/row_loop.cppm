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

export namespace weft::kernel {

// Where the rows of a job's outputs start. Each address is derived from a restricted parameter of
// the row loop. The compiler then knows that a store changes nothing in the job, and keeps row
// pointers and parameters in registers.
template <size_t kOutputs>
struct RowTargets {
  WEFT_INLINE std::byte* operator()(size_t output, int64_t row) const {
    return first_rows[output] + (job.outputs[output][row] - job.outputs[output][0]);
  }

  const RowJob& job;
  std::array<std::byte*, kOutputs> first_rows;
};

}  // namespace weft::kernel

namespace weft::kernel {

template <size_t>
using OutputByte = std::byte;

template <class Code, class Form, size_t... kOutput>
[[gnu::flatten, gnu::noinline]] void RowsBaseline(const RowJob& job,
                                                  OutputByte<kOutput>* __restrict... first_rows) {
  Code::template Rows<Form>(job, RowTargets<sizeof...(kOutput)>{job, {first_rows...}});
}

#if defined(__x86_64__)
template <class Code, class Form, size_t... kOutput>
[[gnu::target("avx2,fma,f16c,bmi,bmi2"),
  gnu::flatten]] void RowsAvx2(const RowJob& job, OutputByte<kOutput>* __restrict... first_rows) {
  Code::template Rows<Form>(job, RowTargets<sizeof...(kOutput)>{job, {first_rows...}});
}

template <class Code, class Form, size_t... kOutput>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c,bmi,bmi2"), gnu::flatten,
  clang::min_vector_width(512)]]
void RowsAvx512(const RowJob& job, OutputByte<kOutput>* __restrict... first_rows) {
  Code::template Rows<Form>(job, RowTargets<sizeof...(kOutput)>{job, {first_rows...}});
}
#endif

template <auto kRows, size_t... kOutput>
void EnterRows(const RowJob& job) {
  kRows(job, job.outputs[kOutput][0]...);
}

}  // namespace weft::kernel

export namespace weft::kernel {

// Calls `body(at)` for each vector from unit `first` to `end`. The last overlaps the one before it,
// so there is no tail, and there is one copy of the body.
template <int kLanes, class Body>
WEFT_INLINE void ForEachVector(int64_t first, int64_t end, const Body& body) {
  const int64_t last = end - kLanes;
#pragma nounroll
  for (int64_t at = first < last ? first : last;; at = last) {
#pragma nounroll
    do {
      [[clang::always_inline]] body(at);
    } while ((at += kLanes) <= last);
    if (at == end) return;
  }
}

// The row loops of `Code`, which has
//
//   template <class Form> static void Rows(const RowJob& job, const RowTargets<N>& targets);
//
// A vector has `kRegisters` registers of `kLaneBytes`-byte elements.
template <class Code, int kLaneBytes, int kRegisters = 1, size_t... kOutput>
consteval SimdForms CompileRows(std::index_sequence<kOutput...>) {
  const auto form = []<int kBytes> {
    using Form = Lanes<kBytes * kRegisters / kLaneBytes, kBytes>;
    SimdCode code{.rows = nullptr, .lanes = Form::kCount, .block_rows = 1};
    if constexpr (requires { Code::template kBlockRows<Form>; }) {
      code.block_rows = Code::template kBlockRows<Form>;
    }
    if constexpr (kBytes == 16) {
      code.rows = EnterRows<RowsBaseline<Code, Form, kOutput...>, kOutput...>;
#if defined(__x86_64__)
    } else if constexpr (kBytes == 32) {
      code.rows = EnterRows<RowsAvx2<Code, Form, kOutput...>, kOutput...>;
    } else {
      code.rows = EnterRows<RowsAvx512<Code, Form, kOutput...>, kOutput...>;
#endif
    }
    return code;
  };
  return {form.template operator()<16>(), form.template operator()<32>(),
          form.template operator()<64>()};
}

}  // namespace weft::kernel
