// Summaries of an image. Each gives a result for every channel, over all batches. There are
// overloads for GPU tensors in weft.gles.statistics.
module;

#include <array>
#include <cstdint>
#include <vector>

export module weft.ops.image.statistics;

export import weft.ops.image.operator_support;

export namespace weft {

// The least and the greatest value of a channel.
struct Extremes {
  double minimum;
  double maximum;
};

// The deviation is the population's: its divisor is the number of pixels.
struct Moments {
  double mean;
  double deviation;
};

// A count for each value of a byte.
using ByteCounts = std::array<int64_t, 256>;

// For u8, u16, s16 and f32. An empty image is an error. MinMax leaves NaNs out.
absl::StatusOr<std::vector<Extremes>> MinMax(const AnyView& image);
absl::StatusOr<std::vector<Moments>> MeanDeviation(const AnyView& image);

// How often each value occurs in a u8 image.
absl::StatusOr<std::vector<ByteCounts>> Histogram(const AnyView& image);

}  // namespace weft

export namespace weft::image_ops {

// Refuses an image for which MinMax and MeanDeviation have no answer.
absl::Status CheckHasStatistics(DataType type, const Shape& shape);

}  // namespace weft::image_ops
