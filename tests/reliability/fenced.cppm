// Guard bytes show a stray write. A stray read shows only as a fault, on a page that cannot be
// read.
module;

#include <cstddef>
#include <cstdint>
#include <span>

export module weft.tests.reliability.fenced;

export import weft.tensor.any_view;

export namespace weft {

// The end of a buffer that touches such a page. A buffer can touch both only if it is whole pages.
enum class FenceSide { kStart, kEnd };

// Stands in for a view: it holds a copy of the bytes from the view's first to its last, margin
// included, between inaccessible pages. If the view is writable they go back on destruction.
class Fenced {
 public:
  Fenced(const AnyView& original, FenceSide side);
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced();

  const AnyView& view() const { return view_; }

 private:
  std::span<std::byte> original_;
  std::span<std::byte> pages_;
  std::byte* copy_;
  AnyView view_;
};

}  // namespace weft
