module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.bench.access.loops;

import weft.bench.access.fixture;
import weft.border.interior;
import weft.iterate.loop;
import weft.iterate.window_iterator;
import weft.tensor.any_accessor;
import weft.tensor.feature;

namespace weft::bench {
namespace {

// Each loop is a function of its own, which knows nothing of its arguments, as a user's kernel is.
template <class T>
struct Loops {
  using In = View<const T>;
  using Out = View<T>;

  static T Step(T value) { return static_cast<T>(value + 3); }

  [[gnu::noinline]] static void Pointers(Raw<const T> in, Raw<T> out) {
    for (int64_t y = 0; y < in.height; ++y) {
      for (int64_t x = 0; x < in.width; ++x) {
        out.data[y * out.pitch + x] = Step(in.data[y * in.pitch + x]);
      }
    }
  }

  template <class A, class B>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): views are passed by value, as users do.
  [[gnu::noinline]] static absl::Status Indices(A in, B out) {
    const int64_t width = in.shape()[0];
    const int64_t height = in.shape()[1];
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) out(x, y) = Step(in(x, y));
    }
    return absl::OkStatus();
  }

  [[gnu::noinline]] static absl::Status RowSpans(In in, Out out) {
    for (int64_t y = 0; y < in.shape()[1]; ++y) {
      std::ranges::transform(in.Row(y), out.Row(y).begin(), Step);
    }
    return absl::OkStatus();
  }

  [[gnu::noinline]] static absl::Status WindowLoop(In in, Out out) {
    ForEach(Window::Of(in.shape()), [=](const Coordinates& at) { out[at] = Step(in[at]); });
    return absl::OkStatus();
  }

  [[gnu::noinline]] static absl::Status ElementLoop(In in, Out out) {
    return ForEachElement(Window::Of(in.shape()), [](T from, T& to) { to = Step(from); }, in, out);
  }

  [[gnu::noinline]] static absl::Status SliceRange(In in, Out out) {
    for (const Window row : Window::Of(in.shape()).Slices(1)) {
      ForEach(row, [=](const Coordinates& at) { out[at] = Step(in[at]); });
    }
    return absl::OkStatus();
  }

  [[gnu::noinline]] static absl::Status PointRange(In in, Out out) {
    for (const Coordinates at : Window::Of(in.shape())) out[at] = Step(in[at]);
    return absl::OkStatus();
  }

  [[gnu::noinline]] static absl::Status Iterator(In in, Out out) {
    const Shape& shape = in.shape();
    WEFT_ASSIGN_OR_RETURN(
        const WindowIterator iterator,
        WindowIterator::Create(Window::Of(shape), {}, {shape[0] - 1, shape[1] - 1}));
    iterator.Iterate3D([](int64_t, int64_t) {},
                       [=](const Coordinates& at) { out[at] = Step(in[at]); });
    return absl::OkStatus();
  }

  [[gnu::noinline]] static void PointerStencil(Raw<const T> in, Raw<T> out) {
    const auto clamped = [=](int64_t x, int64_t y) {
      return in.data[std::clamp<int64_t>(y, 0, in.height - 1) * in.pitch +
                     std::clamp<int64_t>(x, 0, in.width - 1)];
    };
    const auto direct = [=](int64_t x, int64_t y) { return in.data[y * in.pitch + x]; };
    for (const int64_t y : {int64_t{0}, in.height - 1}) {
      for (int64_t x = 0; x < in.width; ++x) out.data[y * out.pitch + x] = Box(clamped, x, y);
    }
    for (int64_t y = 1; y < in.height - 1; ++y) {
      T* const row = out.data + y * out.pitch;
      row[0] = Box(clamped, 0, y);
      for (int64_t x = 1; x < in.width - 1; ++x) row[x] = Box(direct, x, y);
      row[in.width - 1] = Box(clamped, in.width - 1, y);
    }
  }

  [[gnu::noinline]] static absl::Status Stencil(In in, Out out) {
    ForEachWithBorder(
        Window::Of(in.shape()), in, Padding::All(1), Border::Replicate(),
        [=](const auto& image, const Coordinates& at) { out[at] = Box(image, at[0], at[1]); });
    return absl::OkStatus();
  }

  [[gnu::always_inline]] static T Box(const auto& in, int64_t x, int64_t y) {
    return static_cast<T>(in(x - 1, y - 1) + in(x, y - 1) + in(x + 1, y - 1) +  //
                          in(x - 1, y) + in(x, y) + in(x + 1, y) +              //
                          in(x - 1, y + 1) + in(x, y + 1) + in(x + 1, y + 1));
  }

  // The loops run in the order of the layout.
  template <bool kPlanar>
  [[gnu::always_inline]] static void ForEachFeature(FeatureShape size, auto visit) {
    for (int64_t plane = 0; plane < (kPlanar ? size.channels : 1); ++plane) {
      for (int64_t row = 0; row < size.height; ++row) {
        for (int64_t column = 0; column < size.width; ++column) {
          for (int64_t lane = 0; lane < (kPlanar ? 1 : size.channels); ++lane) {
            visit(plane + lane, row, column);
          }
        }
      }
    }
  }

  template <bool kPlanar>
  [[gnu::noinline]] static void PointerFeatures(const T* in, T* out, FeatureShape size) {
    ForEachFeature<kPlanar>(size, [=](int64_t channel, int64_t row, int64_t column) {
      const int64_t index = kPlanar ? (channel * size.height + row) * size.width + column
                                    : (row * size.width + column) * size.channels + channel;
      out[index] = Step(in[index]);
    });
  }

  template <bool kPlanar, class L>
  [[gnu::noinline]] static absl::Status Features(const T* in, T* out, FeatureShape size, L layout) {
    const FeatureReader reader(in, size, layout);
    FeatureWriter writer(out, size, layout);
    ForEachFeature<kPlanar>(size, [&](int64_t channel, int64_t row, int64_t column) {
      writer.at(channel, row, column) = Step(reader.at(channel, row, column));
    });
    return absl::OkStatus();
  }
};

template <class T>
absl::Status MeasureImageLoops(Session& session, Size size) {
  using L = Loops<T>;
  WEFT_ASSIGN_OR_RETURN(const auto input, Patterned<T>({size.width, size.height}, kNchw, true));
  WEFT_ASSIGN_OR_RETURN(auto output, Patterned<T>({size.width, size.height}, kNchw, true));
  const View<const T> in = input;
  const View<T> out = output;
  const auto measure = [&](std::string_view what, auto weft, auto raw) {
    MeasureAgainstRaw(
        session, CaseName<T>(what, size), 2 * size.width * size.height * sizeof(T), output.bytes(),
        [&] { return weft(in, out); }, [&] { raw(RawOf(in), RawOf(out)); });
  };
  measure("loop/view", L::template Indices<View<const T>, View<T>>, L::Pointers);
  measure("loop/row_spans", L::RowSpans, L::Pointers);
  measure("loop/window", L::WindowLoop, L::Pointers);
  measure("loop/elements", L::ElementLoop, L::Pointers);
  measure("loop/slices", L::SliceRange, L::Pointers);
  measure("loop/window_iterator", L::Iterator, L::Pointers);
  measure("loop/point_range", L::PointRange, L::Pointers);
  measure("stencil3x3", L::Stencil, L::PointerStencil);
  measure("virtual", L::template Indices<AnyAccessor<const T>, AnyAccessor<T>>, L::Pointers);
  return absl::OkStatus();
}

// Feature maps with as many values as the image has pixels, or a few more.
template <class T>
absl::Status MeasureFeatureLoops(Session& session, Size size) {
  using L = Loops<T>;
  const FeatureShape map{(size.width + 1) / 2, (size.height + 15) / 16, 32};
  WEFT_ASSIGN_OR_RETURN(const auto in, Patterned<T>(map, kNchw));
  WEFT_ASSIGN_OR_RETURN(auto out, Patterned<T>(map, kNchw));
  const auto measure = [&]<bool kPlanar>(std::string_view what, auto layout) {
    MeasureAgainstRaw(
        session, CaseName<T>(what, size), 2 * std::ssize(in.bytes()), out.bytes(),
        [&] { return L::template Features<kPlanar>(in.data(), out.data(), map, layout); },
        [&] { L::template PointerFeatures<kPlanar>(in.data(), out.data(), map); });
  };
  measure.template operator()<true>("loop/features_nchw", kNchw);
  measure.template operator()<false>("loop/features_nhwc", kNhwc);
  // The layout as a run-time value, which the compiler cannot see through the tensor.
  measure.template operator()<true>("loop/features_run_time", in.layout());
  return absl::OkStatus();
}

}  // namespace

absl::Status MeasureLoops(Session& session, Size size) {
  WEFT_RETURN_IF_ERROR(MeasureImageLoops<uint8_t>(session, size));
  WEFT_RETURN_IF_ERROR(MeasureImageLoops<float>(session, size));
  WEFT_RETURN_IF_ERROR(MeasureFeatureLoops<uint8_t>(session, size));
  return MeasureFeatureLoops<float>(session, size);
}

}  // namespace weft::bench
