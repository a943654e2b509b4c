// Summaries of an image. Each gives a result for every channel, over all batches. There are
// overloads for GPU tensors in weft.gles.statistics.
module;

#include <array>
#include <cstdint>
#include <vector>

export module weft.ops.image.statistics;

export import weft.ops.image.operator_support;

export namespace weft {

struct Extremes {
  double minimum;
  double maximum;
};

// The deviation is the population's: its divisor is the number of pixels.
struct Moments {
  double mean;
  double deviation;
};

using ByteCounts = std::array<int64_t, 256>;

// For u8, u16, s16 and f32. An empty image is an error. MinMax leaves NaNs out.
absl::StatusOr<std::vector<Extremes>> MinMax(const AnyView& image);
absl::StatusOr<std::vector<Moments>> MeanDeviation(const AnyView& image);

// How often each value occurs in a u8 image.
absl::StatusOr<std::vector<ByteCounts>> Histogram(const AnyView& image);

}  // namespace weft

// A kernel reduces each strip of rows to a single row, wherever the image is, and the host does the
// rest.
export namespace weft::image_ops {

using StripKernel = absl::FunctionRef<std::array<AnyImage, 2>(const AnyImage&)>;

// Runs the kernel on the image, and leaves its two results in these dense host views.
using StripRunner = absl::FunctionRef<absl::Status(StripKernel, const AnyView&, const AnyView&)>;

absl::StatusOr<std::vector<Extremes>> MinMaxBy(DataType type, const Geometry& image,
                                               StripRunner run);
absl::StatusOr<std::vector<Moments>> MeanDeviationBy(const Geometry& image, StripRunner run);

}  // namespace weft::image_ops
