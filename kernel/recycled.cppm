module;

#include <memory>
#include <utility>

export module weft.kernel.recycled;

import weft.iterate.per_thread;

export namespace weft::kernel {

// A T that the calling thread had before, if there is one, and keeps afterwards. Its vectors hold
// on to their capacity, which is why a repeated run allocates nothing.
template <class T>
class Recycled {
 public:
  inline Recycled() {
    if (Owner* const spare = PerThread<Owner>()) object_ = std::move(*spare);
    if (object_ == nullptr) object_ = std::make_unique<T>();
  }
  Recycled(const Recycled&) = delete;
  Recycled& operator=(const Recycled&) = delete;
  inline ~Recycled() {
    if (Owner* const spare = PerThread<Owner>()) *spare = std::move(object_);
  }

  inline T& operator*() const { return *object_; }
  inline T* operator->() const { return object_.get(); }

 private:
  using Owner = std::unique_ptr<T>;

  Owner object_;
};

}  // namespace weft::kernel
