module;

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

export module weft.kernel.surface;

export import weft.kernel.graph;
export import weft.kernel.strides;
export import weft.tensor.any_view;
import weft.tensor.convert;

export namespace weft::kernel {

// A border's constant as an element of `type`, in the manner of ToBits. An undefined border has 0.
uint32_t BorderBits(const Border& border, DataType type) {
  if (border.mode != BorderMode::kConstant) return 0;
  return VisitType(type, [&]<class T>(std::type_identity<T>) -> uint32_t {
    if constexpr (KernelElement<T>) return ToBits(ConvertElement<T>(border.value));
    return 0;
  });
}

// The position within `domain` that stands in for `position`. False if the border is a constant
// there.
constexpr bool Resolve(BorderMode mode, const Interval& domain, int64_t& position) {
  const int64_t index = BorderIndex(mode, position - domain.first, domain.size());
  position = domain.first + index;
  return index != kNoElement;
}

// An image that is wholly in host memory.
struct Surface : ImageStrides {
  std::byte* origin = nullptr;

  static inline Surface Of(const AnyView& view) {
    return {ImageStrides::Of(view.geometry()), view.bytes()};
  }

  // The bytes that Over needs, or -1 if they cannot be counted.
  static int64_t BytesFor(const ImageNode& image) {
    if (image.domain[0].empty() || image.domain[1].empty()) return 0;
    const __int128 bytes = __int128{image.domain[0].size()} * image.domain[1].size() *
                           image.size.channels * image.size.batches * SizeOf(image.type);
    return bytes < INT64_MAX / 2 ? __builtin_align_up(static_cast<int64_t>(bytes), 64) : -1;
  }

  // The domain of `image`, densely in `memory`.
  static Surface Over(std::byte* memory, const ImageNode& image, bool planar) {
    const int64_t size = SizeOf(image.type);
    const int64_t x = planar ? size : size * image.size.channels;
    const int64_t y = x * image.domain[0].size();
    const int64_t plane = y * image.domain[1].size();
    return {{x, y, planar ? plane : size, planar ? plane * image.size.channels : plane},
            memory - image.domain[0].first * x - image.domain[1].first * y};
  }

  constexpr std::byte* At(int64_t column, int64_t row, int64_t at_channel, int64_t at_batch) const {
    return origin + (column * x + row * y + at_channel * channel + at_batch * batch);
  }
};

// The element of `image` at any column and row, as ToBits.
inline uint32_t ReadBordered(const Surface& surface, const ImageNode& image, const Border& border,
                             int64_t column, int64_t row, int64_t channel, int64_t batch) {
  if (!Resolve(border.mode, image.domain[0], column) ||
      !Resolve(border.mode, image.domain[1], row)) {
    return BorderBits(border, image.type);
  }
  const std::byte* const element = surface.At(column, row, channel, batch);
  switch (SizeOf(image.type)) {
    case 1:
      return *reinterpret_cast<const uint8_t*>(element);
    case 2:
      return *reinterpret_cast<const uint16_t*>(element);
    default:
      uint32_t bits = 0;
      std::memcpy(&bits, element, sizeof(bits));
      return bits;
  }
}

}  // namespace weft::kernel
