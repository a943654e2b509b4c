// Checking that every back end gives what a kernel's scalar form does.
module;

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <span>
#include <string>
#include <utility>
#include <vector>

export module weft.kernel.verify;

export import weft.kernel.trial;

export namespace weft {

// What Verify tries, and what it lets pass. The same options give the same trials.
struct VerifyOptions {
  uint64_t seed = 1;

  // Each size is tried with each border. The defaults are awkward for some back end or other.
  std::vector<FeatureShape> sizes = {{1, 1},  {2, 3},  {7, 1},   {1, 6},
                                     {17, 5}, {64, 8}, {37, 70}, {803, 3}};
  std::vector<Border> borders = {Border::Undefined(), Border::Constant(7),  Border::Replicate(),
                                 Border::Reflect(),   Border::Reflect101(), Border::Wrap()};

  // Each trial takes one of these numbers of channels, among those that the pipeline accepts.
  std::vector<int64_t> channels = {1, 2, 3, 4};

  // For inputs that differ in size or channels: the size of one, given the trial's.
  std::function<FeatureShape(int input, FeatureShape size)> input_size = {};

  // Floats may differ by this much of the greatest magnitude in the trial, input or output.
  // Integers may differ by `integer_tolerance`, which a kernel that rounds floats needs.
  double float_tolerance = 1e-5;
  int64_t integer_tolerance = 0;

  // Checked besides each instruction set of this machine.
  std::vector<Backend> backends = {};
};

// What Verify found. It stops at the first failure.
struct Report {
  int trials = 0;
  std::vector<std::string> backends;

  // The rest is empty or 0 unless there was a failure.
  std::string failure;  // What went wrong, in a line.
  std::string backend;
  uint64_t seed = 0;
  std::string trial;  // The border and the tensors.
  int output = 0;
  Coordinates at;  // (x, y, channel, batch) of the first element that differs.
  double expected = 0;
  double actual = 0;
  std::string neighbourhood;  // The inputs and both results around it.

  inline bool ok() const { return failure.empty(); }
  // An error with the whole report as its message, unless ok().
  absl::Status status() const;
};

// A line if all agreed, and otherwise the failure with its trial and its neighbourhood.
std::string ToString(const Report& report);

// The scalar form, and each instruction set of this machine.
Backend ReferenceBackend();
std::vector<Backend> CpuBackends();

// Verify with its types erased.
Report VerifyAny(kernel::AnyPipeline pipeline, std::span<const DataType> inputs,
                 const VerifyOptions& options);

// Runs a kernel or a pipeline whose inputs have these element types on every instruction set, and
// compares each with the scalar form: on awkward sizes, pitches, layouts and crops, on random and
// extreme values, with every border and with guard bytes around every tensor.
//
//   Report report = Verify<uint8_t>(kSharpen, context);  // GLES too
//
// To give a kernel parameters, verify a lambda that passes them. It forces each instruction set on
// the whole process, so nothing else may be running.
template <KernelElement... In, class Function>
  requires(sizeof...(In) > 0)
Report Verify(const Function& function, const VerifyOptions& options = {}) {
  const DataType types[] = {kDataTypeOf<In>...};
  return VerifyAny(kernel::Erase<In...>(function), types, options);
}

// Also on `device`, for which argument-dependent lookup finds `BackendOf(device)`.
template <KernelElement... In, class Function, class Device>
  requires requires(const Device& device) { BackendOf(device); }
Report Verify(const Function& function, const Device& device, VerifyOptions options = {}) {
  options.backends.push_back(BackendOf(device));
  return Verify<In...>(function, options);
}

// The GoogleTest matcher that Verifies gives. It needs no GoogleTest header.
template <KernelElement... In>
struct VerifyMatcher {
  using is_gtest_matcher = void;

  template <class Function, class Traits>
  bool MatchAndExplain(const Function& function, std::basic_ostream<char, Traits>* out) const {
    const Report report = Verify<In...>(function, options);
    if (out != nullptr) *out << report;
    return report.ok();
  }
  void DescribeTo(auto* out) const { *out << "gives the same on every back end"; }
  void DescribeNegationTo(auto* out) const { *out << "differs on some back end"; }

  VerifyOptions options;
};

// Verify as a matcher: `EXPECT_THAT(kSharpen, weft::Verifies<uint8_t>())`.
template <KernelElement... In>
VerifyMatcher<In...> Verifies(VerifyOptions options = {}) {
  return {std::move(options)};
}

// Also on `device`.
template <KernelElement... In, class Device>
  requires requires(const Device& device) { BackendOf(device); }
VerifyMatcher<In...> Verifies(const Device& device, VerifyOptions options = {}) {
  options.backends.push_back(BackendOf(device));
  return {std::move(options)};
}

}  // namespace weft
