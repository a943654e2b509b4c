module;

#include <cstdint>
#include <memory>
#include <utility>

export module weft.gles.buffer;

export import weft.gles.context;
import weft.gles.device;

export namespace weft::gles {

// Allocations are rounded up to this many bytes, so a shader may load any vec4 that holds an
// element.
inline constexpr int64_t kBufferGranule = 16;

// Bytes on the GPU. Copies share them, and keep the context alive.
class Buffer {
 public:
  Buffer() = default;

  // Zeroed bytes. ResourceExhausted if they cannot be had, or exceed one storage block.
  static absl::StatusOr<Buffer> Create(const Context& context, int64_t size);

  // At least `size` bytes with any contents, from the context's pool, to which they return with the
  // last copy of the result. They may be dropped as soon as the work that uses them is submitted.
  static absl::StatusOr<Buffer> Temporary(const Context& context, int64_t size);

  // A GL buffer of the application's, which must outlive the result, and whose size must be a
  // multiple of kBufferGranule. Wrap it once: barriers are tracked by Buffer. If the application's
  // own shaders write it, issuing the barrier after them is the application's job.
  static absl::StatusOr<Buffer> Wrap(const Context& context, uint32_t gl_name);

  // Makes what weft has written visible to the application's GL calls, with no copy, and returns
  // the buffer's GL name. `barrier_bits` name the consumer, as in glMemoryBarrier. Hand it over
  // before each use, so that weft's next write waits for that use.
  absl::StatusOr<uint32_t> HandOver(uint32_t barrier_bits) const;

  inline const Context& context() const { return context_; }
  inline int64_t size() const { return storage_ == nullptr ? 0 : storage_->size; }

  inline explicit operator bool() const { return storage_ != nullptr; }
  friend inline bool operator==(const Buffer& a, const Buffer& b) {
    return a.storage_ == b.storage_;
  }

  // The storage must go before the context that it is in, so assignment cannot be memberwise.
  Buffer(const Buffer&) = default;
  Buffer(Buffer&&) = default;
  inline Buffer& operator=(Buffer other) noexcept {
    std::swap(context_, other.context_);
    std::swap(storage_, other.storage_);
    return *this;
  }

  // For the rest of weft.gles.
  Buffer(Context context, std::shared_ptr<internal::Storage> storage)
      : context_(std::move(context)), storage_(std::move(storage)) {}
  inline const std::shared_ptr<internal::Storage>& storage() const { return storage_; }

 private:
  Context context_;
  std::shared_ptr<internal::Storage> storage_;
};

// Frees the temporary and staging buffers that the context keeps for reuse.
absl::Status TrimPools(const Context& context);

}  // namespace weft::gles
