module;

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

module weft.tests.reliability.fenced;

namespace weft {
namespace {

// Whole pages on any system, and more than a row of any test's image.
constexpr size_t kFenceBytes = 1 << 16;

}  // namespace

Fenced::Fenced(const AnyView& original, FenceSide side) {
  const ByteRange span = original.geometry().Span(SizeOf(original.type()));
  original_ = {original.bytes() + span.begin, static_cast<size_t>(span.size())};
  const size_t room = __builtin_align_up(original_.size() + 1, kFenceBytes);
  const size_t total = room + 2 * kFenceBytes;
  void* const pages = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pages_ = {static_cast<std::byte*>(pages), total};
  if (pages == MAP_FAILED || mprotect(&pages_[kFenceBytes], room, PROT_READ | PROT_WRITE) != 0) {
    std::perror("cannot map guard pages");
    std::abort();
  }
  copy_ = &pages_[kFenceBytes + (side == FenceSide::kEnd ? room - original_.size() : 0)];
  std::ranges::copy(original_, copy_);
  view_ = {copy_ - span.begin, original.type(), original.geometry()};
  if (!original.writable()) original_ = {};
}

Fenced::~Fenced() {
  std::copy_n(copy_, original_.size(), original_.begin());
  munmap(pages_.data(), pages_.size());
}

}  // namespace weft
