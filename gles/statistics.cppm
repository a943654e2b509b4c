// The statistics of weft.ops.image for GPU tensors. They wait for the GPU, and download only
// partial results. Argument-dependent lookup finds them, so `MinMax(image)` serves either kind of
// tensor.
module;

#include <vector>

export module weft.gles.statistics;

export import weft.gles.view;
export import weft.ops.image.statistics;

export namespace weft::gles {

absl::StatusOr<std::vector<Extremes>> MinMax(const AnyView& image);
absl::StatusOr<std::vector<Moments>> MeanDeviation(const AnyView& image);
absl::StatusOr<std::vector<ByteCounts>> Histogram(const AnyView& image);

}  // namespace weft::gles
