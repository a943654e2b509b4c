module;

#include <memory>
#include <utility>

export module weft.kernel.recycled;

export namespace weft::kernel {

// A T that the calling thread had before, if there is one, and keeps afterwards. Its vectors hold
// on to their capacity, which is why a repeated run allocates nothing.
template <class T>
class Recycled {
 public:
  inline Recycled() : object_(std::move(Spare())) {
    if (object_ == nullptr) object_ = std::make_unique<T>();
  }
  Recycled(const Recycled&) = delete;
  Recycled& operator=(const Recycled&) = delete;
  inline ~Recycled() { Spare() = std::move(object_); }

  inline T& operator*() const { return *object_; }
  inline T* operator->() const { return object_.get(); }

 private:
  static inline std::unique_ptr<T>& Spare() {
    thread_local std::unique_ptr<T> spare;
    return spare;
  }

  std::unique_ptr<T> object_;
};

}  // namespace weft::kernel
