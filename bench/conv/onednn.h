#ifndef WEFT_BENCH_CONV_ONEDNN_H_
#define WEFT_BENCH_CONV_ONEDNN_H_

#include <functional>
#include <string>
#include <vector>

#include "bench/conv/workload.h"

namespace weft::bench {

// One way for oneDNN to run a workload, with its weights packed and its memory allocated.
struct OneDnnPlan {
  std::string name;
  std::function<void()> run;
  std::function<std::vector<float>()> output;  // In the workload's layout.
};

// Call it before any other use of oneDNN.
void ConfigureOneDnn(int threads, bool avx2_only);

// The ways that oneDNN has tuned code for: in the workload's layout, in its own blocked one, and
// with a depthwise layer fused into the pointwise one before it. Only for a planar workload, whose
// point is its layout, are changes of layout timed.
std::vector<OneDnnPlan> PlanOneDnn(const Workload& workload);

}  // namespace weft::bench

#endif  // WEFT_BENCH_CONV_ONEDNN_H_
