module;

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

export module weft.iterate.rows.operand;

export import weft.tensor.concepts;

export namespace weft::rows {

// The largest element that the generic algorithms take.
inline constexpr int64_t kMaxElementSize = 256;

// An accessor whose values can be moved about as bytes.
template <class A>
concept PlainAccessor = ReadableAccessor<A> && std::is_trivially_copyable_v<ValueOf<A>> &&
                        sizeof(ValueOf<A>) <= kMaxElementSize && alignof(ValueOf<A>) <= 64;

// Elements of an accessor in a line: `count` of them from `first`, `step` apart on `axis`.
struct Line {
  Coordinates first;
  int axis;
  int64_t step;
  int64_t count;
};

// An argument of a generic algorithm, without its type. It refers to the accessor it was made from.
struct Operand {
  inline bool in_memory() const { return transfer == nullptr; }

  Geometry geometry;  // The strides count only in memory.
  bool states_layout;
  int64_t element_size;

  // In memory, element (0, 0, ...). Otherwise the accessor, with a function that moves a line of it
  // to a buffer, or from one if it is an output, and the memory behind it if it tells.
  void* data;
  void (*transfer)(void* accessor, const Line& line, std::byte* buffer) = nullptr;
  std::optional<Footprint> (*footprint)(const void* accessor) = nullptr;
};

// An operand that refers to `accessor`, and writes to it if kOutput.
template <bool kOutput, class A>
inline Operand Describe(A& accessor) {
  using T = ValueOf<A>;
  constexpr bool kStatesLayout = requires { accessor.layout(); };
  if constexpr (StridedAccessor<A>) {
    return {{accessor.shape(), accessor.strides(), LayoutOf(accessor)},
            kStatesLayout,
            sizeof(T),
            const_cast<T*>(accessor.data())};
  } else {
    const auto transfer = [](void* erased, const Line& line, std::byte* buffer) {
      A& typed = *static_cast<A*>(erased);
      T* const values = reinterpret_cast<T*>(buffer);
      const auto move = [&](const Coordinates& at, int64_t index) {
        if constexpr (kOutput) {
          typed[at] = values[index];
        } else {
          values[index] = typed[at];
        }
      };
      Coordinates at = line.first;
      for (int64_t index = 0; index < line.count; ++index, at[line.axis] += line.step) {
        move(at, index);
      }
    };
    const auto footprint = []([[maybe_unused]] const void* erased) -> std::optional<Footprint> {
      if constexpr (requires(const A& typed) { typed.footprint(); }) {
        return static_cast<const A*>(erased)->footprint();
      } else {
        return std::nullopt;
      }
    };
    return {{accessor.shape(), {}, LayoutOf(accessor)},     kStatesLayout, sizeof(T),
            const_cast<std::remove_const_t<A>*>(&accessor), transfer,      footprint};
  }
}

// An accessor that is read.
template <PlainAccessor A>
inline Operand Input(const A& accessor) {
  return Describe<false>(accessor);
}

// An accessor that is written.
template <PlainAccessor A>
inline Operand Output(A& accessor) {
  return Describe<true>(accessor);
}

}  // namespace weft::rows
