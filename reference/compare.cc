module;

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

module weft.reference.compare;

namespace weft {

void Record(Comparison& comparison, const Coordinates& at, long double actual, long double expected,
            Tolerance tolerance) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return;
  const bool finite = std::isfinite(actual) && std::isfinite(expected);
  const double error = finite ? static_cast<double>(std::abs(actual - expected))
                              : std::numeric_limits<double>::infinity();
  const bool agrees =
      finite && error <= tolerance.absolute + tolerance.relative * std::abs(expected);
  if (agrees && comparison.mismatches > 0) return;
  const bool first_mismatch = !agrees && ++comparison.mismatches == 1;
  if (first_mismatch || error > comparison.worst_error) {
    comparison.worst_error = error;
    comparison.worst_at = at;
    comparison.worst_actual = static_cast<double>(actual);
    comparison.worst_expected = static_cast<double>(expected);
  }
}

absl::Status Comparison::status() const {
  return ok() ? absl::OkStatus() : absl::InternalError(ToString(*this));
}

std::string ToString(const Comparison& comparison) {
  if (absl::Status same =
          ExpectShape("the result", comparison.actual_shape, comparison.expected_shape);
      !same.ok()) {
    return std::string(same.message());
  }
  const int64_t count = comparison.actual_shape.element_count();
  if (comparison.worst_error == 0) return absl::StrCat("all ", count, " elements are equal");
  return absl::StrCat(comparison.ok()
                          ? absl::StrCat("all ", count, " elements agree")
                          : absl::StrCat(comparison.mismatches, " of ", count, " elements differ"),
                      "; worst error ", comparison.worst_error, " at ", comparison.worst_at, ": ",
                      comparison.worst_actual, ", expected ", comparison.worst_expected);
}

}  // namespace weft
