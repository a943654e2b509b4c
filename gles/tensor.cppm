// Tensors that own GPU memory. They can be moved but not copied, and keep their context alive. New
// ones are zeroed, padding included.
module;

#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>

#include "tensor/status_macros.h"

export module weft.gles.tensor;

export import weft.gles.mapping;
export import weft.tensor.host_tensor;
import weft.gles.transfer;

export namespace weft::gles {

// A tensor whose element type is known only at run time.
class AnyTensor {
 public:
  AnyTensor() = default;
  AnyTensor(AnyTensor&& other) noexcept { *this = std::move(other); }
  AnyTensor& operator=(AnyTensor&& other) noexcept;

  // ResourceExhausted if the memory cannot be had, or exceeds one storage block.
  static absl::StatusOr<AnyTensor> Create(const Context& context, TensorInfo info);

  // A tensor in an existing buffer, such as one from Buffer::Wrap.
  static absl::StatusOr<AnyTensor> Wrap(Buffer buffer, TensorInfo info);

  const TensorInfo& info() const;

  // As TensorInfo::SetValidRegion.
  absl::Status SetValidRegion(const Region& region);

  inline const Buffer& buffer() const { return view_.buffer(); }
  inline const Context& context() const { return view_.context(); }
  inline const Shape& shape() const { return view_.shape(); }
  inline Layout layout() const { return view_.layout(); }

  inline const AnyView& view() { return view_; }
  inline const AnyView& view() const { return read_only_; }
  inline operator const AnyView&() { return view_; }
  inline operator const AnyView&() const { return read_only_; }

  // As the functions of these names, but the mapping also has info() and the padding.
  absl::StatusOr<AnyMapping> MapRead() const;
  absl::StatusOr<AnyMapping> MapWrite();
  absl::StatusOr<AnyMapping> MapReadWrite();

 private:
  std::shared_ptr<const TensorInfo> info_;  // Shared with mappings, which may outlive this.
  AnyView view_;
  AnyView read_only_;
};

// A tensor of T. It is Mappable, and converts to its views.
template <Element T>
class Tensor : public AnyTensor {
 public:
  using value_type = T;

  Tensor() = default;

  // A dense tensor.
  static absl::StatusOr<Tensor> Create(const Context& context, const Shape& shape,
                                       Layout layout = Layout::kNchw) {
    WEFT_ASSIGN_OR_RETURN(TensorInfo info, TensorInfo::Create(shape, kDataTypeOf<T>, layout));
    return FromInfo(context, std::move(info));
  }

  // An image with interleaved channels.
  static absl::StatusOr<Tensor> CreateImage(const Context& context, const FeatureShape& size) {
    return Create(context, size.In(size.image_layout()), size.image_layout());
  }

  // A tensor with the padding, format and quantisation of `info`, which must be stored as T.
  static absl::StatusOr<Tensor> FromInfo(const Context& context, TensorInfo info) {
    WEFT_ASSIGN_OR_RETURN(AnyTensor owner, AnyTensor::Create(context, std::move(info)));
    return Adopt(std::move(owner));
  }

  // Takes over the memory of `owner` if it is stored as T in contiguous rows, and leaves `owner`
  // alone otherwise.
  static absl::StatusOr<Tensor> Adopt(AnyTensor&& owner) {
    WEFT_RETURN_IF_ERROR(owner.view().ExpectType("the tensor", kDataTypeOf<T>));
    WEFT_RETURN_IF_ERROR(StridedView<T>(nullptr, owner.view().geometry()).AsRows().status());
    Tensor tensor;
    static_cast<AnyTensor&>(tensor) = std::move(owner);
    return tensor;
  }

  inline View<T> view() { return ViewAs<T>(); }
  inline View<const T> view() const { return ViewAs<const T>(); }
  inline operator View<T>() { return view(); }
  inline operator View<const T>() const { return view(); }

  absl::StatusOr<Mapping<const T, true>> MapRead() const {
    return Mapping<const T, true>::From(AnyTensor::MapRead());
  }
  absl::StatusOr<Mapping<T, true>> MapWrite() {
    return Mapping<T, true>::From(AnyTensor::MapWrite());
  }
  absl::StatusOr<Mapping<T, true>> MapReadWrite() {
    return Mapping<T, true>::From(AnyTensor::MapReadWrite());
  }

 private:
  template <class U>
  inline View<U> ViewAs() const {
    const AnyView& any = AnyTensor::view();
    return {any.buffer(), any.offset(), any.geometry()};
  }
};

// A new dense GPU tensor with the elements, shape and layout of a host one.
template <StridedAccessor A>
absl::StatusOr<Tensor<ValueOf<A>>> ToDevice(const Context& context, const A& source) {
  WEFT_ASSIGN_OR_RETURN(auto tensor,
                        Tensor<ValueOf<A>>::Create(context, source.shape(), LayoutOf(source)));
  WEFT_RETURN_IF_ERROR(Upload(source, tensor));
  return tensor;
}

// The same the other way, from a typed view or tensor.
template <std::convertible_to<const AnyView&> Source>
absl::StatusOr<weft::Tensor<ValueOf<Source>>> ToHost(const Source& source) {
  WEFT_ASSIGN_OR_RETURN(auto tensor,
                        weft::Tensor<ValueOf<Source>>::Create(source.shape(), source.layout()));
  WEFT_RETURN_IF_ERROR(Download(source, tensor));
  return tensor;
}

}  // namespace weft::gles
