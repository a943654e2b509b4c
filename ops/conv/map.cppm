// One image of a batch as the CPU operators address it, whatever its layout.
module;

#include <algorithm>
#include <cstddef>
#include <cstdint>

export module weft.ops.conv.map;

export import weft.tensor.any_view;

export namespace weft::conv {

// For a positive divisor and a dividend of either sign.
constexpr int64_t FloorDivide(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t CeilDivide(int64_t a, int64_t b) { return FloorDivide(a + b - 1, b); }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) {
  return CeilDivide(a, multiple) * multiple;
}

// The size of the pieces when `total` is cut evenly into pieces of about `most`.
constexpr int64_t EvenPiece(int64_t total, int64_t most, int64_t multiple = 1) {
  const int64_t pieces = CeilDivide(total, std::max(most, multiple));
  return std::min(RoundUp(CeilDivide(total, pieces), multiple), total);
}

// A rectangle of pixels at any strides, which are in bytes. It does not own them.
struct Map {
  // Image `batch` of a view, together with `margin` of its parent's pixels.
  static inline Map Of(const AnyView& view, int64_t batch, const Padding& margin = {}) {
    const Strides& strides = view.geometry().strides;
    const LayoutAxes axes = AxesOf(view.layout());
    const FeatureShape size = view.geometry().feature_shape();
    const int64_t element_size = SizeOf(view.type());
    const Map map{view.bytes() + batch * strides[axes.batch],
                  size.width,
                  size.height,
                  size.channels,
                  element_size,
                  size.channels > 1 ? strides[axes.channel] : element_size,
                  strides[axes.x],
                  strides[axes.y]};
    return map.Crop(-margin.left, -margin.top, margin.left + size.width + margin.right,
                    margin.top + size.height + margin.bottom);
  }

  // Interleaved pixels `pitch` bytes apart, with no gap between rows.
  static constexpr Map Packed(std::byte* data, int64_t width, int64_t height, int64_t channels,
                              int64_t element_size, int64_t pitch) {
    return {data, width, height, channels, element_size, element_size, pitch, pitch * width};
  }

  // A dense map of this one's size in other memory: interleaved, or as a plane for each channel.
  constexpr Map PackedAt(std::byte* memory) const {
    return Packed(memory, width, height, channels, element_size, pixel_bytes());
  }
  constexpr Map PlanarAt(std::byte* memory) const {
    Map map = Packed(memory, width, height, channels, element_size, element_size);
    if (channels > 1) map.channel_stride = height * map.row_stride;
    return map;
  }

  constexpr std::byte* At(int64_t x, int64_t y) const {
    return data + x * pixel_stride + y * row_stride;
  }
  constexpr int64_t pixel_bytes() const { return channels * element_size; }
  constexpr bool interleaved() const { return channel_stride == element_size; }
  constexpr bool has_dense_rows() const { return interleaved() && pixel_stride == pixel_bytes(); }
  // Whether all pixels are evenly spaced, so that the map can be taken as one row.
  constexpr bool is_line() const { return height <= 1 || row_stride == width * pixel_stride; }

  constexpr Map Crop(int64_t x, int64_t y, int64_t columns, int64_t rows) const {
    return {At(x, y),     columns,        rows,         channels,
            element_size, channel_stride, pixel_stride, row_stride};
  }
  constexpr Map Line() const { return Crop(0, 0, width * height, 1); }
  constexpr Map Row(int64_t y) const { return Crop(0, y, width, 1); }
  constexpr Map Channels(int64_t first, int64_t count) const {
    Map map = *this;
    map.data += first * channel_stride;
    map.channels = count;
    if (count == 1) map.channel_stride = element_size;
    return map;
  }
  constexpr Map Mirrored() const {
    Map map = Crop(width - 1, 0, width, height);
    map.pixel_stride = -pixel_stride;
    return map;
  }
  constexpr Map Transposed() const {
    return {data, height, width, channels, element_size, channel_stride, row_stride, pixel_stride};
  }
  // Rows `first`, `first + step` and so on.
  constexpr Map EveryNthRow(int64_t first, int64_t step) const {
    Map map = Crop(0, first, width, std::max<int64_t>(CeilDivide(height - first, step), 0));
    if (map.height > 1) map.row_stride *= step;
    return map;
  }

  std::byte* data = nullptr;
  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 0;
  int64_t element_size = 0;
  int64_t channel_stride = 0;
  int64_t pixel_stride = 0;
  int64_t row_stride = 0;
};

// Calls `visit` with matching rows of maps of one size, or just once if each can be one row. If the
// rows are very short it takes the columns.
inline void ForEachLine(auto visit, const Map& first, const auto&... others) {
  if ((first.is_line() && ... && others.is_line())) return visit(first.Line(), others.Line()...);
  const bool by_columns = first.width < 4 && first.height > first.width;
  for (int64_t index = 0; index < (by_columns ? first.width : first.height); ++index) {
    const auto line = [=](const Map& map) {
      return (by_columns ? map.Transposed() : map).Row(index);
    };
    visit(line(first), line(others)...);
  }
}

// Copies between maps of one size, which do not overlap.
void CopyMap(const Map& source, const Map& destination);

// Copies with each channel repeated, to fill a destination that has dense rows and several times
// the source's channels.
void RepeatChannels(const Map& source, const Map& destination);

// The inputs of a block of outputs: rows of interleaved pixels, in place or in a ring.
struct Neighbourhood {
  // Row y, counted from the first that the first output reads, or null if that is padding.
  inline const std::byte* Row(int64_t y) const {
    y += top;
    if (y < 0 || y >= height) return nullptr;
    return rows.At(0, y < rows.height ? y : y % rows.height);
  }

  Map rows;        // Row y of the image is row `y % rows.height` here.
  int64_t height;  // Of the image.
  int64_t top;     // Where the first output's first tap is; negative in the padding.
  int64_t left;
};

// How a kernel moves once the rows have been dealt out so that none is dilated.
struct Course {
  int64_t columns = 1;  // Of the kernel.
  int64_t rows = 1;
  int64_t stride_x = 1;
  int64_t stride_y = 1;
  int64_t dilation_x = 1;

  // How many inputs this many outputs read.
  constexpr int64_t ReachX(int64_t outputs) const {
    return (outputs - 1) * stride_x + (columns - 1) * dilation_x + 1;
  }
  constexpr int64_t ReachY(int64_t outputs) const { return (outputs - 1) * stride_y + rows; }
};

// Deals out aligned pieces of a block of scratch memory. Over no memory it only counts them.
class Arena {
 public:
  constexpr explicit Arena(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T = std::byte>
  inline T* Take(int64_t count) {
    const int64_t start = used_;
    used_ += RoundUp(count * int64_t{sizeof(T)}, 64);
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + start) : nullptr;
  }

  constexpr int64_t used() const { return used_; }

 private:
  std::byte* memory_;
  int64_t used_ = 0;
};

}  // namespace weft::conv
