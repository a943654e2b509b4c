// Runs one test body on every back end that this build has.
module;

#include <cstdint>
#include <span>
#include <string>
#include <vector>

export module weft.tests.kernel.everywhere;

export import weft.kernel;
export import weft.tensor;

export namespace weft {

// GLES, except in a build for another processor than this machine's.
std::vector<Backend> DeviceBackends();

// Each instruction set, with every tensor against an inaccessible page at one end or the other.
std::vector<Backend> FencedBackends();

// Options with which Verify checks all those too. Each number of channels is a shader to compile,
// so there are fewer by default.
VerifyOptions Everywhere(std::vector<int64_t> channels = {1, 3});

struct Outcome {
  std::string backend;
  absl::Status status;
  // The first output, channel fastest. Elements that were not written are 99.
  std::vector<double> values;
};

std::vector<Outcome> RunErased(kernel::AnyPipeline pipeline, std::span<const AnyView> inputs,
                               const Border& border);

// What the reference, each instruction set and each device make of these inputs.
template <class Function, StridedAccessor... In>
std::vector<Outcome> RunEverywhere(const Function& function, const Border& border,
                                   const In&... in) {
  const AnyView inputs[] = {in...};
  return RunErased(kernel::Erase<ValueOf<In>...>(function), inputs, border);
}

// OK if every outcome has these values.
absl::Status AllGive(const std::vector<Outcome>& outcomes, const std::vector<double>& expected,
                     double tolerance = 0);

}  // namespace weft
