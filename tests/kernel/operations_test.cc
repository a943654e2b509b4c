// Every form shares a kernel's lambda, and so would share a mistake in an operation. These tests
// check the operations against plain C++.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "tests/status_matchers.h"

import weft.tests.kernel.everywhere;

namespace weft {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;
using Whole = __int128;

template <class T>
Whole Wrap(Whole value) {
  return static_cast<T>(value);
}
template <class T, class Number>
Whole Hold(Number value) {
  return value <= Limits<T>::min()   ? Limits<T>::min()
         : value >= Limits<T>::max() ? Limits<T>::max()
                                     : static_cast<Whole>(value);
}

// Checks result k of `Operations` in batch k, against result k of `oracle`.
template <class Operations, class T, class Oracle>
absl::Status Check(const std::vector<T>& a, const std::vector<T>& b, Oracle oracle,
                   double tolerance = 0) {
  constexpr auto kChoose = Kernel<Position{}, Point{}>([](auto at, auto x, auto y) {
    const auto results = Operations{}(x, y);
    auto chosen = results[0];
#pragma unroll
    for (int k = 1; k < std::ssize(results); ++k)
      chosen = Select(at.batch == k, results[k], chosen);
    return chosen;
  });
  const size_t count = oracle(a[0], b[0]).size();
  std::vector<double> expected(a.size() * count);
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t k = 0; const auto result : oracle(a[i], b[i]))
      expected[k++ * a.size() + i] = static_cast<double>(result);
  }
  const auto repeated = [&](const std::vector<T>& values) {
    return *Broadcast(View<const T>(values.data(), {values.size()}), {values.size(), 1, 1, count});
  };
  return AllGive(RunEverywhere(kChoose, {}, repeated(a), repeated(b)), expected, tolerance);
}

// All pairs of the values that are likeliest to go wrong; for 8 bits, all pairs.
template <class T>
std::array<std::vector<T>, 2> Pairs() {
  std::vector<T> values;
  if constexpr (sizeof(T) == 1) {
    for (int value = 0; value < 256; ++value) values.push_back(static_cast<T>(value));
  } else {
    std::mt19937 random(1);
    for (const int bit : {0, 2, 3, 4, 5, 7, 8, 15, 16, 24, 31}) {
      for (const int64_t near : {-1, 0, 1}) {
        values.push_back(static_cast<T>((int64_t{1} << bit) + near));
        values.push_back(static_cast<T>(near - (int64_t{1} << bit)));
        values.push_back(static_cast<T>(random()));
      }
    }
  }
  std::array<std::vector<T>, 2> pairs;
  for (const T a : values) {
    pairs[0].insert(pairs[0].end(), values.size(), a);
    pairs[1].insert(pairs[1].end(), values.begin(), values.end());
  }
  return pairs;
}

struct IntegerOperations {
  template <class V>
  [[gnu::always_inline]] auto operator()(const V& a, const V& b) const {
    using T = TypeOf<V>;
    const auto bits = [](const auto&... results) { return std::array{Cast<uint32_t>(results)...}; };
    const auto flag = [](const auto& mask) { return Select(mask, T{1}, 0); };
    return bits(a + b, a - b, a * b, a / b, a % b, a / 7, a % 10, -a, ~a, a & b, a | b, a ^ b,
                a << b, a >> b, a << 3, a >> 3, a >> 40, flag(a < b), flag(a <= b), flag(a == b),
                flag(a > b || (a != 1 && !(b >= 2))), Min(a, b), Max(a, b), Clamp(a, 3, b), Abs(a),
                AbsDiff(a, b), MulAdd(a, b, a), SaturatingAdd(a, b), SaturatingSubtract(a, b),
                RoundingShift(a, 3), RoundingShift(a, b & 7), (a * b) >> 2, Min(a + b, a - b),
                Cast<int8_t>(a), Cast<uint16_t>(a), Saturate<uint8_t>(a), Saturate<int8_t>(a),
                Saturate<uint16_t>(a), Saturate<int16_t>(a), Saturate<uint32_t>(a),
                Saturate<int32_t>(a), Saturate<T>(Cast<float>(a >> 8)));
  }
};

template <class T>
std::vector<uint32_t> IntegerOracle(Whole a, Whole b) {
  constexpr int kBits = 8 * sizeof(T);
  const bool shifts = b >= 0 && b < kBits;
  const auto rounded = [&](Whole count) { return (2 * a + (Whole{1} << count)) >> (count + 1); };
  const Whole results[] = {Wrap<T>(a + b),
                           Wrap<T>(a - b),
                           Wrap<T>(a * b),
                           b == 0 ? 0 : Wrap<T>(a / b),
                           b == 0 ? a : a % b,
                           a / 7,
                           a % 10,
                           Wrap<T>(-a),
                           Wrap<T>(~a),
                           a & b,
                           a | b,
                           a ^ b,
                           shifts ? Wrap<T>(a << b) : 0,
                           a >> (shifts ? b : 64),
                           Wrap<T>(a << 3),
                           a >> 3,
                           a >> 40,
                           a<b, a <= b, a == b, a> b || (a != 1 && b < 2),
                           std::min(a, b),
                           std::max(a, b),
                           std::min(std::max<Whole>(a, 3), b),
                           Wrap<T>(a < 0 ? -a : a),
                           a < b ? b - a : a - b,
                           Wrap<T>(a * b + a),
                           Hold<T>(a + b),
                           Hold<T>(a - b),
                           rounded(3),
                           rounded(b & 7),
                           Wrap<T>(a * b) >> 2,
                           std::min(Wrap<T>(a + b), Wrap<T>(a - b)),
                           Wrap<int8_t>(a),
                           Wrap<uint16_t>(a),
                           Hold<uint8_t>(a),
                           Hold<int8_t>(a),
                           Hold<uint16_t>(a),
                           Hold<int16_t>(a),
                           Hold<uint32_t>(a),
                           Hold<int32_t>(a),
                           a >> 8};
  return {std::begin(results), std::end(results)};
}

// A tree of operations that the compiler draws from a seed. It can be evaluated on values, or on
// plain numbers with the wrapping spelt out.
template <uint64_t kSeed, int kDepth>
struct Tree {
  static constexpr uint64_t kDraw = (kSeed * 0x9e3779b97f4a7c15 ^ kSeed >> 29) * 0xbf58476d1ce4e5b9;
  static constexpr int kChoice = (kDraw >> 40) % (kDepth == 0 ? 3 : 10);
  using Left = Tree<kDraw + 1, kDepth - 1>;
  using Right = Tree<kDraw + 2, kDepth - 1>;

  template <class V>
  [[gnu::always_inline]] static V Of(const V& a, const V& b) {
    if constexpr (kDepth == 0) {
      return kChoice == 0 ? a : kChoice == 1 ? b : V(kDraw >> 57);
    } else {
      const V x = Left::Of(a, b);
      const V y = Right::Of(a, b);
      if constexpr (kChoice == 0) return x + y;
      if constexpr (kChoice == 1) return x - y;
      if constexpr (kChoice == 2) return x * y;
      if constexpr (kChoice == 3) return x ^ y;
      if constexpr (kChoice == 4) return Min(x, y);
      if constexpr (kChoice == 5) return x >> (y & 3);
      if constexpr (kChoice == 6) return Select(x < y, x + 1, y);
      if constexpr (kChoice == 7) return SaturatingAdd(x, y);
      if constexpr (kChoice == 8) return Cast<TypeOf<V>>(Saturate<int8_t>(x)) | (y << 1);
      if constexpr (kChoice == 9) return (x & y) / 3;
    }
  }

  template <class T>
  static Whole Plain(Whole a, Whole b) {
    if constexpr (kDepth == 0) {
      return kChoice == 0 ? a : kChoice == 1 ? b : kDraw >> 57;
    } else {
      const Whole x = Left::template Plain<T>(a, b);
      const Whole y = Right::template Plain<T>(a, b);
      const Whole choices[] = {x + y,
                               x - y,
                               x * y,
                               x ^ y,
                               std::min(x, y),
                               x >> (y & 3),
                               x < y ? x + 1 : y,
                               Hold<T>(x + y),
                               Hold<int8_t>(x) | (y * 2),
                               (x & y) / 3};
      return Wrap<T>(choices[kChoice]);
    }
  }
};

template <class T, uint64_t... kSeeds>
struct Forest {
  template <class V>
  [[gnu::always_inline]] auto operator()(const V& a, const V& b) const {
    return std::array{Tree<kSeeds, 3>::Of(a, b)...};
  }
  static auto Oracle(T a, T b) { return std::array{Tree<kSeeds, 3>::template Plain<T>(a, b)...}; }
};

template <class T>
class Integers : public testing::Test {};
using IntegerTypes = testing::Types<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t>;
TYPED_TEST_SUITE(Integers, IntegerTypes);

TYPED_TEST(Integers, MatchPlainArithmetic) {
  const auto [a, b] = Pairs<TypeParam>();
  EXPECT_OK(Check<IntegerOperations>(a, b, IntegerOracle<TypeParam>));
}

TYPED_TEST(Integers, MatchPlainArithmeticInRandomTrees) {
  constexpr uint64_t kSeed = 100 * static_cast<uint64_t>(kDataTypeOf<TypeParam>);
  using Trees = Forest<TypeParam, kSeed, kSeed + 1, kSeed + 2, kSeed + 3, kSeed + 4, kSeed + 5>;
  const auto [a, b] = Pairs<TypeParam>();
  EXPECT_OK(Check<Trees>(a, b, Trees::Oracle));
}

TEST(Integers16, MulHighIsTheUpperHalf) {
  const auto high = [](auto a, auto b) { return std::array{MulHigh(a, b)}; };
  const auto oracle = [](double a, double b) { return std::array{std::floor(a * b / 65536)}; };
  EXPECT_OK(Check<decltype(high)>(Pairs<int16_t>()[0], Pairs<int16_t>()[1], oracle));
  EXPECT_OK(Check<decltype(high)>(Pairs<uint16_t>()[0], Pairs<uint16_t>()[1], oracle));
}

std::vector<float> AwkwardFloats() {
  std::vector<float> values = {Limits<float>::quiet_NaN()};
  for (const float size : {0.0f, 0.49999997f, 0.5f, 1.5f, 2.5f, 2.7f, 127.5f, 254.5f, 255.5f,
                           32767.5f, 65535.5f, 8388607.5f, 8388609.0f, 2147483520.0f, 0x1p31f,
                           4294967040.0f, 0x1p32f, 1e30f, Limits<float>::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

TEST(Floats, BecomeIntegersByOneRule) {
  const auto convert = [](auto a, auto) {
    const auto bits = [](const auto&... results) { return std::array{Cast<uint32_t>(results)...}; };
    return bits(Saturate<uint8_t>(a), Saturate<int8_t>(a), Saturate<uint16_t>(a),
                Saturate<int16_t>(a), Saturate<uint32_t>(a), Saturate<int32_t>(a), Cast<uint8_t>(a),
                Cast<int32_t>(a));
  };
  const auto oracle = [](double a, double) {
    const double nearest = std::isnan(a) ? 0 : std::nearbyint(a);
    const double truncated = std::isnan(a) ? 0 : std::trunc(a);
    const Whole results[] = {Hold<uint8_t>(nearest),   Hold<int8_t>(nearest),
                             Hold<uint16_t>(nearest),  Hold<int16_t>(nearest),
                             Hold<uint32_t>(nearest),  Hold<int32_t>(nearest),
                             Hold<uint8_t>(truncated), Hold<int32_t>(truncated)};
    return std::vector<uint32_t>(std::begin(results), std::end(results));
  };
  EXPECT_OK(Check<decltype(convert)>(AwkwardFloats(), AwkwardFloats(), oracle));
}

TEST(Floats, RoundExactly) {
  const auto round = [](auto a, auto) { return std::array{Floor(a), Round(a), Abs(a), -a}; };
  const auto oracle = [](float a, float) {
    return std::array{std::floor(a), std::nearbyint(a), std::abs(a), -a};
  };
  EXPECT_OK(Check<decltype(round)>(AwkwardFloats(), AwkwardFloats(), oracle));
}

TEST(Floats, MatchDoubles) {
  std::mt19937 random(2);
  std::vector<float> first(5000);
  std::vector<float> second(first.size());
  for (float& value : first) value = std::uniform_real_distribution<float>(-87, 88)(random);
  for (float& value : second) value = std::uniform_real_distribution<float>(1e-3f, 1e3f)(random);
  const auto compute = [](auto a, auto b) {
    return std::array{a + b,     a - b,     a * b,         a / b,   MulAdd(b, b, b),
                      Min(a, b), Max(a, b), AbsDiff(a, b), Sqrt(a), Exp(a)};
  };
  const auto oracle = [](double a, double b) {
    return std::array{a + b,          a - b,          a * b,           a / b,        b * b + b,
                      std::min(a, b), std::max(a, b), std::abs(a - b), std::sqrt(a), std::exp(a)};
  };
  EXPECT_OK(Check<decltype(compute)>(first, second, oracle, 3e-7));

  const float inf = Limits<float>::infinity();
  const std::vector<float> ends = {-inf, -200, 0, 89, 1e30f, inf, Limits<float>::quiet_NaN()};
  const auto exp = [](auto a, auto) { return std::array{Exp(a)}; };
  EXPECT_OK(
      Check<decltype(exp)>(ends, ends, [](float a, float) { return std::array{std::exp(a)}; }));
}

TEST(Halves, ConvertExactly) {
  std::vector<Float16> halves;
  std::vector<float> floats = AwkwardFloats();
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    halves.push_back(Float16::FromBits(bits));
    // Each tie, and the floats on both sides of it.
    const float tie = (Float16::FromBits(bits) + Float16::FromBits(bits + 1)) / 2;
    floats.insert(floats.end(), {std::nextafter(tie, 0.0f), tie, std::nextafter(tie, 2 * tie)});
  }
  const auto widen = [](auto a, auto) { return std::array{Widen<float>(a)}; };
  EXPECT_OK(Check<decltype(widen)>(halves, halves,
                                   [](Float16 a, Float16) { return std::array{float{a}}; }));
  const auto narrow = [](auto a, auto) { return std::array{Saturate<Float16>(a)}; };
  EXPECT_OK(Check<decltype(narrow)>(floats, floats,
                                    [](float a, float) { return std::array{float{Float16(a)}}; }));
}

}  // namespace
}  // namespace weft
