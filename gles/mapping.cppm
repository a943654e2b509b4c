// The host's access to GPU memory, for as long as an object lives.
//
// A buffer can have any number of read mappings or one that writes, and takes no dispatch
// meanwhile. Reading waits for earlier work and fetches the bytes from the view's first element to
// its last. A write mapping fetches nothing, and each of its elements must be written.
module;

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "tensor/status_macros.h"

export module weft.gles.mapping;

export import weft.gles.view;
export import weft.tensor.any_view;
export import weft.tensor.info;
import weft.gles.transfer;

export namespace weft::gles {

// A mapping whose element type is known only at run time. It can be moved but not copied.
class AnyMapping {
 public:
  AnyMapping() = default;
  AnyMapping(AnyMapping&& other) noexcept { *this = std::move(other); }
  AnyMapping& operator=(AnyMapping&& other) noexcept;
  ~AnyMapping();

  // Ends the mapping now, and does nothing the second time. The destructor does the same but cannot
  // report: if it fails to write, the next use of the tensor gives DataLoss.
  absl::Status Unmap();

  // Everything that is mapped. For a tensor that is its whole allocation, padding included, though
  // a write mapping stores only the elements.
  inline std::span<std::byte> bytes() const { return bytes_; }

  // The tensor's metadata; an empty one for the mapping of a view.
  const TensorInfo& info() const;

  // The mapped elements, valid until Unmap.
  inline const weft::AnyView& view() const& { return host_; }
  void view() const&& = delete;

  // For the rest of weft.gles. Begin does not wait, and the view is valid after Open.
  static absl::StatusOr<AnyMapping> Begin(const AnyView& view, internal::Access access,
                                          std::shared_ptr<const TensorInfo> info = nullptr);
  static absl::StatusOr<AnyMapping> Create(const AnyView& view, internal::Access access,
                                           std::shared_ptr<const TensorInfo> info = nullptr);
  absl::StatusOr<bool> Arrived() const;
  absl::Status Open(double seconds);

 private:
  Context context_;
  std::optional<internal::Transfer> transfer_;  // None once unmapped, or for no elements.
  std::shared_ptr<const TensorInfo> info_;
  std::span<std::byte> bytes_;
  weft::AnyView host_;
  int64_t offset_ = 0;
};

// A mapping of T: a strided accessor, as weft::View is. A tensor's is row-contiguous (kRows).
template <Element T, bool kRows = false>
class Mapping : public AnyMapping {
 public:
  using value_type = std::remove_const_t<T>;
  static constexpr bool kRowContiguous = kRows;

  Mapping() = default;

  // For the rest of weft.gles.
  static absl::StatusOr<Mapping> From(absl::StatusOr<AnyMapping> untyped) {
    WEFT_RETURN_IF_ERROR(untyped.status());
    Mapping mapping;
    static_cast<AnyMapping&>(mapping) = *std::move(untyped);
    return mapping;
  }

  inline const Shape& shape() const { return geometry().shape; }
  inline const Strides& strides() const { return geometry().strides; }
  inline Layout layout() const { return geometry().layout; }
  inline const Padding& margin() const { return geometry().margin; }
  inline T* data() const { return reinterpret_cast<T*>(AnyMapping::view().bytes()); }

  [[gnu::always_inline]] inline T& operator[](const Coordinates& at) const { return view()[at]; }
  [[gnu::always_inline]] inline T& operator()(std::integral auto... indices) const {
    return view()(indices...);
  }

  [[gnu::always_inline]] inline BasicView<T, kRows> view() const& { return {data(), geometry()}; }
  void view() const&& = delete;

 private:
  inline const Geometry& geometry() const { return AnyMapping::view().geometry(); }
};

// A read that is on its way. It holds the values as they were when it started, and the tensor is
// free for more work meanwhile.
template <Element T>
class PendingRead {
 public:
  PendingRead() = default;

  // For StartRead.
  explicit PendingRead(AnyMapping begun) : mapping_(std::move(begun)) {}

  // Whether Wait would return at once.
  absl::StatusOr<bool> Ready() const { return mapping_.Arrived(); }

  // The values, once. After DeadlineExceeded it may be called again.
  absl::StatusOr<Mapping<const T>> Wait(double timeout_seconds) {
    WEFT_RETURN_IF_ERROR(mapping_.Open(timeout_seconds));
    return Mapping<const T>::From(std::move(mapping_));
  }

 private:
  AnyMapping mapping_;
};

// Waits for earlier work, and fetches the view for reading.
absl::StatusOr<AnyMapping> MapRead(const AnyView& view) {
  return AnyMapping::Create(view, internal::Access::kRead);
}

// Fetches nothing. Every element must be written, and is stored when the mapping ends.
absl::StatusOr<AnyMapping> MapWrite(const AnyView& view) {
  return AnyMapping::Create(view, internal::Access::kWrite);
}

// Fetches the view, and stores it when the mapping ends.
absl::StatusOr<AnyMapping> MapReadWrite(const AnyView& view) {
  return AnyMapping::Create(view, internal::Access::kReadWrite);
}

// The same three for a typed view, whose mappings are accessors.
template <Element T>
absl::StatusOr<Mapping<const T>> MapRead(const View<T>& view) {
  return Mapping<const T>::From(MapRead(view.any()));
}
template <Element T>
  requires(!std::is_const_v<T>)
absl::StatusOr<Mapping<T>> MapWrite(const View<T>& view) {
  return Mapping<T>::From(MapWrite(view.any()));
}
template <Element T>
  requires(!std::is_const_v<T>)
absl::StatusOr<Mapping<T>> MapReadWrite(const View<T>& view) {
  return Mapping<T>::From(MapReadWrite(view.any()));
}

// Starts reading a typed view or tensor, behind the work submitted so far, and returns at once.
template <std::convertible_to<const AnyView&> Source>
absl::StatusOr<PendingRead<ValueOf<Source>>> StartRead(const Source& source) {
  WEFT_ASSIGN_OR_RETURN(AnyMapping begun, AnyMapping::Begin(source, internal::Access::kSnapshot));
  return PendingRead<ValueOf<Source>>(std::move(begun));
}

// weft::Copy to the GPU: the sizes agree, and the layouts, strides and types need not.
// Upload has finished with `source` when it returns, and does not wait for the GPU where transfers
// are staged.
absl::Status Upload(const weft::AnyView& source, const AnyView& destination);

// weft::Copy from the GPU, likewise. It waits for earlier work.
absl::Status Download(const AnyView& source, const weft::AnyView& destination);

}  // namespace weft::gles
