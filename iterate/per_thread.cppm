export module weft.iterate.per_thread;

export namespace weft {

// The calling thread's one T, or null once the thread has destroyed it. That happens before the
// destructors of statics run, and those may still call operators.
template <class T>
inline T* PerThread() {
  thread_local bool destroyed = false;
  struct Slot {
    ~Slot() { destroyed = true; }
    T value;
  };
  if (destroyed) [[unlikely]]
    return nullptr;
  thread_local Slot slot;
  return &slot.value;
}

}  // namespace weft
