// The median of bytes in constant time, from a histogram of each column.
module;

#include <cstdint>

export module weft.ops.image.histogram_median;

export import weft.kernel.code;

export namespace weft::image_ops {

// Rows for a kernel whose arguments are a u8 image and the window's size.
kernel::HandWritten HistogramMedian(int size, int64_t channels);

}  // namespace weft::image_ops
