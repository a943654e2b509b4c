// Tall windows at a fixed cost for each pixel, by van Herk's method. The image is cut into blocks
// as tall as the window, so that a window is the end of one block and the start of the next. Each
// of those is one step from its neighbour's.
module;

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernel/inline.h"

export module weft.ops.image.block_scan;

export import weft.kernel;
import weft.kernel.simd_site;

namespace weft::image_ops {

// A result is combined in an order that depends only on its y, so NaNs fare alike on any thread.
// The state is the y that it is ready for, and a row for each place in a block.
template <class T, class Combine>
struct BlockScanRows {
  template <class Form>
  WEFT_INLINE static void Rows(const kernel::RowJob& job, const kernel::RowTargets<1>& targets) {
    using Site = kernel::SimdSite<Form>;
    const kernel::TapSource& in = job.arguments[0].taps;
    const auto height = static_cast<int32_t>(job.arguments[1].uniform.bits_or_size);
    const int64_t count = job.end;
    const auto combine = [&](const std::byte* a, const std::byte* b, std::byte* out) {
      kernel::ForEachVector<Form::kCount>(0, count, [&](int64_t at) {
        const auto both = Combine{}(Site::template Load<T>(a + at * sizeof(T)),
                                    Site::template Load<T>(b + at * sizeof(T)));
        __builtin_memcpy(out + at * sizeof(T), &both, sizeof(both));
      });
    };
    auto& ready_for = *reinterpret_cast<int32_t*>(job.state);
    const int64_t pitch = __builtin_align_up(count * sizeof(T), 64) | 64;
    const auto place = [&](int32_t index) { return job.state + 64 + index * pitch; };

    for (int64_t row = 0; row < job.bottom; ++row) {
      const std::byte* const* const window = in.rows + row * in.row_step - height / 2;
      const int32_t y = job.ys[row];
      // How many of the window's rows are in the next block.
      const int32_t over = (y % height + height) % height;
      // This block from `index` on, and the first `rows` of the next. A place holds one, and then
      // the other.
      const auto tail = [&](int32_t index) {
        return index == height - 1 ? window[index - over] : place(index);
      };
      const auto head = [&](int32_t rows) {
        return rows == 1 ? window[height - over] : place(rows - 1);
      };
      const bool afresh = over == 0 || (row == 0 && !job.resumes) || y != ready_for;
      for (int32_t index = height - 2; afresh && index >= over && index > 0; --index) {
        combine(window[index - over], tail(index + 1), place(index));
      }
      for (int32_t rows = afresh || over < 2 ? 2 : over; rows <= over; ++rows) {
        combine(head(rows - 1), window[height - over + rows - 1], place(rows - 1));
      }
      combine(over == 0 ? window[0] : tail(over), over == 0 ? tail(1) : head(over),
              targets(0, row));
      ready_for = y + 1;
    }
  }
};

template <class Combine>
inline constexpr auto kCombineDown =
    Kernel<Position{}, Taps{.radius_x = 0}>([](auto, auto in, auto height) {
      return Fold(height - 1, in(0, -(height / 2)), [&](auto i, auto so_far) {
        return Combine{}(so_far, in(0, i + 1 - height / 2));
      });
    });

}  // namespace weft::image_ops

export namespace weft::image_ops {

// Whether BlockScanDown beats building a window up from shorter ones.
inline bool SuitsBlockScan(const AnyImage& in, int height) { return !in.on_gpu() && height > 16; }

// Combines the `height` rows from height / 2 above each pixel. Combine is an empty, associative
// function of two values.
template <class Combine, class T>
Image<T> BlockScanDown(const Image<T>& in, int32_t height) {
  static constexpr kernel::SimdForms kForms =
      kernel::CompileRows<BlockScanRows<T, Combine>, sizeof(T), 2>(std::index_sequence<0>{});
  const kernel::HandWritten rows{.simd = &kForms,
                                 .state_bytes = 64 + int64_t{128} * height,
                                 .state_bytes_per_unit = height * int64_t{sizeof(T)}};
  return kCombineDown<Combine>.WithCpuRows(rows)(in, height);
}

}  // namespace weft::image_ops
