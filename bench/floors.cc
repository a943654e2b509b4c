module;

#include "iterate/hwy_targets.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <type_traits>

#include "hwy/nanobenchmark.h"
#include "tensor/status_macros.h"

#define HWY_TARGET_INCLUDE "bench/peak-inl.h"
#include "hwy/foreach_target.h"

#include "bench/peak-inl.h"

module weft.bench.floors;

import weft.bench.timing;
import weft.iterate.executor;
import weft.tensor.memory;

namespace weft::bench {
namespace {

HWY_EXPORT(MultiplyAddF32);
HWY_EXPORT(MultiplyAddInt8);

// The better of one thread and all of them.
absl::StatusOr<double> CopySeconds(int64_t size) {
  WEFT_ASSIGN_OR_RETURN(const AlignedBytes from, AlignedBytes::Allocate(size));
  WEFT_ASSIGN_OR_RETURN(const AlignedBytes to, AlignedBytes::Allocate(size));
  // Pages that were never written all map to one, which would be read from the cache.
  std::memset(from.data(), 1, size);
  const auto in_pieces = [&](int64_t pieces) {
    const auto copy = [&](int64_t piece) {
      const int64_t begin = SplitPoint(size, pieces, piece);
      std::memcpy(to.data() + begin, from.data() + begin,
                  SplitPoint(size, pieces, piece + 1) - begin);
    };
    return Fastest(Repeat([&] { ParallelFor(pieces, copy); }), 3e-3);
  };
  return Concurrency() == 1 ? in_pieces(1) : std::min(in_pieces(1), in_pieces(Concurrency()));
}

double PeakRate(const char* type, int64_t (*arithmetic)()) {
  constexpr int kCalls = 8;
  const auto on_one_thread = [&](int64_t) {
    for (int call = 0; call < kCalls; ++call) arithmetic();
  };
  const double seconds = Fastest(Repeat([&] { ParallelFor(Concurrency(), on_one_thread); }), 30e-3);
  const double rate = static_cast<double>(arithmetic() * kCalls * Concurrency()) / seconds;
  std::printf("(peak %s rate: %.0f GOP/s)\n", type, rate * 1e-9);
  return rate;
}

}  // namespace

absl::StatusOr<double> Floors::Seconds(const Work& work) {
  if (!copy_seconds_.contains(work.bytes)) {
    WEFT_ASSIGN_OR_RETURN(copy_seconds_[work.bytes], CopySeconds(work.bytes / 2));
  }
  double arithmetic = 0;
  if (work.f32_operations > 0) {
    if (f32_per_second_ == 0)
      f32_per_second_ = PeakRate("f32", HWY_DYNAMIC_POINTER(MultiplyAddF32));
    arithmetic += static_cast<double>(work.f32_operations) / f32_per_second_;
  }
  if (work.int8_operations > 0) {
    if (int8_per_second_ == 0) {
      int8_per_second_ = PeakRate("int8", HWY_DYNAMIC_POINTER(MultiplyAddInt8));
    }
    arithmetic += static_cast<double>(work.int8_operations) / int8_per_second_;
  }
  return std::max(copy_seconds_[work.bytes], arithmetic);
}

}  // namespace weft::bench
