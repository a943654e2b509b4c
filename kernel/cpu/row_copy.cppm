// Copying parts of rows, and extending them by a border.
module;

#include <cstddef>
#include <cstdint>

export module weft.kernel.cpu.row_copy;

export import weft.kernel.surface;

export namespace weft::kernel {

struct PixelFormat {
  int64_t element_size;
  int64_t channels;

  constexpr int64_t bytes() const { return element_size * channels; }
};

// Several rows with the same strides, in bytes. Each pointer is to the pixel in column `origin`.
struct Rows {
  std::byte* const* pointers;
  int64_t origin;
  int64_t x;
  int64_t channel;

  constexpr int64_t OffsetOf(int64_t column) const { return (column - origin) * x; }
};

void CopyColumns(const Rows& from, const Rows& to, int64_t rows, const Interval& columns,
                 const PixelFormat& format);

// Sets `count` elements to the low bytes of `bits`.
void FillElements(std::byte* to, int64_t count, int64_t element_size, uint32_t bits);

// Writes those of `columns` that lie outside `domain`, from the pixels of `from` within it or from
// `constant`. The elements of `to` follow one another.
void ExtendColumns(const Rows& from, const Rows& to, int64_t rows, const Interval& columns,
                   const Interval& domain, BorderMode mode, uint32_t constant,
                   const PixelFormat& format);

}  // namespace weft::kernel
