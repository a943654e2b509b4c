module;

#include <cstdint>

export module weft.ops.image.running_sum;

export import weft.ops.image.operator_support;

export namespace weft::image_ops {

// Whether SumAcross beats building the window up from shorter ones.
inline bool SuitsRunningSum(const AnyImage& in, int width) {
  return !in.on_gpu() && width > 9 && in.size().channels <= kMaxPixelChannels;
}

// The sums, wrapped, of the `width` pixels from width / 2 left of each. They cost the same at any
// width, as differences of a row's running sum.
Image<uint16_t> SumAcross(const Image<uint8_t>& in, int32_t width);

}  // namespace weft::image_ops
