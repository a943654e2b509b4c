module;

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

export module weft.tensor.memory;

export import weft.tensor.status;

export namespace weft {

// The alignment of all memory that weft allocates: a cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

// Owned host memory, aligned and zeroed. Moving it keeps its address.
class AlignedBytes {
 public:
  AlignedBytes() = default;

  // ResourceExhausted if the memory cannot be had.
  static absl::StatusOr<AlignedBytes> Allocate(int64_t size);

  // Null until allocated.
  inline std::byte* data() const {
    auto* const block = static_cast<std::byte*>(block_.get());
    return block == nullptr ? nullptr : __builtin_align_up(block, kAlignment);
  }

  template <class T>
  inline T* as() const {
    return reinterpret_cast<T*>(data());
  }

 private:
  struct Free {
    inline void operator()(void* block) const { std::free(block); }
  };

  std::unique_ptr<void, Free> block_;
};

}  // namespace weft
