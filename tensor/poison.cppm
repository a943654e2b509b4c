module;

#include <cstddef>
#include <span>

#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#endif

export module weft.tensor.poison;

export namespace weft {

// Makes AddressSanitizer report any access to `block` outside its part `usable`. Otherwise the
// spare bytes of an aligned or a reused block would hide small overruns.
inline void PoisonAllBut([[maybe_unused]] std::span<std::byte> block,
                         [[maybe_unused]] std::span<std::byte> usable) {
#if __has_feature(address_sanitizer)
  std::byte* const end = usable.data() + usable.size();
  __asan_poison_memory_region(block.data(), usable.data() - block.data());
  __asan_poison_memory_region(end, block.data() + block.size() - end);
  __asan_unpoison_memory_region(usable.data(), usable.size());
#endif
}

}  // namespace weft
