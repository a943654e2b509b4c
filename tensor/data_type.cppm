// Element types as run-time values, and the way between them and C++ types.
module;

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

export module weft.tensor.data_type;

export import weft.tensor.half;
export import weft.tensor.text;

export namespace weft {

// The type of one value.
enum class DataType : uint8_t {
  kUnknown,
  kU8,
  kS8,
  kU16,
  kS16,
  kU32,
  kS32,
  kU64,
  kS64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kSizeT,
  // Integers that stand for (stored - zero point) * scale. A symmetric type's zero point is 0.
  kQSymm8,
  kQSymm8PerChannel,
  kQAsymm8,
  kQAsymm8Signed,
  kQSymm16,
  kQAsymm16,
};

// A C++ type that has a DataType.
template <class T>
concept Element =
    (std::integral<T> && !std::same_as<std::remove_cv_t<T>, bool> && sizeof(T) <= 8) ||
    std::same_as<const T, const float> || std::same_as<const T, const double> ||
    std::same_as<const T, const Float16> || std::same_as<const T, const BFloat16>;

// The plain DataType of T.
template <Element T>
inline constexpr DataType kDataTypeOf = [] {
  using enum DataType;
  if constexpr (std::integral<T>) {
    constexpr DataType kIntegers[][2] = {{kU8, kS8}, {kU16, kS16}, {kU32, kS32}, {kU64, kS64}};
    return kIntegers[std::countr_zero(sizeof(T))][std::is_signed_v<T>];
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? kF32 : kF64;
  } else {
    return std::same_as<const T, const Float16> ? kF16 : kBF16;
  }
}();

// The plain type in which `type` is stored: kU8 for kQAsymm8, and so on.
constexpr DataType StorageType(DataType type) {
  using enum DataType;
  switch (type) {
    case kQAsymm8:
      return kU8;
    case kQSymm8:
    case kQSymm8PerChannel:
    case kQAsymm8Signed:
      return kS8;
    case kQAsymm16:
      return kU16;
    case kQSymm16:
      return kS16;
    case kSizeT:
      return kDataTypeOf<size_t>;
    default:
      return type;
  }
}

// Returns `visit(std::type_identity<T>{})`, where T is the C++ type in which `type` is stored.
// kUnknown is visited as uint8_t.
template <class Visitor>
constexpr decltype(auto) VisitType(DataType type, Visitor&& visit) {
  using enum DataType;
  // clang-format off
  switch (StorageType(type)) {
    case kS8:   return visit(std::type_identity<int8_t>{});
    case kU16:  return visit(std::type_identity<uint16_t>{});
    case kS16:  return visit(std::type_identity<int16_t>{});
    case kU32:  return visit(std::type_identity<uint32_t>{});
    case kS32:  return visit(std::type_identity<int32_t>{});
    case kU64:  return visit(std::type_identity<uint64_t>{});
    case kS64:  return visit(std::type_identity<int64_t>{});
    case kF16:  return visit(std::type_identity<Float16>{});
    case kBF16: return visit(std::type_identity<BFloat16>{});
    case kF32:  return visit(std::type_identity<float>{});
    case kF64:  return visit(std::type_identity<double>{});
    default:    return visit(std::type_identity<uint8_t>{});
  }
  // clang-format on
}

// In bytes; 0 for kUnknown.
constexpr int SizeOf(DataType type) {
  if (type == DataType::kUnknown) return 0;
  return VisitType(type, []<class T>(std::type_identity<T>) { return int{sizeof(T)}; });
}

// The families of types. Floats count as signed, and a quantised type as its storage does.
constexpr bool IsFloat(DataType type) { return type >= DataType::kF16 && type <= DataType::kF64; }
constexpr bool IsQuantized(DataType type) { return type >= DataType::kQSymm8; }
constexpr bool IsSigned(DataType type) {
  return VisitType(type, []<class T>(std::type_identity<T>) { return !std::is_unsigned_v<T>; });
}

// "u8", "f32", "qasymm8" and so on.
std::string ToString(DataType type) {
  constexpr const char* kNames[] = {"unknown", "u8",
                                    "s8",      "u16",
                                    "s16",     "u32",
                                    "s32",     "u64",
                                    "s64",     "f16",
                                    "bf16",    "f32",
                                    "f64",     "size_t",
                                    "qsymm8",  "qsymm8_per_channel",
                                    "qasymm8", "qasymm8_signed",
                                    "qsymm16", "qasymm16"};
  return kNames[static_cast<int>(type)];
}

}  // namespace weft
