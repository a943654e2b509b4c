// The least time that this machine needs for some work, measured on the threads that weft uses.
module;

#include <cstdint>
#include <map>

export module weft.bench.floors;

export import weft.tensor.status;

export namespace weft::bench {

// What one call cannot avoid doing. A multiply-add counts as two operations.
struct Work {
  int64_t bytes = 0;  // Read plus written, each byte once.
  int64_t f32_operations = 0;
  int64_t int8_operations = 0;
};

// Measures each rate on first need.
class Floors {
 public:
  // The larger of two times: that of a copy which moves as many bytes, and so lives in the same
  // level of the cache, and that of the arithmetic at its peak rate.
  absl::StatusOr<double> Seconds(const Work& work);

 private:
  std::map<int64_t, double> copy_seconds_;
  double f32_per_second_ = 0;
  double int8_per_second_ = 0;
};

}  // namespace weft::bench
