// Between an image of up to four interleaved channels and one image for each. For more, Copy does
// the same on Slice views.
module;

#include <array>
#include <tuple>

export module weft.ops.image.channels;

export import weft.kernel;

export namespace weft {

// Run(kSplit<3>, rgb, Outputs(r, g, b))
template <int kChannels>
inline constexpr auto kSplit = Kernel<Point{kChannels}>([](auto pixel) {
  return std::apply([](const auto&... channel) { return std::tuple{channel...}; }, pixel);
});

// Run(kMerge, Inputs(r, g, b), rgb)
inline constexpr auto kMerge = Elementwise([](auto... channel) { return std::array{channel...}; });

}  // namespace weft
