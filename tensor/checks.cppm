// The checks of an argument that do not depend on whose memory holds it. `name` starts each
// message.
module;

#include <cstdint>
#include <string_view>

export module weft.tensor.checks;

export import weft.tensor.data_type;
export import weft.tensor.geometry;

namespace weft::checks {

// Out of line, so that a check which passes costs a comparison.
template <class... Parts>
[[gnu::cold, gnu::noinline]] absl::Status Refusal(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace weft::checks

export namespace weft::checks {

// A known type, and a geometry that is valid for it.
inline absl::Status Elements(std::string_view name, DataType type, const Geometry& geometry) {
  if (type == DataType::kUnknown) return Refusal(name, " has no data type");
  return geometry.Validate(name, SizeOf(type));
}

// Only a view of no elements may be at a null pointer.
inline absl::Status Pointer(std::string_view name, const void* data, const Shape& shape) {
  if (data != nullptr || shape.empty()) return absl::OkStatus();
  return Refusal(name, " has shape ", shape, " but a null pointer");
}

// Not a view of const elements.
inline absl::Status Writable(std::string_view name, bool writable) {
  return writable ? absl::OkStatus() : Refusal(name, " is read-only; expected a writable view");
}

// No two elements share a byte. The geometry must be valid.
inline absl::Status Distinct(std::string_view name, const Geometry& geometry,
                             int64_t element_size) {
  if (geometry.HasDistinctElements(element_size)) return absl::OkStatus();
  return Refusal(name, " is ", geometry, "; expected elements that do not overlap each other");
}

// Both types are stored alike.
inline absl::Status Type(std::string_view name, DataType actual, DataType expected) {
  if (StorageType(actual) == StorageType(expected)) return absl::OkStatus();
  return Refusal(name, " has type ", actual, "; expected ", expected);
}

}  // namespace weft::checks
