// Compares a result with what it should be, and says how and where they differ.
module;

#include <concepts>
#include <cstdint>
#include <string>

export module weft.reference.compare;

export import weft.tensor.concepts;

export namespace weft {

// Two values agree if |actual - expected| <= absolute + relative * |expected|. The default asks for
// equality. Under any tolerance a NaN agrees with a NaN only, and an infinity with itself only.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

// What Compare found. It prints as one line.
struct Comparison {
  Shape actual_shape;
  Shape expected_shape;    // In the layout of the actual one.
  int64_t mismatches = 0;  // Elements outside the tolerance.

  // The largest error among the mismatches, or among all elements if there are none. It is infinite
  // where a NaN or an infinity is unmatched. The coordinates are the actual accessor's.
  double worst_error = 0;
  Coordinates worst_at;
  double worst_actual = 0;
  double worst_expected = 0;

  // Whether the shapes match and every element agrees.
  bool ok() const { return mismatches == 0 && actual_shape.Matches(expected_shape); }

  // OK, or an error that holds the printed report.
  absl::Status status() const;
};

// "3 of 48 elements differ; worst error 2 at (5, 1): 7, expected 9".
std::string ToString(const Comparison& comparison);

}  // namespace weft

namespace weft {

// A long double holds every 64-bit integer exactly.
void Record(Comparison& comparison, const Coordinates& at, long double actual, long double expected,
            Tolerance tolerance);

// Compares every element. The types may differ. If the two state different layouts, equal pixels
// and channels are compared. Nothing is compared unless the shapes match.
export template <ReadableAccessor Actual, ReadableAccessor Expected>
Comparison Compare(const Actual& actual, const Expected& expected, Tolerance tolerance = {}) {
  const Layout expected_layout = LayoutOf(expected, LayoutOf(actual));
  const Layout layout = LayoutOf(actual, expected_layout);
  const Shape shape = actual.shape();
  Comparison comparison;
  comparison.actual_shape = shape;
  comparison.expected_shape = Relaid(expected.shape(), expected_layout, layout);
  if (!comparison.ok()) return comparison;

  Coordinates at;
  for (int64_t left = shape.element_count(); left > 0; --left) {
    const ValueOf<Actual> is = actual[at];
    const ValueOf<Expected> should_be = expected[Relaid(at, layout, expected_layout)];
    bool equal = false;
    if constexpr (std::same_as<ValueOf<Actual>, ValueOf<Expected>>) equal = is == should_be;
    if (!equal) Record(comparison, at, is, should_be, tolerance);
    for (int axis = 0; axis < kMaxRank && ++at[axis] == shape[axis]; ++axis) at[axis] = 0;
  }
  return comparison;
}

}  // namespace weft
