// The last stage of a box blur of bytes. On the CPU it is a running sum, whose cost is that of two
// rows.
module;

#include <cstdint>

export module weft.ops.image.running_mean;

export import weft.kernel.image;

export namespace weft::image_ops {

// The most bytes whose sum, with half their count for rounding, fits in 16 bits.
inline constexpr int kMostIn16Bits = 256;

// The rounded mean over `height` rows, of which each element is the sum of `width` bytes.
Image<uint8_t> MeanDown(const Image<uint16_t>& sums, int width, int height);
Image<uint8_t> MeanDown(const Image<uint32_t>& sums, int width, int height);

}  // namespace weft::image_ops
