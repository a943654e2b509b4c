// Short cuts past a Walk, whose checks and planning take longer than the work on a small tensor.
// They apply where it is plain at a glance that the checks would pass, and return false otherwise.
module;

#include <cstddef>
#include <cstdint>
#include <cstring>

export module weft.iterate.rows.direct;

export import weft.iterate.rows.walk;

namespace weft::rows {

// A strided accessor of up to three axes, whose extents and strides are too small to overflow.
struct Small {
  std::byte* data;
  int64_t size;
  int64_t extent[3];
  int64_t stride[3];
  bool plain;

  inline int64_t count() const { return extent[0] * extent[1] * extent[2]; }

  // Whether `axis` carries on where the one before it ends.
  inline bool Continues(int axis) const {
    return extent[axis] == 1 || stride[axis] == size * extent[0] * (axis == 2 ? extent[1] : 1);
  }
  inline bool IsDense() const { return Continues(1) && Continues(2); }
  inline bool Matches(const Small& other) const {
    return extent[0] == other.extent[0] && extent[1] == other.extent[1] &&
           extent[2] == other.extent[2];
  }

  // As rows at one pitch: those of a plain image, or the merged pixels of an interleaved one.
  inline int64_t width() const { return extent[2] > 1 ? extent[0] * extent[1] : extent[0]; }
  inline int64_t height() const { return extent[2] > 1 ? extent[2] : extent[1]; }
  inline int64_t pitch() const { return extent[2] > 1 ? stride[2] : stride[1]; }
  inline bool InRows() const {
    return (extent[2] == 1 || Continues(1)) && pitch() >= width() * size && pitch() <= INT32_MAX &&
           pitch() % (size & -size) == 0;
  }
  inline int64_t Span(int64_t row, int64_t rows) const { return (rows - 1) * pitch() + row * size; }
};

constexpr uint64_t LastIndex(int64_t extent) { return static_cast<uint64_t>(extent) - 1; }

template <StridedAccessor A>
[[gnu::always_inline]] inline Small SmallOf(const A& accessor) {
  using T = ValueOf<A>;
  const auto& shape = accessor.shape();
  const auto& strides = accessor.strides();
  const bool plain = accessor.data() != nullptr &&
                     (RowContiguousAccessor<A> || strides[0] == int64_t{sizeof(T)}) &&
                     ((LastIndex(shape[0]) | LastIndex(shape[1]) | LastIndex(shape[2])) >> 18 |
                      LastIndex(shape[3]) | LastIndex(shape[4]) | LastIndex(shape[5])) == 0;
  return {reinterpret_cast<std::byte*>(const_cast<T*>(accessor.data())),
          sizeof(T),
          {shape[0], shape[1], shape[2]},
          {strides[0], strides[1], strides[2]},
          plain};
}

inline bool Apart(const std::byte* a, int64_t a_size, const std::byte* b, int64_t b_size) {
  const auto distance = reinterpret_cast<intptr_t>(b) - reinterpret_cast<intptr_t>(a);
  return distance >= a_size || distance <= -b_size;
}

struct CopyRows {
  [[gnu::always_inline]] inline void operator()(const Plane* planes, int64_t width,
                                                int64_t height) const {
    if (height > 1) return CopyPlane(planes[1], planes[0], width, height, planes[0].x_stride);
    std::memcpy(planes[0].origin, planes[1].origin, width * planes[0].x_stride);
  }
};

// Calls `loop` with each operand as `height` rows, unless it would write what it reads.
template <bool kWrites, class Loop, class... Rest>
[[gnu::always_inline]] inline bool RunRows(const Loop& loop, int64_t width, int64_t height,
                                           const Small& first, const Rest&... rest) {
  if (kWrites &&
      !(Apart(first.data, first.Span(width, height), rest.data, rest.Span(width, height)) && ...)) {
    return false;
  }
  const Plane planes[] = {{first.data, first.size, first.pitch()},
                          {rest.data, rest.size, rest.pitch()}...};
  loop(planes, width, height);
  return true;
}

template <bool kWrites, class Loop, class... Rest>
[[gnu::always_inline]] inline bool RunSmall(const Loop& loop, const Small& first,
                                            const Rest&... rest) {
  if (!(first.plain && ... && (rest.plain && rest.Matches(first)))) return false;
  if (first.count() >= 2 * kPieceBytes / (first.size + ... + rest.size)) return false;
  if ((first.IsDense() && ... && rest.IsDense())) [[likely]] {
    return RunRows<kWrites>(loop, first.count(), 1, first, rest...);
  }
  return first.width() >= kShortRow && (first.InRows() && ... && rest.InRows()) &&
         RunRows<kWrites>(loop, first.width(), first.height(), first, rest...);
}

}  // namespace weft::rows

export namespace weft::rows {

// Runs a Loop once over operands of one shape and layout. With kWrites the first is an output.
template <bool kWrites, class Loop, class First, class... Rest>
[[gnu::always_inline]] inline bool RunDirect(const Loop& loop, const First& first,
                                             const Rest&... rest) {
  if constexpr ((StridedAccessor<First> && ... && StridedAccessor<Rest>)) {
    return ((LayoutOf(first) == LayoutOf(rest)) && ...) &&
           RunSmall<kWrites>(loop, SmallOf(first), SmallOf(rest)...);
  } else {
    return false;
  }
}

// The same for a copy between two accessors of one type, which may differ in layout if both are
// dense.
template <class Source, class Destination>
[[gnu::always_inline]] inline bool CopyDirect(const Source& source,
                                              const Destination& destination) {
  if constexpr (StridedAccessor<Source> && StridedAccessor<Destination>) {
    constexpr int64_t kSize = sizeof(ValueOf<Source>);
    const Small from = SmallOf(source);
    const Small to = SmallOf(destination);
    const Layout layout = LayoutOf(destination, LayoutOf(source));
    if (LayoutOf(source, layout) == layout) return RunSmall<true>(CopyRows(), to, from);
    const bool interleaves = layout == Layout::kNhwc;
    const Small planar = interleaves ? from : to;
    const Small packed = interleaves ? to : from;
    if (!from.plain || !to.plain || planar.extent[0] != packed.extent[1] ||
        planar.extent[1] != packed.extent[2] || planar.extent[2] != packed.extent[0] ||
        to.count() >= kPieceBytes / kSize || !from.IsDense() || !to.IsDense() ||
        !Apart(from.data, to.count() * kSize, to.data, to.count() * kSize)) {
      return false;
    }
    const int64_t pixels = planar.extent[0] * planar.extent[1];
    const int64_t width = interleaves ? packed.extent[0] : pixels;
    const int64_t height = interleaves ? pixels : packed.extent[0];
    CopyPlane({from.data, height * kSize, kSize}, {to.data, kSize, width * kSize}, width, height,
              kSize);
    return true;
  } else {
    return false;
  }
}

}  // namespace weft::rows
