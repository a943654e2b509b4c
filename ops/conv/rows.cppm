// What pooling and softmax share: their element types, and how their rows are dealt to threads.
module;

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "ops/conv/simd/lines.h"
#include "tensor/status_macros.h"

export module weft.ops.conv.rows;

export import weft.ops.conv.map;
export import weft.tensor.memory;
import weft.iterate.executor;
import weft.iterate.scratch;

export namespace weft::conv {

// The type of a map's elements, which must be f32, s8 or u8.
inline Value ValueIn(const AnyView& view) {
  if (view.type() == DataType::kF32) return Value::kFloat;
  return IsSigned(view.type()) ? Value::kSigned : Value::kUnsigned;
}

// Calls `visit(begin, end, scratch)` for runs that cover [0, rows), on as many threads as `values`
// to read deserve. Each has `scratch_bytes` of its own.
absl::Status ShareRows(int64_t rows, int64_t values, int64_t scratch_bytes,
                       absl::FunctionRef<void(int64_t, int64_t, std::byte*)> visit) {
  const int64_t tasks =
      std::clamp<int64_t>(values >> 15, 1, std::min<int64_t>(rows, Concurrency()));
  WEFT_ASSIGN_OR_RETURN(const Scratch scratch, Scratch::Borrow(tasks * scratch_bytes));
  ParallelFor(tasks, [&](int64_t task) {
    visit(SplitPoint(rows, tasks, task), SplitPoint(rows, tasks, task + 1),
          scratch.data() + task * scratch_bytes);
  });
  return absl::OkStatus();
}

}  // namespace weft::conv
