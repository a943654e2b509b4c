// Copying parts of rows, and extending them by a border.
module;

#include <cstddef>
#include <cstdint>

export module weft.kernel.cpu.row_copy;

export import weft.kernel.surface;

export namespace weft::kernel {

// The elements of one pixel in a row.
struct PixelFormat {
  int64_t element_size;
  int64_t channels;

  constexpr int64_t bytes() const { return element_size * channels; }
};

// The domain of rows or columns that need no border, as whatever holds them has all that are asked
// for.
inline constexpr Interval kBoundless{-(int64_t{1} << 40), int64_t{1} << 40};

// How the columns outside `domain` are filled.
struct Extension {
  Interval domain = kBoundless;
  BorderMode mode = BorderMode::kUndefined;
  uint32_t constant = 0;

  friend bool operator==(const Extension&, const Extension&) = default;
};

// Several rows with the same strides, in bytes. Each pointer is to the pixel in column `origin`.
struct Rows {
  std::byte* const* pointers;
  int64_t origin;
  int64_t x;
  int64_t channel;

  constexpr int64_t OffsetOf(int64_t column) const { return (column - origin) * x; }
};

// Copies `columns` of so many rows, whatever the strides on each side.
void CopyColumns(const Rows& from, const Rows& to, int64_t rows, const Interval& columns,
                 const PixelFormat& format);

// Sets `count` elements to the low bytes of `bits`.
void FillElements(std::byte* to, int64_t count, int64_t element_size, uint32_t bits);

// Writes those of `columns` that lie outside the domain, from the pixels of `from` within it or
// from the constant. The elements of `to` follow one another.
void ExtendColumns(const Rows& from, const Rows& to, int64_t rows, const Interval& columns,
                   const Extension& sides, const PixelFormat& format);

}  // namespace weft::kernel
