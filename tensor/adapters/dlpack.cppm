// DLPack tensors in host memory, in both directions and with no copy. Include "dlpack/dlpack.h" for
// its types. The axes are reversed, as for NumPy: shape (H, W, C) is {C, W, H}.
module;

#include <memory>
#include <type_traits>
#include <utility>

#include "dlpack/dlpack.h"

export module weft.tensor.adapters.dlpack;

export import weft.tensor.host_tensor;

export namespace weft {

// A view, and a share in whatever keeps its memory alive.
struct SharedView {
  AnyView view;
  std::shared_ptr<void> owner;
};

// A view of `tensor`, which stays the caller's. Bool is viewed as u8, and a scalar as shape {1}.
// Other devices, vector, complex and 8-bit float types, and more than six axes are refused.
absl::StatusOr<AnyView> FromDlpack(const DLTensor& tensor, Layout layout = Layout::kNchw);

// The same, taking ownership: the deleter runs when the last copy of the result has gone, or at
// once on an error. A tensor that is flagged read-only gives a read-only view.
absl::StatusOr<SharedView> AdoptDlpack(DLManagedTensorVersioned* tensor,
                                       Layout layout = Layout::kNchw);
absl::StatusOr<SharedView> AdoptDlpack(DLManagedTensor* tensor, Layout layout = Layout::kNchw);

// Exports `view`. The receiver must call the result's deleter, which lets go of `owner`; with no
// owner, the memory must outlive the result. Quantised values are exported as stored.
absl::StatusOr<DLManagedTensorVersioned*> ToDlpack(const AnyView& view,
                                                   std::shared_ptr<void> owner = nullptr);

// Exports a Tensor or an AnyTensor, which the result then owns.
template <class Owner>
  requires requires(Owner& tensor) { tensor.info(), AnyView(tensor.view()); } &&
           (!std::is_reference_v<Owner>)
absl::StatusOr<DLManagedTensorVersioned*> ToDlpack(Owner&& tensor) {
  auto owner = std::make_shared<Owner>(std::forward<Owner>(tensor));
  const AnyView view = owner->view();
  return ToDlpack(view, std::move(owner));
}

}  // namespace weft
