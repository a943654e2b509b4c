module;

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

module weft.kernel.made_up;

namespace weft::kernel {
namespace {

constexpr int64_t kGuardBytes = 128;

template <class T>
T MakeUpElement(bool extreme, Random& random) {
  if constexpr (std::integral<T>) {
    using Limits = std::numeric_limits<T>;
    constexpr T kExtremes[] = {Limits::min(),
                               Limits::max(),
                               Limits::min(),
                               Limits::max(),
                               Limits::max(),
                               static_cast<T>(-1),
                               0,
                               1};
    return extreme ? kExtremes[random.Below(8)] : static_cast<T>(random.Next());
  } else {
    constexpr float kExtremes[] = {0, -0.0f, 1, -1, 0.5f, 1e-4f, 60000, -60000};
    const float ordinary = static_cast<float>(random.Below(1 << 20)) / (1 << 12) - 128;
    return T(extreme ? kExtremes[random.Below(8)] : ordinary);
  }
}

}  // namespace

GuardedTensor MakeUpTensor(DataType type, const FeatureShape& size, const Padding& margin,
                           bool extreme, Random& random) {
  const int64_t element = SizeOf(type);
  const Layout layout =
      random.OneIn(4) ? static_cast<Layout>(random.Below(2)) : size.image_layout();
  const LayoutAxes axes = AxesOf(layout);
  FeatureShape parent = size;
  parent.width += margin.left + margin.right;
  parent.height += margin.top + margin.bottom;

  Geometry geometry = Geometry::Dense(parent.In(layout), element, layout);
  if (random.OneIn(8)) geometry.PackFrom(axes.x, geometry.strides[axes.x] + element);
  const int64_t row = geometry.strides[axes.y];
  const int64_t pitches[] = {row, row + element * (1 + random.Below(5)),
                             __builtin_align_up(row, 16)};
  geometry.PackFrom(axes.y, pitches[random.Below(3)]);
  if (random.OneIn(10)) geometry.strides[axes.x] *= -1;
  if (random.OneIn(6)) geometry.strides[axes.y] *= -1;
  geometry.shape = size.In(layout);
  geometry.margin = margin;

  const ByteRange span = geometry.Span(element);
  const int64_t before = kGuardBytes + (random.OneIn(3) ? element * random.Below(4) : 0);
  GuardedTensor tensor{{}, before - span.begin, type, geometry};
  tensor.memory.resize(__builtin_align_up(before + span.size() + kGuardBytes, 16));
  VisitType(type, [&]<class T>(std::type_identity<T>) {
    for (size_t at = 0; at < tensor.memory.size(); at += sizeof(T)) {
      const T value = MakeUpElement<T>(extreme, random);
      std::memcpy(&tensor.memory[at], &value, sizeof(T));
    }
  });
  return tensor;
}

}  // namespace weft::kernel
