module;

#include <bit>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

module weft.gles.kernel.plan;

namespace weft::gles::internal {
namespace {

using Key = std::vector<int64_t>;

struct Plans {
  Tiling tiling;
  std::map<Key, Plan> by_key = {};
  Key key = {};  // Kept for its capacity.
};

absl::StatusOr<Plans*> PlansOf(const Context& context) {
  return context.Cached<Plans>(
      nullptr, 0, [&]() -> absl::StatusOr<Plans> { return Plans{DefaultTiling(context.info())}; });
}

}  // namespace

absl::StatusOr<const Plan*> PlanFor(const Context& context, const kernel::Graph& graph,
                                    const Demands& demands) {
  const auto [planar, tables_in_buffer, unaligned_pixels] = demands;
  WEFT_ASSIGN_OR_RETURN(Plans* const plans, PlansOf(context));
  const Tiling& tiling = plans->tiling;
  Key& key = plans->key;
  const bool unaligned = tiling.relay_bytes > 0 && unaligned_pixels > tiling.least_pixels;
  key = {unaligned ? tiling.relay_bytes : 0,
         tables_in_buffer,
         tiling.block_bytes,
         tiling.block_rows,
         tiling.statements,
         tiling.registers,
         tiling.group[0],
         tiling.group[1],
         tiling.least_pixels};
  Describe(graph, planar, key);
  if (const auto found = plans->by_key.find(key); found != plans->by_key.end())
    return &found->second;

  const Target target{tiling, context.limits().storage_blocks,
                      context.HasExtension("GL_EXT_gpu_shader5"), tables_in_buffer, unaligned};
  const Pipeline pipeline(graph, planar);
  Plan plan{target, planar, {}};
  for (Group& group : Fuse(pipeline, tiling, target.storage_blocks - tables_in_buffer)) {
    Shader shader = Emit(pipeline, group, target);
    WEFT_ASSIGN_OR_RETURN(Program program, Program::Compile(context, shader.source));
    plan.passes.push_back({std::move(group), std::move(shader), std::move(program)});
  }
  return &plans->by_key.emplace(key, std::move(plan)).first->second;
}

absl::Status SetTiling(const Context& context, const Tiling& tiling) {
  const auto is_power = [](int value, int least, int most) {
    return value >= least && value <= most && std::has_single_bit(static_cast<unsigned>(value));
  };
  if (!is_power(tiling.block_bytes, 4, 16) || !is_power(tiling.block_rows, 1, 32) ||
      tiling.group[0] < 1 || tiling.group[1] < 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("tiling has blocks of ", tiling.block_bytes, " bytes by ", tiling.block_rows,
                     " rows in groups of ", tiling.group[0], "x", tiling.group[1],
                     "; expected 4, 8 or 16 bytes, a power of two up to 32 rows, and a group that "
                     "is not empty"));
  }
  if (const int spare = context.limits().shared_bytes - 4 * kUniformTableWords;
      tiling.relay_bytes < 0 || tiling.relay_bytes > spare) {
    return absl::InvalidArgumentError(absl::StrCat("tiling relays through ", tiling.relay_bytes,
                                                   " bytes; expected from 0 to ", spare));
  }
  return context.Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(Plans* const plans, PlansOf(context));
    plans->tiling = tiling;
    return absl::OkStatus();
  });
}

}  // namespace weft::gles::internal
