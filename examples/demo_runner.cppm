// What the demo's scenes share: the photograph, and a way to run one job on all three back ends.
module;

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

export module weft.examples.demo_runner;

export import weft.gles.tensor;
export import weft.reference.compare;
export import weft.tensor.host_tensor;

export namespace weft::examples {

// One computation, three ways. `gles` is not called if there is no driver.
template <class In, class Out>
struct Job {
  std::string title;
  FeatureShape output;
  Tolerance tolerance;
  std::function<absl::Status(const Tensor<In>&, Tensor<Out>&)> reference;
  std::function<absl::Status(const Tensor<In>&, Tensor<Out>&)> cpu;
  std::function<absl::Status(const gles::Tensor<In>&, gles::Tensor<Out>&)> gles;
};

class Demo {
 public:
  Demo(Tensor<uint8_t> photo, gles::Context context, std::string folder);

  // Interleaved RGB.
  const Tensor<uint8_t>& photo() const { return photo_; }

  // False if there is no driver.
  const gles::Context& context() const { return context_; }

  // Prints a table of the job's times and errors, and returns the CPU's result.
  template <class In, class Out>
  absl::StatusOr<Tensor<Out>> Run(const Tensor<In>& input, const Job<In, Out>& job) {
    WEFT_ASSIGN_OR_RETURN(Tensor<Out> expected, Tensor<Out>::CreateImage(job.output));
    WEFT_ASSIGN_OR_RETURN(Tensor<Out> result, Tensor<Out>::CreateImage(job.output));
    const auto against_expected = [&](const Tensor<Out>& actual) {
      return Compare(actual, expected, job.tolerance);
    };
    WEFT_RETURN_IF_ERROR(ReferenceRow(job.title, [&] { return job.reference(input, expected); }));
    WEFT_ASSIGN_OR_RETURN(double seconds, Time([&] { return job.cpu(input, result); }));
    CpuRow(seconds, against_expected(result));
    if (!context_) return result;

    WEFT_ASSIGN_OR_RETURN(const auto gpu_input, gles::ToDevice(context_, input));
    WEFT_ASSIGN_OR_RETURN(auto gpu_output, gles::Tensor<Out>::CreateImage(context_, job.output));
    WEFT_ASSIGN_OR_RETURN(seconds, Time([&] {
                            WEFT_RETURN_IF_ERROR(job.gles(gpu_input, gpu_output));
                            return context_.Finish();
                          }));
    WEFT_ASSIGN_OR_RETURN(const Tensor<Out> downloaded, gles::ToHost(gpu_output));
    GlesRow(seconds, against_expected(downloaded));
    return result;
  }

  // Writes `name`.png in the output folder, with the values rounded to 8 bits.
  absl::Status Save(std::string_view name, const AnyView& picture) const;

  // The first disagreement with the reference, if any.
  const absl::Status& verdict() const { return verdict_; }

 private:
  using Call = absl::FunctionRef<absl::Status()>;

  static absl::StatusOr<double> Time(Call call);
  static absl::Status ReferenceRow(std::string_view title, Call call);
  void CpuRow(double seconds, const Comparison& comparison);
  void GlesRow(double seconds, const Comparison& comparison);
  void Row(const char* name, const std::string& device, double seconds,
           const Comparison& comparison);

  Tensor<uint8_t> photo_;
  gles::Context context_;
  std::string folder_;
  absl::Status verdict_;
};

}  // namespace weft::examples
