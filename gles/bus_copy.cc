module;

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#endif

module weft.gles.bus_copy;

import weft.iterate.copy;
import weft.iterate.executor;

namespace weft::gles::internal {
namespace {

using Vector = char __attribute__((vector_size(16)));

constexpr int64_t kLineBytes = 64;
constexpr int64_t kBlockBytes = 1 << 16;

Vector Load(const std::byte* from) {
  Vector bytes;
  std::memcpy(&bytes, from, sizeof(bytes));
  return bytes;
}

#ifdef __x86_64__
[[gnu::target("clflushopt")]] void Evict(const std::byte* block) {
  static const bool kSupported = [] {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_CLFLUSHOPT) != 0;
  }();
  if (!kSupported) return;
  for (int64_t at = 0; at < kBlockBytes; at += kLineBytes) __builtin_ia32_clflushopt(block + at);
}
#else
void Evict(const std::byte*) {}
#endif

// Where the copy is one of plain bytes, all threads call `copy_block` on blocks that start on a
// cache line of the destination.
absl::Status CopyBlocks(const weft::AnyView& from, const weft::AnyView& to,
                        void (*copy_block)(const std::byte*, Vector*)) {
  const int size = SizeOf(to.type());
  if (from.type() != to.type() || !from.geometry().IsDense(size) || !to.geometry().IsDense(size)) {
    return weft::Copy(from, to);
  }
  const int64_t total = to.shape().element_count() * size;
  const int64_t head =
      std::min<int64_t>(total, __builtin_align_up(to.bytes(), kLineBytes) - to.bytes());
  const int64_t blocks = (total - head) / kBlockBytes;
  const int64_t tail = head + blocks * kBlockBytes;
  std::memcpy(to.bytes(), from.bytes(), head);
  std::memcpy(to.bytes() + tail, from.bytes() + tail, total - tail);
  ParallelFor(blocks, [&](int64_t block) {
    const int64_t at = head + block * kBlockBytes;
    copy_block(from.bytes() + at, reinterpret_cast<Vector*>(to.bytes() + at));
    std::atomic_thread_fence(std::memory_order_seq_cst);
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status CopyToStaging(const weft::AnyView& source, const weft::AnyView& staging) {
  return CopyBlocks(source, staging, [](const std::byte* from, Vector* to) {
    for (size_t at = 0; at < kBlockBytes; at += sizeof(Vector)) {
      __builtin_nontemporal_store(Load(from + at), to++);
    }
  });
}

absl::Status CopyFromStaging(const weft::AnyView& staging, const weft::AnyView& destination) {
  return CopyBlocks(staging, destination, [](const std::byte* from, Vector* to) {
    for (size_t at = 0; at < kBlockBytes; at += sizeof(Vector)) *to++ = Load(from + at);
    Evict(from);
  });
}

}  // namespace weft::gles::internal
