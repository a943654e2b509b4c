// The statistics of weft.ops.image for GPU tensors. They wait for the GPU, and download only
// partial results. Argument-dependent lookup finds them, so `MinMax(image)` serves either kind of
// tensor.
module;

#include <vector>

export module weft.gles.statistics;

export import weft.gles.view;
export import weft.ops.image.statistics;

export namespace weft::gles {

// Each channel's least and greatest value, leaving NaNs out. The image may not be empty.
absl::StatusOr<std::vector<Extremes>> MinMax(const AnyView& image);

// Each channel's mean and standard deviation, summed in f32 within tiles and in f64 across them.
absl::StatusOr<std::vector<Moments>> MeanDeviation(const AnyView& image);

// How often each value occurs in each channel of a u8 image.
absl::StatusOr<std::vector<ByteCounts>> Histogram(const AnyView& image);

}  // namespace weft::gles
