module;

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "tensor/status_macros.h"

export module weft.tensor.any_view;

export import weft.tensor.data_type;
export import weft.tensor.view;

export namespace weft {

// A view whose element type and constness are known only at run time. Every strided accessor
// converts to it, so it is the argument type of code that is compiled once for all types.
class AnyView {
 public:
  using Strided = AnyView;

  constexpr AnyView() = default;

  constexpr AnyView(void* data, DataType type, const Geometry& geometry)
      : data_(data), geometry_(geometry), type_(type), writable_(true) {}

  constexpr AnyView(const void* data, DataType type, const Geometry& geometry)
      : data_(const_cast<void*>(data)), geometry_(geometry), type_(type) {}

  template <StridedAccessor A>
    requires Element<ValueOf<A>>
  constexpr AnyView(A&& accessor)  // NOLINT(bugprone-forwarding-reference-overload)
      : AnyView(accessor.data(), kDataTypeOf<ValueOf<A>>, GeometryOf(accessor)) {}

  // The address of element (0, 0, ...). It may be written only if writable().
  constexpr std::byte* bytes() const { return static_cast<std::byte*>(data_); }
  constexpr DataType type() const { return type_; }
  constexpr bool writable() const { return writable_; }
  constexpr const Geometry& geometry() const { return geometry_; }
  constexpr const Shape& shape() const { return geometry_.shape; }
  constexpr Layout layout() const { return geometry_.layout; }

  // The typed view, or an error if T is not the stored type or would drop const.
  template <Element T>
  absl::StatusOr<StridedView<T>> As(std::string_view name = "the view") const {
    WEFT_RETURN_IF_ERROR(ExpectType(name, kDataTypeOf<T>));
    WEFT_RETURN_IF_ERROR(std::is_const_v<T> ? ValidateInput(name) : ExpectWritable(name));
    return StridedView<T>(static_cast<T*>(data_), geometry_);
  }

  // The checks that an operation makes of its arguments. `name` starts the message. An input needs
  // a known type, a valid geometry and an aligned address; an output must also be writable, with
  // distinct elements.
  absl::Status ValidateInput(std::string_view name) const;
  absl::Status ValidateOutput(std::string_view name) const;
  absl::Status ExpectType(std::string_view name, DataType expected) const;

  inline Footprint footprint() const {
    return {reinterpret_cast<intptr_t>(data_), geometry_, SizeOf(type_)};
  }

  constexpr AnyView view() const { return *this; }
  inline AnyView Rebased(int64_t byte_offset, const Geometry& geometry) const {
    AnyView rebased = *this;
    rebased.data_ = bytes() + byte_offset;
    rebased.geometry_ = geometry;
    return rebased;
  }

 private:
  absl::Status ExpectWritable(std::string_view name) const;

  void* data_ = nullptr;
  Geometry geometry_;
  DataType type_ = DataType::kUnknown;
  bool writable_ = false;
};

}  // namespace weft
