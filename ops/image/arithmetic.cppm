// Operators on each element alone. Two inputs have the same type and size.
module;

#include <cstddef>
#include <cstdint>
#include <span>

export module weft.ops.image.arithmetic;

export import weft.kernel;
export import weft.ops.image.operator_support;

export namespace weft {

// a + b. Integers saturate.
struct Add {
  static AnyImage Apply(const AnyImage& a, const AnyImage& b);
  template <ImageLike I>
  I operator()(const I& a, const I& b) const {
    return image_ops::Like<I>(Apply(a, b));
  }
};

// a - b. Integers saturate.
struct Subtract {
  static AnyImage Apply(const AnyImage& a, const AnyImage& b);
  template <ImageLike I>
  I operator()(const I& a, const I& b) const {
    return image_ops::Like<I>(Apply(a, b));
  }
};

// a * b * scale, computed in floats. Integers round ties to even.
struct Multiply {
  float scale = 1;

  AnyImage Apply(const AnyImage& a, const AnyImage& b) const;
  template <ImageLike I>
  I operator()(const I& a, const I& b) const {
    return image_ops::Like<I>(Apply(a, b));
  }
};

// |a - b| in the same type, so s16 saturates.
struct AbsoluteDifference {
  static AnyImage Apply(const AnyImage& a, const AnyImage& b);
  template <ImageLike I>
  I operator()(const I& a, const I& b) const {
    return image_ops::Like<I>(Apply(a, b));
  }
};

// sqrt(x^2 + y^2), or |x| + |y|.
enum class Norm : uint8_t { kL2, kL1 };

// The length of the vector (x, y), for s16 and f32. An s16 L2 length may differ by 1 on a GPU.
struct Magnitude {
  Norm norm = Norm::kL2;

  AnyImage Apply(const AnyImage& x, const AnyImage& y) const;
  template <ImageLike I>
  I operator()(const I& x, const I& y) const {
    return image_ops::Like<I>(Apply(x, y));
  }
};

// What Threshold gives for a value above its level, and for any other.
enum class ThresholdKind : uint8_t {
  kBinary,          // maximum, 0
  kBinaryInverted,  // 0, maximum
  kTruncate,        // level, the value
  kToZero,          // the value, 0
  kToZeroInverted,  // 0, the value
};

// Compares each value with `level`, and gives what `kind` says.
struct Threshold {
  double level;
  double maximum = 255;
  ThresholdKind kind = ThresholdKind::kBinary;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

// The entry of `table` for each u8 or u16 value. The table has one for every value of the type.
template <KernelNumber T>
struct LookUp {
  std::span<const T> table;

  template <ImageLike I>
  auto operator()(const I& any) const {
    return image_ops::Like<I, T>(
        image_ops::ForType<uint8_t, uint16_t>("LookUp", any, [&]<class In>(const Image<In>& in) {
          constexpr size_t kEntries = size_t{1} << (8 * sizeof(In));
          if (table.size() == kEntries)
            return AnyImage(kKernel(in, table.template first<kEntries>()));
          return in.Fail(absl::StrCat("LookUp has ", table.size(), " entries; expected ", kEntries,
                                      " for ", in.type()));
        }));
  }

  static constexpr auto kKernel = Elementwise([](auto v, auto entries) { return entries[v]; });
};
template <class Table>
LookUp(const Table&) -> LookUp<typename Table::value_type>;

// value * scale + offset as `type`, computed in floats. Integers round ties to even. Both types are
// among u8, s8, u16, s16, f16 and f32.
AnyImage ConvertTo(DataType type, const AnyImage& in, float scale = 1, float offset = 0);

// ConvertTo as an operator, with the type known when compiling.
template <KernelElement T>
struct Convert {
  float scale = 1;
  float offset = 0;

  Image<T> operator()(const AnyImage& in) const {
    return ConvertTo(kDataTypeOf<T>, in, scale, offset).template As<T>();
  }
};

}  // namespace weft
