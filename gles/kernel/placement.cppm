// Where a graph's images are in GPU memory.
module;

#include <cstdint>
#include <span>

export module weft.gles.kernel.placement;

export import weft.gles.view;
export import weft.kernel.graph;

export namespace weft::gles::internal {

// In bytes. `offset` is of pixel (0, 0), which need not be in the image's domain.
struct Placement {
  Buffer buffer;
  int64_t offset = 0;
  int64_t x = 0;
  int64_t y = 0;
  int64_t channel = 0;
  int64_t batch = 0;

  static Placement Of(const AnyView& view);

  // The pixels of `box` as a view.
  AnyView ViewOf(const kernel::ImageNode& image, const kernel::Box& box) const;

  // See Word::kAlignment.
  int64_t Alignment(const kernel::ImageNode& image, bool planar) const;
};

// Puts the domains of `images` into one temporary buffer, with rows aligned for the widest loads.
absl::Status Allocate(const Context& context, const kernel::Graph& graph,
                      std::span<const kernel::ImageId> images, bool planar,
                      std::span<Placement> placements);

}  // namespace weft::gles::internal
