// Times weft against its peers, side by side. A suite is a function in a library of its own, which
// is `alwayslink` and a dependency of //bench:compare:
//
//   absl::Status RunBlurs(bench::Session& session) {
//     for (const bench::Size size : session.Sizes({{640, 480}, {1920, 1080}})) {
//       const std::string name = absl::StrCat("blur/u8c1/", size);
//       if (!session.Wants(name)) continue;
//       ...allocate, fill and prepare...
//       session.Measure({.name = name,
//                        .work = {.bytes = 2 * size.width * size.height},
//                        .weft = [&] { return Blur(in, ours); },
//                        .peers = {{.name = "opencv",
//                                   .run = [&] { cv::blur(...); },
//                                   .check = [&] { return Compare(ours, theirs).status(); }}}});
//     }
//     return absl::OkStatus();
//   }
//   const bench::Suite kSuite("blurs", RunBlurs);
module;

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

export module weft.bench.harness;

export import weft.bench.floors;
export import weft.tensor.status;

export namespace weft::bench {

// An image's size in pixels.
struct Size {
  int64_t width;
  int64_t height;
};

// "640x480".
std::string ToString(Size size) { return absl::StrCat(size.width, "x", size.height); }
using weft::AbslStringify;  // NOLINT(misc-unused-using-decls): found by argument-dependent lookup.

// Another way to compute a case.
struct Peer {
  std::string name;
  std::function<void()> run;
  // Whether its output agrees with weft's. It is called after one run of each, before any timing.
  std::function<absl::Status()> check;
};

// One row of the table. Of several peers the fastest counts.
struct Case {
  std::string name;
  Work work;
  std::function<absl::Status()> weft;
  std::vector<Peer> peers;
};

// A row as measured. The times are medians, in microseconds.
struct Row {
  std::string name;
  double weft_us;
  std::string peer;
  double peer_us;
  double floor_us;
};

// What the command line asked for.
struct Options {
  int threads = 1;
  std::vector<Size> sizes;  // Empty for each suite's own.
  std::function<bool(const std::string&)> filter;
  double row_seconds = 0;
};

// One run of one suite.
class Session {
 public:
  explicit Session(Options options);

  // weft already uses this many. A suite gives its peers the same.
  int threads() const { return options_.threads; }

  // The sizes of --sizes, or else `defaults`.
  std::vector<Size> Sizes(std::vector<Size> defaults) const;

  // Whether --filter picks this case. Ask before preparing its data.
  bool Wants(const std::string& name) const { return options_.filter(name); }

  // Checks, times and prints a case, if it is wanted. An error or a disagreement is printed in
  // place of the times, and fails the run.
  void Measure(const Case& measured);

  const std::vector<Row>& rows() const { return rows_; }
  int failures() const { return failures_; }

  // Prints the geometric mean of the ratios, and the worst of them.
  void PrintSummary() const;

 private:
  absl::StatusOr<Row> Time(const Case& measured);

  Options options_;
  Floors floors_;
  std::vector<Row> rows_;
  int failures_ = 0;
};

// Define one at namespace scope to add a suite to the program.
class Suite {
 public:
  using Function = absl::Status (*)(Session&);

  Suite(const std::string& name, Function run) { Registry()[name] = run; }

  static const std::map<std::string, Function>& All() { return Registry(); }

 private:
  static std::map<std::string, Function>& Registry();
};

}  // namespace weft::bench
