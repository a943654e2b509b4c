// A kernel's SIMD form: the loops that call it on each vector of a job.
module;

#include <array>
#include <cstddef>
#include <cstdint>

#include <utility>

#include "kernel/inline.h"

export module weft.kernel.kernel_rows;

export import weft.kernel.simd_site;

export namespace weft::kernel {

// What BasicKernel's With... functions choose. 0 stands for the default.
struct Tuning {
  int lane_bytes = 0;
  int registers = 1;
  int block_rows = 0;
  bool lanes_span_rows = false;
  bool reads_pairs = false;
  bool unrolled = false;
};

// For CompileRows. Rows of a block read through the same pointers, so the compiler finds by itself
// what they have in common.
template <class Signature, int kRows, bool kLanesSpanRows, int kStride>
struct KernelRows {
  // Blocks multiply the time to compile, which the few machines without AVX2 do not repay.
  template <class Form>
  static constexpr int kBlockRows = Form::kIsSse2 ? 1 : kRows;

  template <class Form, size_t kOutputs>
  WEFT_INLINE static void Rows(const RowJob& job, const RowTargets<kOutputs>& targets) {
    int64_t row = job.top;
    if constexpr (kBlockRows<Form> > 1) {
      for (; job.rows_adjoin && row + kRows <= job.bottom; row += kRows) {
        ForEachVector<Form::kCount>(job.first, job.end, [&](int64_t at) {
          Block<Form>(job, row, at, targets, std::make_integer_sequence<int, kRows>{});
        });
      }
    }
    for (; row < job.bottom; ++row) {
      ForEachVector<Form::kCount>(job.first, job.end, [&](int64_t at) {
        const SimdSite<Form, SiteShape{.stride = kStride}> site{job, row, at};
        Store<0>(site, Signature::Call(site), targets);
      });
    }
  }

 private:
  template <class Form, int... kDown>
  WEFT_INLINE static void Block(const RowJob& job, int64_t row, int64_t at, const auto& targets,
                                std::integer_sequence<int, kDown...>) {
    if constexpr (kLanesSpanRows) {
      using Tall = Lanes<kRows * Form::kCount, Form::kRegisterBytes>;
      const SimdSite<Tall, SiteShape{kRows, true}> site{job, row, at};
      const auto result = Signature::Call(site);
      (Store<kDown>(site, result, targets), ...);
    } else {
      // With no store between them, every load that two rows share is found.
      using Site = SimdSite<Form, SiteShape{1, true}>;
      const std::array results = {Signature::Call(Site{job, row + kDown, at})...};
      (Store<0>(Site{job, row + kDown, at}, results[kDown], targets), ...);
    }
  }

  template <int kDown, class Site, class Result, size_t kOutputs, size_t kOutput = 0>
  WEFT_INLINE static void Store(const Site& site, const Result& result,
                                const RowTargets<kOutputs>& targets) {
    site.template Store<kDown>(ResultTraits<Result>::template Get<kOutput>(result),
                               targets(kOutput, site.row + kDown));
    if constexpr (kOutput + 1 < kOutputs) {
      Store<kDown, Site, Result, kOutputs, kOutput + 1>(site, result, targets);
    }
  }
};

}  // namespace weft::kernel
