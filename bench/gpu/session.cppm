// Times work on the GPU. A suite is a function in a library of its own, which is `alwayslink` and a
// dependency of //bench/gpu:
//
//   absl::Status RunBlurs(gpu::Session& session) {
//     if (!session.Wants("blur/3840x2160")) return absl::OkStatus();
//     ...upload, run once and check...
//     return session.Time("blur/3840x2160", {.bytes = 2 * 3840 * 2160}, [&] { return Blur(in, out);
//     });
//   }
//   const gpu::Suite kSuite("blurs", RunBlurs);
//
// A peer is a Python script in this folder that writes rows with the same names: see on_device.py.
module;

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

export module weft.bench.gpu.session;

export import weft.gles.mapping;

export namespace weft::bench::gpu {

// What one call cannot avoid doing. A multiply-add counts as two operations.
struct Work {
  int64_t bytes = 0;
  int64_t operations = 0;
  // Values of the output, from Sample, which a peer's must match within `tolerance`.
  std::vector<double> sample = {};
  double tolerance = 0;
};

// The i-th of a fixed sequence of numbers in [0, 256), which peer.py also makes.
constexpr uint32_t Noise(uint32_t i) {
  i *= 0x9e3779b1u;
  return (i ^ i >> 15) * 0x85ebca6bu >> 24;
}

// 64 elements, spread as peer.py spreads them, with the last axis slowest.
absl::StatusOr<std::vector<double>> Sample(const gles::AnyView& view);

class Session {
 public:
  using Call = absl::FunctionRef<absl::Status()>;

  Session(gles::Context context, std::function<bool(const std::string&)> filter);

  const gles::Context& context() const { return context_; }

  // Whether --filter picks this case. Ask before preparing its data.
  bool Wants(const std::string& name) const { return filter_(name); }

  // The GPU's median time for one of many `submit`s in a row, once it is warm.
  absl::StatusOr<double> GpuSeconds(Call submit, double budget_seconds = 0.02) const;

  // The same on the host's clock, which does not count the GPU's finishing afterwards.
  absl::StatusOr<double> HostSeconds(Call call, int calls) const;

  // Prints a row and keeps it for --json.
  void Report(const std::string& name, const Work& work, double seconds);

  // Reports GpuSeconds, if the case is wanted.
  absl::Status Time(const std::string& name, const Work& work, Call submit);

  std::string Json() const;

 private:
  absl::StatusOr<double> SecondsAsItIs(Call submit, double budget_seconds) const;

  // A GPU lowers its clocks whenever it idles, and takes up to a second to raise them. This keeps
  // it busy until a probe runs as fast as it ever has.
  absl::Status WarmUp() const;

  mutable double best_probe_seconds_ = 0;
  gles::Context context_;
  std::function<bool(const std::string&)> filter_;
  std::vector<std::string> rows_;
};

// Define one at namespace scope to add a suite to the program.
class Suite {
 public:
  using Function = absl::Status (*)(Session&);

  Suite(const std::string& name, Function run) { All()[name] = run; }

  static std::map<std::string, Function>& All();
};

}  // namespace weft::bench::gpu
