// Views of GPU memory. The host cannot read through one: map it, or download it. Unlike a host
// view, each keeps its buffer alive. Crop, Slice, Flip and the rest take them.
module;

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tensor/status_macros.h"

export module weft.gles.view;

export import weft.gles.buffer;
export import weft.tensor.data_type;
export import weft.tensor.subview;

export namespace weft::gles {

template <Element T>
class View;

// A view whose element type and constness are known only at run time. Every View and Tensor
// converts to it.
class AnyView {
 public:
  using Strided = AnyView;

  AnyView() = default;

  // Element (0, 0, ...) is `offset` bytes into `buffer`. Operations check that the view fits.
  inline AnyView(Buffer buffer, int64_t offset, DataType type, const Geometry& geometry,
                 bool writable = true)
      : buffer_(std::move(buffer)),
        geometry_(geometry),
        offset_(offset),
        type_(type),
        writable_(writable) {}

  // Dense elements with any values, in a Buffer::Temporary.
  static absl::StatusOr<AnyView> Temporary(const Context& context, DataType type,
                                           const Shape& shape, Layout layout = Layout::kNchw);

  inline const Buffer& buffer() const { return buffer_; }
  inline const Context& context() const { return buffer_.context(); }
  inline int64_t offset() const { return offset_; }
  inline DataType type() const { return type_; }
  inline bool writable() const { return writable_; }
  inline const Geometry& geometry() const { return geometry_; }
  inline const Shape& shape() const { return geometry_.shape; }
  inline const Strides& strides() const { return geometry_.strides; }
  inline Layout layout() const { return geometry_.layout; }
  inline const Padding& margin() const { return geometry_.margin; }

  // The typed view, or an error if T is not the stored type or would drop const.
  template <Element T>
  absl::StatusOr<View<T>> As(std::string_view name = "the view") const {
    WEFT_RETURN_IF_ERROR(ExpectType(name, kDataTypeOf<T>));
    WEFT_RETURN_IF_ERROR(std::is_const_v<T> ? ValidateInput(name) : ExpectWritable(name));
    return View<T>(buffer_, offset_, geometry_);
  }

  // The checks that an operation makes of its arguments, as for a host view. The elements must also
  // lie within the buffer, so after ValidateInput every offset fits in 32 bits.
  absl::Status ValidateInput(std::string_view name) const;
  absl::Status ValidateOutput(std::string_view name) const;
  absl::Status ExpectType(std::string_view name, DataType expected) const;
  absl::Status ExpectContext(std::string_view name, const Context& expected) const;

  // Its address is the offset, so it compares only with footprints in the same buffer.
  inline Footprint footprint() const { return {offset_, geometry_, SizeOf(type_)}; }

  inline const AnyView& any() const { return *this; }
  inline AnyView view() const { return *this; }
  inline AnyView Rebased(int64_t byte_offset, const Geometry& geometry) const {
    return {buffer_, offset_ + byte_offset, type_, geometry, writable_};
  }
  inline AnyView ReadOnly() const { return {buffer_, offset_, type_, geometry_, false}; }

 private:
  absl::Status ExpectWritable(std::string_view name) const;

  Buffer buffer_;
  Geometry geometry_;
  int64_t offset_ = 0;
  DataType type_ = DataType::kUnknown;
  bool writable_ = false;
};

// A view of T with any strides. As with std::span, `const T` makes it read-only.
template <Element T>
class View : public AnyView {
 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;
  using Strided = View;

  View() = default;

  inline View(Buffer buffer, int64_t offset, const Geometry& geometry)
      : AnyView(std::move(buffer), offset, kDataTypeOf<T>, geometry, !std::is_const_v<T>) {}

  template <std::same_as<value_type> U>
    requires std::is_const_v<T>
  inline View(const View<U>& other) : AnyView(other.ReadOnly()) {}

  inline View view() const { return *this; }
  inline View Rebased(int64_t byte_offset, const Geometry& geometry) const {
    return {buffer(), offset() + byte_offset, geometry};
  }
};

// False only if the two share no byte, as for footprints. Views of different buffers never do.
inline bool MayOverlap(const AnyView& a, const AnyView& b) {
  return a.buffer() == b.buffer() && weft::MayOverlap(a.footprint(), b.footprint());
}

// Whether equal coordinates name the same bytes of one buffer.
inline bool Coincide(const AnyView& a, const AnyView& b) {
  return a.buffer() == b.buffer() && weft::Coincide(a.footprint(), b.footprint());
}

}  // namespace weft::gles
