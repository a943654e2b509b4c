module;

#include <cstddef>
#include <cstdint>

export module weft.kernel.cpu.worker;

export import weft.kernel.cpu.schedule;

export namespace weft::kernel {

// Computes `rows` of one plane of a pass, in a workspace that no other thread is using. With
// `resumes`, the last call on that workspace ended on the row before, so its rings are still good.
void RunRows(const Graph& graph, const Schedule& schedule, const Pass& pass, int64_t plane,
             const Interval& rows, bool resumes, std::byte* workspace);

}  // namespace weft::kernel
