// The order in which a kernel's step covers its rows, which matters once tensors outgrow the
// caches.
module;

#include <cstdint>
#include <span>

export module weft.kernel.cpu.sweep;

export import weft.kernel.cpu.schedule;

export namespace weft::kernel {

// The best order for a step of `stage`, once its sources and targets are known.
Sweep ChooseSweep(const Stage& stage, const Schedule& plan, const Step& step);

// Runs `code` on `rows` whole rows of `job`, in the order of the step's Sweep.
void SweepOver(const Step& step, const SimdCode& code, std::span<const OutputSpec> outputs,
               int64_t rows, RowJob& job);

}  // namespace weft::kernel
