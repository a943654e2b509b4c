module;

#include <new>
#include <string_view>

export module weft.tensor.out_of_memory;

export import weft.tensor.status;

export namespace weft {

// What `work()` returns, a Status or a StatusOr, or else ResourceExhausted if a standard container
// in it cannot get its memory. It is for work whose containers grow with an argument, on the
// calling thread. In a build without exceptions such a container ends the process.
template <class Work>
inline auto UnlessOutOfMemory([[maybe_unused]] std::string_view what, Work work)
    -> decltype(work()) {
#ifdef __cpp_exceptions
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate the memory for ", what));
  }
#else
  return work();
#endif
}

}  // namespace weft
