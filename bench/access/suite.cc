// The access suite: what weft's views, loops and generic algorithms cost beside raw pointers.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

import weft.bench.access.fixture;
import weft.bench.access.loops;
import weft.iterate.copy;
import weft.iterate.executor;
import weft.iterate.reduce;
import weft.iterate.transform;
import weft.reference.compare;

namespace weft::bench {
namespace {

// Calls `rows(first, end)` over [0, height), on all threads where that pays, as the algorithms do.
template <class Rows>
void InBands(int64_t height, int64_t bytes, Rows rows) {
  if (bytes < 512 << 10) return rows(0, height);
  const int64_t bands = Concurrency();
  ParallelFor(bands, [&](int64_t band) {
    rows(SplitPoint(height, bands, band), SplitPoint(height, bands, band + 1));
  });
}

void CopyBytes(const void* from, void* to, int64_t size) {
  InBands(size, 2 * size, [=](int64_t first, int64_t end) {
    std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                end - first);
  });
}

template <class T>
absl::Status MeasureCopies(Session& session, Size size) {
  for (const bool padded : {false, true}) {
    const std::string name = CaseName<T>(padded ? "copy/padded" : "copy/dense", size);
    if (!session.Wants(name)) continue;
    WEFT_ASSIGN_OR_RETURN(const auto in, Patterned<T>({size.width, size.height}, kNchw, padded));
    WEFT_ASSIGN_OR_RETURN(auto out, Patterned<T>({size.width, size.height}, kNchw, padded));
    const Raw<const T> from = RawOf(in.view());
    const Raw<T> to = RawOf(out.view());
    const int64_t bytes = size.width * size.height * sizeof(T);
    const auto copy_rows = [=](int64_t first, int64_t end) {
      for (int64_t y = first; y < end; ++y) {
        std::memcpy(to.data + y * to.pitch, from.data + y * from.pitch, to.width * sizeof(T));
      }
    };
    MeasureAgainstRaw(
        session, name, 2 * bytes, out.bytes(), [&] { return Copy(in, out); },
        [&] {
          padded ? InBands(to.height, 2 * bytes, copy_rows) : CopyBytes(from.data, to.data, bytes);
        });
  }
  return absl::OkStatus();
}

// The peer is a memcpy of as many bytes, so weft's output is checked against its input instead.
template <class T>
absl::Status MeasureLayouts(Session& session, Size size, const FeatureShape& map) {
  for (const Layout to : {Layout::kNhwc, Layout::kNchw}) {
    const std::string name = CaseName<T>(
        absl::StrCat(to == kNhwc ? "copy/to_nhwc_c" : "copy/to_nchw_c", map.channels), size);
    if (!session.Wants(name)) continue;
    WEFT_ASSIGN_OR_RETURN(const auto in, Patterned<T>(map, to == kNhwc ? Layout::kNchw : kNhwc));
    WEFT_ASSIGN_OR_RETURN(auto out, Patterned<T>(map, to));
    const int64_t bytes = std::ssize(in.bytes());
    const auto check = [&] {
      WEFT_RETURN_IF_ERROR(Copy(in, out));
      return Compare(out, in).status();
    };
    session.Measure(
        {.name = name,
         .work = {.bytes = 2 * bytes},
         .weft = [&] { return Copy(in, out); },
         .peers = {{"memcpy", [&] { CopyBytes(in.data(), out.data(), bytes); }, check}}});
  }
  return absl::OkStatus();
}

template <class T>
absl::Status MeasureAlgorithms(Session& session, Size size) {
  const FeatureShape image{size.width, size.height};
  WEFT_ASSIGN_OR_RETURN(const auto a, Patterned<T>(image, kNchw));
  WEFT_ASSIGN_OR_RETURN(const auto b, Patterned<T>(image, kNchw));
  WEFT_ASSIGN_OR_RETURN(auto out, Patterned<T>(image, kNchw));
  const int64_t count = size.width * size.height;
  const int64_t bytes = count * sizeof(T);
  const T* const from = a.data();
  const T* const other = b.data();
  T* const to = out.data();
  const auto measure = [&](std::string_view what, int64_t moved, auto weft, auto raw) {
    MeasureAgainstRaw(session, CaseName<T>(what, size), moved, out.bytes(), weft,
                      [&] { InBands(count, moved, raw); });
  };
  measure(
      "fill", bytes, [&] { return Fill(out, 7); },
      [=](int64_t first, int64_t end) { std::fill(to + first, to + end, T{7}); });
  const auto add = [](T x, T y) { return static_cast<T>(x + y); };
  measure(
      "transform", 3 * bytes, [&] { return Transform(out, add, a, b); },
      [=](int64_t first, int64_t end) {
        std::transform(from + first, from + end, other + first, to + first, add);
      });

  // Each band of these two adds its part to the result.
  double result = 0;
  const auto measure_result = [&](std::string_view what, int64_t moved, auto weft, auto part) {
    MeasureAgainstRaw(
        session, CaseName<T>(what, size), moved, std::as_writable_bytes(std::span(&result, 1)),
        [&] {
          result = static_cast<double>(weft());
          return absl::OkStatus();
        },
        [&] {
          result = 0;
          InBands(count, moved, [&](int64_t first, int64_t end) {
            const auto mine = static_cast<double>(part(first, end));
            end - first == count ? result = mine : std::atomic_ref(result) += mine;
          });
        });
  };
  measure_result(
      "sum", bytes, [&] { return Reduce(a, Sum{}); },
      [=](int64_t first, int64_t end) {
        return std::accumulate(from + first, from + end, Sum::Identity<T>());
      });
  measure_result(
      "equal", 2 * bytes, [&] { return !Equal(a, b); },
      [=](int64_t first, int64_t end) {
        return !std::equal(from + first, from + end, other + first);
      });
  return absl::OkStatus();
}

// From an interleaved image to what a network takes, and a scale for each channel.
absl::Status MeasureChannels(Session& session, Size size) {
  const FeatureShape image{size.width, size.height, 3};
  const int64_t pixels = size.width * size.height;
  const std::string convert = CaseName<float>("copy/from_u8_nhwc_c3", size);
  const std::string scale = CaseName<float>("transform/per_channel_c3", size);
  if (!session.Wants(convert) && !session.Wants(scale)) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(const auto in, Patterned<uint8_t>(image, kNhwc));
  WEFT_ASSIGN_OR_RETURN(auto out, Patterned<float>(image, kNchw));
  const uint8_t* const from = in.data();
  float* const to = out.data();
  const auto measure = [&](const std::string& name, auto weft, auto value) {
    MeasureAgainstRaw(session, name, 15 * pixels, out.bytes(), weft, [&] {
      InBands(pixels, 15 * pixels, [=](int64_t first, int64_t end) {
        for (int64_t pixel = first; pixel < end; ++pixel) {
          for (int channel = 0; channel < 3; ++channel) value(pixel, channel);
        }
      });
    });
  };
  measure(
      convert, [&] { return Copy(in, out); },
      [=](int64_t pixel, int channel) {
        to[channel * pixels + pixel] = from[pixel * 3 + channel];
      });
  static constexpr float kScales[] = {0.25f, 0.5f, 0.75f};
  const View<float> interleaved(to, image.In(kNhwc), kNhwc);
  const auto multiply = [](uint8_t value, float factor) {
    return static_cast<float>(value) * factor;
  };
  measure(
      scale,
      [&] { return Transform(interleaved, multiply, in, View<const float>(kScales, {3}, kNhwc)); },
      [=](int64_t pixel, int channel) {
        to[pixel * 3 + channel] = multiply(from[pixel * 3 + channel], kScales[channel]);
      });
  return absl::OkStatus();
}

template <class T>
absl::Status MeasureType(Session& session, Size size) {
  WEFT_RETURN_IF_ERROR(MeasureCopies<T>(session, size));
  WEFT_RETURN_IF_ERROR(MeasureLayouts<T>(session, size, {size.width, size.height, 3}));
  // A feature map with a sixteenth of the pixels, as after a network's first layers.
  WEFT_RETURN_IF_ERROR(
      MeasureLayouts<T>(session, size, {(size.width + 3) / 4, (size.height + 3) / 4, 64}));
  return MeasureAlgorithms<T>(session, size);
}

absl::Status RunAccess(Session& session) {
  for (const Size size : session.Sizes({{32, 32}, {256, 256}, {1920, 1080}, {3840, 2160}})) {
    WEFT_RETURN_IF_ERROR(MeasureLoops(session, size));
    WEFT_RETURN_IF_ERROR(MeasureType<uint8_t>(session, size));
    WEFT_RETURN_IF_ERROR(MeasureType<float>(session, size));
    WEFT_RETURN_IF_ERROR(MeasureChannels(session, size));
  }
  return absl::OkStatus();
}

const Suite kSuite("access", RunAccess);

}  // namespace
}  // namespace weft::bench
