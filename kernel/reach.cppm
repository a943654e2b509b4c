// How far a kernel reads, worked out from its trace before it runs.
module;

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

export module weft.kernel.reach;

export import weft.kernel.trace;

export namespace weft::kernel {

// The integers from `first` to `last`, both included.
struct Interval {
  int64_t first = 0;
  int64_t last = 0;

  static constexpr Interval Empty() { return {0, -1}; }
  static constexpr Interval Below(int64_t end) { return {0, end - 1}; }

  constexpr int64_t size() const { return last - first + 1; }
  constexpr bool empty() const { return last < first; }
  constexpr bool Contains(const Interval& other) const {
    return first <= other.first && other.last <= last;
  }

  // Every sum of one number from each.
  friend constexpr Interval operator+(const Interval& a, const Interval& b) {
    return {a.first + b.first, a.last + b.last};
  }
  friend constexpr bool operator==(const Interval&, const Interval&) = default;
};

// The least interval that holds both.
constexpr Interval Hull(const Interval& a, const Interval& b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return {std::min(a.first, b.first), std::max(a.last, b.last)};
}

// The numbers that are in both. It may be empty.
constexpr Interval Overlap(const Interval& a, const Interval& b) {
  return {std::max(a.first, b.first), std::min(a.last, b.last)};
}

// `a` with each end moved to the nearest number in `bounds`.
constexpr Interval Clamped(const Interval& a, const Interval& bounds) {
  return {std::clamp(a.first, bounds.first, bounds.last),
          std::clamp(a.last, bounds.first, bounds.last)};
}

// An interval along x, and one along y.
using Box = std::array<Interval, 2>;

// The values that an integer type can hold.
Interval RangeOf(DataType type);

// The values that an integer operation can give, for operands within `a` and `b`. For kSelect they
// are its two alternatives. The result is before wrapping, so it may exceed RangeOf(type).
Interval RangeOf(Op op, DataType type, const Interval& a, const Interval& b);

// A trace, and what is known of it before any argument is.
class Analysis {
 public:
  explicit Analysis(Trace trace);

  struct Reach {
    Box taps;                // The offsets at which an image is read; always includes (0, 0).
    int64_t least_size = 1;  // The size that a table needs for its constant indices.
  };

  inline const Trace& trace() const { return trace_; }

  // Fills in `reaches`, which has an entry for each argument, given each parameter's bits and each
  // table's size. Returns about how many operations one unit takes.
  int64_t Measure(std::span<const uint32_t> uniforms, std::span<Reach> reaches) const;

  // The most loop iterations that one unit takes, over all loops.
  int64_t Iterations(std::span<const uint32_t> uniforms) const;

 private:
  // The range of each of `steering_`, by node, written to `ranges`.
  const std::vector<Interval>& Ranges(std::span<const uint32_t> uniforms,
                                      std::vector<Interval>& ranges) const;
  int64_t Trips(int32_t loop, const std::vector<Interval>& ranges) const;

  Trace trace_;
  std::vector<Reach> constant_reaches_;
  std::vector<NodeId> moving_taps_;   // Taps whose offsets are not constants.
  std::vector<NodeId> steering_;      // What those offsets and the loops' counts are computed from.
  std::vector<int32_t> outer_loops_;  // For each loop, the one around it, or -1.
  std::vector<int64_t> loop_sizes_;   // The nodes directly within each loop.
};

}  // namespace weft::kernel
