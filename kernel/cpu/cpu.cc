module;

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <span>
#include <vector>

#include "tensor/status_macros.h"

module weft.kernel.cpu;

import weft.iterate.copy;
import weft.iterate.executor;
import weft.iterate.isa;
import weft.iterate.scratch;
import weft.kernel.cpu.schedule_cache;
import weft.kernel.cpu.worker;
import weft.kernel.recycled;
import weft.kernel.strides;

namespace weft::kernel {
namespace {

// Handing work to another thread costs about a microsecond, and moves its data between caches.
constexpr int64_t kLeastNanosecondsPerTask = 4000;

// More tasks than threads let the others make up for one that starts late.
constexpr int64_t kTasksPerThread = 4;

constexpr int64_t kLeastSidewaysExtent = 128;

int SimdIndex(Isa isa) {
  if (isa == Isa::kAvx2) return 1;
  return isa == Isa::kAvx512 || isa == Isa::kAvx512Vnni ? 2 : 0;
}

int64_t TaskCount(int64_t nanoseconds, int64_t most) {
  const int64_t worthwhile = std::min(nanoseconds / kLeastNanosecondsPerTask, most);
  if (worthwhile < 2) return 1;
  const int64_t threads = Concurrency();
  if (threads == 1 || worthwhile < threads) return std::min(worthwhile, threads);
  return std::min(worthwhile / threads, kTasksPerThread) * threads;
}

// A lone pointwise kernel on dense tensors needs no schedule: all its elements are one row. Returns
// whether this was one.
bool RunAsOneRow(const Graph& graph, std::span<const AnyView> inputs,
                 std::span<const AnyView> outputs, int isa) {
  if (graph.stages().size() != 1) return false;
  const Stage& stage = graph.stages()[0];
  const Code& code = *stage.code;
  if (code.takes_position || stage.hand_written.simd != nullptr ||
      outputs.size() != code.outputs.size() || !graph.CanRunInPlace()) {
    return false;
  }
  const ImageNode& result = graph.images()[stage.first_output];
  const FeatureShape& size = result.size;
  const auto is_one_row = [&](const AnyView& view) {
    const Layout layout = code.whole_pixels ? Layout::kNhwc : outputs[0].layout();
    return view.geometry().IsDense(SizeOf(view.type())) &&
           (view.layout() == layout || view.geometry().feature_shape().channels == 1);
  };
  const int64_t units =
      size.width * size.height * size.batches * (code.whole_pixels ? 1 : size.channels);
  const int lanes = stage.simd(isa).lanes;
  if (units < lanes ||
      result.written() != Box{Interval::Below(size.width), Interval::Below(size.height)} ||
      !std::ranges::all_of(inputs, is_one_row) || !std::ranges::all_of(outputs, is_one_row)) {
    return false;
  }
  for (ImageId id = stage.first_output; const ImageId output : graph.outputs()) {
    if (output != id++) return false;
  }

  const bool is_tiny = stage.cost < 256 && units * (stage.cost + 32) < 1 << 19;
  if (!is_tiny && TrafficOf(inputs, outputs) != Traffic::kCached) return false;
  const int64_t vectors = is_tiny ? 1 : units / lanes;
  const int64_t tasks = is_tiny ? 1 : TaskCount(Nanoseconds(graph, stage, isa, units), vectors);
  ParallelFor(tasks, [&](int64_t task) {
    const int64_t first = task == 0 ? 0 : SplitPoint(vectors, tasks, task) * lanes;
    const int64_t end = task + 1 == tasks ? units : SplitPoint(vectors, tasks, task + 1) * lanes;
    std::array<std::byte*, kMaxArguments + kMaxOutputs> starts;
    std::byte** start = starts.data();
    const auto add = [&](const AnyView& view, const auto& spec) {
      *start = view.bytes() + first * SizeOf(spec.type) * std::max(spec.channels, 1);
      return start++;
    };
    RowJob job;
    job.top = job.first = 0;
    job.bottom = 1;
    job.end = end - first;
    job.rows_adjoin = job.streams = false;
    for (size_t slot = 0; const Operand& operand : graph.operands(stage)) {
      if (operand.image == kNoImage) {
        job.arguments[slot].uniform = graph.uniform(operand);
      } else {
        static constexpr int64_t kCentre = 0;
        const AnyView& input = inputs[graph.images()[operand.image].index];
        job.arguments[slot].taps = {add(input, code.arguments[slot]), 0, &kCentre};
      }
      ++slot;
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      job.outputs[index] = add(outputs[index], code.outputs[index]);
    }
    stage.simd(isa).rows(job);
  });
  return true;
}

int64_t TaskCount(const Pass& pass) {
  const double rows =
      static_cast<double>(pass.rows.size()) * static_cast<double>(pass.batches * pass.planes);
  const double nanoseconds = std::min(rows * static_cast<double>(pass.row_nanoseconds), 1e15);
  // A task that starts afresh redoes some rows, so it should have at least as many of its own.
  return TaskCount(static_cast<int64_t>(nanoseconds),
                   static_cast<int64_t>(rows) / (pass.warm_up + 1));
}

// The head of a workspace, for whichever task takes it.
struct alignas(64) Seat {
  std::atomic<bool> taken = false;
  int64_t next_row = -1;
};

void RunPass(const Graph& graph, const Schedule& plan, const Pass& pass, int64_t seats,
             std::byte* memory) {
  const int64_t seat_bytes = static_cast<int64_t>(sizeof(Seat)) + plan.workspace_bytes;
  for (int64_t seat = 0; seat < seats; ++seat) new (memory + seat * seat_bytes) Seat;
  const int64_t height = pass.rows.size();
  const int64_t total = height * pass.batches * pass.planes;
  const int64_t tasks = seats == 1 ? 1 : TaskCount(pass);
  ParallelFor(tasks, [&](int64_t task) {
    // Neighbouring tasks prefer the same seat, so that one goes on with the other's rings.
    Seat* seat = nullptr;
    for (int64_t index = task * seats / tasks;; index = (index + 1) % seats) {
      seat = reinterpret_cast<Seat*>(memory + index * seat_bytes);
      if (tasks == 1 || !seat->taken.exchange(true, std::memory_order_acquire)) break;
    }
    const int64_t end = SplitPoint(total, tasks, task + 1);
    for (int64_t row = SplitPoint(total, tasks, task); row < end; row = seat->next_row) {
      const int64_t top = row % height;
      const int64_t count = std::min(height - top, end - row);
      RunRows(graph, plan, pass, row / height,
              Interval{top, top + count - 1} + Interval{pass.rows.first, pass.rows.first},
              top != 0 && row == seat->next_row, reinterpret_cast<std::byte*>(seat + 1));
      seat->next_row = row + count;
    }
    seat->taken.store(false, std::memory_order_release);
  });
}

// Whether a view is a large transposed image, of which a band of rows would take a little from each
// of many cache lines.
bool LiesSideways(const AnyView& view) {
  const auto [x, y, channel, batch] = ImageStrides::Of(view.geometry());
  if (std::abs(x) <= std::abs(y) || y == 0 || view.geometry().margin != Padding{}) return false;
  const FeatureShape size = view.geometry().feature_shape();
  return std::min(size.width, size.height) >= kLeastSidewaysExtent;
}

// Executes with a dense copy in place of one input.
absl::Status ExecuteUpright(const Graph& graph, std::span<const AnyView> inputs, size_t index,
                            std::span<const AnyView> outputs) {
  const AnyView& input = inputs[index];
  const int size = SizeOf(input.type());
  const Geometry dense = Geometry::Dense(input.shape(), size, input.layout());
  WEFT_ASSIGN_OR_RETURN(const Scratch copy, Scratch::Borrow(dense.Span(size).size()));
  const Recycled<std::vector<AnyView>> replaced;
  replaced->assign(inputs.begin(), inputs.end());
  (*replaced)[index] = AnyView(static_cast<void*>(copy.data()), input.type(), dense);
  WEFT_RETURN_IF_ERROR(Copy(input, (*replaced)[index]));
  return Execute(graph, *replaced, outputs);
}

}  // namespace

absl::Status Execute(const Graph& graph, std::span<const AnyView> inputs,
                     std::span<const AnyView> outputs) {
  WEFT_ASSIGN_OR_RETURN(const bool in_place, CheckAliasing(graph, inputs, outputs));
  const int isa = SimdIndex(ActiveIsa());
  if (!in_place && RunAsOneRow(graph, inputs, outputs, isa)) return absl::OkStatus();

  for (size_t index = 0; index < inputs.size(); ++index) {
    if (LiesSideways(inputs[index])) return ExecuteUpright(graph, inputs, index, outputs);
  }

  const Recycled<ScheduleCache> schedules;
  WEFT_ASSIGN_OR_RETURN(const Schedule* const plan,
                        schedules->For(graph, inputs, outputs, in_place, isa));
  int64_t seats = 1;
  for (const Pass& pass : plan->passes) seats = std::max(seats, TaskCount(pass));
  if (seats > 1) seats = std::min<int64_t>(seats, Concurrency());
  WEFT_ASSIGN_OR_RETURN(
      const Scratch scratch,
      Scratch::Borrow(seats * (static_cast<int64_t>(sizeof(Seat)) + plan->workspace_bytes)));
  for (const Pass& pass : plan->passes) RunPass(graph, *plan, pass, seats, scratch.data());
  return absl::OkStatus();
}

}  // namespace weft::kernel
