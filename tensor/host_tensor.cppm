// Tensors that own host memory. They can be moved but not copied; their views stay valid across a
// move. New ones are zeroed, padding included.
module;

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "tensor/status_macros.h"

export module weft.tensor.host_tensor;

export import weft.tensor.any_view;
export import weft.tensor.info;
import weft.tensor.memory;

export namespace weft {

// A tensor whose element type is known only at run time, as when it comes from a file.
class AnyTensor {
 public:
  AnyTensor() = default;
  AnyTensor(AnyTensor&& other) noexcept { *this = std::move(other); }
  AnyTensor& operator=(AnyTensor&& other) noexcept {
    info_ = std::exchange(other.info_, {});
    memory_ = std::move(other.memory_);
    return *this;
  }

  // Allocates what `info` describes, and locks the tensor's copy of it.
  static absl::StatusOr<AnyTensor> Create(TensorInfo info) {
    if (info.data_type() == DataType::kUnknown) {
      return absl::InvalidArgumentError("info has no data type");
    }
    AnyTensor tensor;
    WEFT_ASSIGN_OR_RETURN(tensor.memory_, AlignedBytes::Allocate(info.total_size()));
    tensor.info_ = std::move(info);
    tensor.info_.set_resizable(false);
    return tensor;
  }

  inline const TensorInfo& info() const { return info_; }
  absl::Status SetValidRegion(const Region& region) { return info_.SetValidRegion(region); }

  // The whole allocation, padding included.
  std::span<std::byte> bytes() { return {memory_.data(), static_cast<size_t>(info_.total_size())}; }
  std::span<const std::byte> bytes() const { return const_cast<AnyTensor&>(*this).bytes(); }

  AnyView view() & {
    return {bytes().data() + info_.offset(), info_.data_type(), info_.geometry()};
  }
  AnyView view() const& {
    return {bytes().data() + info_.offset(), info_.data_type(), info_.geometry()};
  }
  void view() const&& = delete;
  operator AnyView() { return view(); }
  operator AnyView() const { return view(); }

  // The typed view, or an error if T is not the stored type or the rows are not contiguous.
  template <Element T>
  absl::StatusOr<View<T>> As() & {
    WEFT_ASSIGN_OR_RETURN(const StridedView<T> typed, view().As<T>("the tensor"));
    return typed.AsRows();
  }
  template <Element T>
  absl::StatusOr<View<const T>> As() const& {
    return const_cast<AnyTensor&>(*this).As<const T>();
  }
  template <Element T>
  void As() const&& = delete;

 private:
  TensorInfo info_;
  AlignedBytes memory_;
};

// A tensor of T. It is a row-contiguous accessor, and converts to its views.
template <Element T>
class Tensor {
 public:
  using value_type = T;
  static constexpr bool kRowContiguous = true;

  Tensor() = default;
  Tensor(Tensor&& other) noexcept { *this = std::move(other); }
  Tensor& operator=(Tensor&& other) noexcept {
    owner_ = std::move(other.owner_);
    view_ = std::exchange(other.view_, {});
    return *this;
  }

  // A dense tensor.
  static absl::StatusOr<Tensor> Create(const Shape& shape, Layout layout = Layout::kNchw) {
    WEFT_ASSIGN_OR_RETURN(TensorInfo info, TensorInfo::Create(shape, kDataTypeOf<T>, layout));
    return FromInfo(std::move(info));
  }

  // An image with interleaved channels, or a plain {W, H} one if it has a single channel.
  static absl::StatusOr<Tensor> CreateImage(const FeatureShape& size) {
    return Create(size.In(size.image_layout()), size.image_layout());
  }

  // A tensor with the padding, format and quantisation of `info`, which must be stored as T.
  static absl::StatusOr<Tensor> FromInfo(TensorInfo info) {
    WEFT_ASSIGN_OR_RETURN(AnyTensor owner, AnyTensor::Create(std::move(info)));
    return Adopt(std::move(owner));
  }

  // Takes over the memory of `owner` if it is stored as T, and leaves `owner` alone otherwise.
  static absl::StatusOr<Tensor> Adopt(AnyTensor&& owner) {
    Tensor tensor;
    WEFT_ASSIGN_OR_RETURN(tensor.view_, owner.As<T>());
    tensor.owner_ = std::move(owner);
    return tensor;
  }

  inline const TensorInfo& info() const { return owner_.info(); }
  absl::Status SetValidRegion(const Region& region) { return owner_.SetValidRegion(region); }
  std::span<std::byte> bytes() { return owner_.bytes(); }
  std::span<const std::byte> bytes() const { return owner_.bytes(); }

  inline const Shape& shape() const { return view_.shape(); }
  inline const Strides& strides() const { return view_.strides(); }
  inline Layout layout() const { return view_.layout(); }
  inline Footprint footprint() const { return view_.footprint(); }
  inline T* data() { return view_.data(); }
  inline const T* data() const { return view_.data(); }

  inline T& operator[](const Coordinates& at) { return view_[at]; }
  inline const T& operator[](const Coordinates& at) const { return view_[at]; }
  inline T& operator()(std::integral auto... indices) { return view_(indices...); }
  inline const T& operator()(std::integral auto... indices) const { return view_(indices...); }

  inline View<T> view() & { return view_; }
  inline View<const T> view() const& { return view_; }
  void view() const&& = delete;

  // Mapping host memory costs nothing. It lets code written for Mappable take this tensor too.
  absl::StatusOr<View<const T>> MapRead() const { return view(); }
  absl::StatusOr<View<T>> MapWrite() { return view(); }
  absl::StatusOr<View<T>> MapReadWrite() { return view(); }

 private:
  AnyTensor owner_;
  View<T> view_;
};

}  // namespace weft
