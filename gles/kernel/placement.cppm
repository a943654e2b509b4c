// Where a graph's images are in GPU memory.
module;

#include <cstdint>
#include <span>

export module weft.gles.kernel.placement;

export import weft.gles.view;
export import weft.kernel.graph;
export import weft.kernel.strides;

export namespace weft::gles::internal {

// In bytes. `offset` is of pixel (0, 0), which need not be in the image's domain.
struct Placement : kernel::ImageStrides {
  Buffer buffer;
  int64_t offset = 0;

  static inline Placement Of(const AnyView& view) {
    return {ImageStrides::Of(view.geometry()), view.buffer(), view.offset()};
  }

  // The pixels of `box` as a view.
  AnyView ViewOf(const kernel::ImageNode& image, const kernel::Box& box) const;

  // The low four bits of every row's address, or-ed.
  int64_t Misalignment(const kernel::ImageNode& image, bool planar) const;
};

// Puts the domains of `images` into one temporary buffer, with rows aligned for the widest loads.
absl::Status Allocate(const Context& context, const kernel::Graph& graph,
                      std::span<const kernel::ImageId> images, bool planar,
                      std::span<Placement> placements);

}  // namespace weft::gles::internal
