// The steps by which bytes of a buffer reach the host and return. Call them from within
// Device::Run.
module;

#include <cstddef>
#include <cstdint>
#include <memory>

export module weft.gles.transfer;

export import weft.gles.device;
export import weft.gles.view;

export namespace weft::gles::internal {

// What the host does with the bytes.
enum class Access {
  kRead,
  kWrite,
  kReadWrite,
  kSnapshot,  // Reads a copy, so that the buffer stays free for more work.
};

// Copy, as a step of a transfer. Unlike a dispatch of the caller's, it does not make the thread
// keep the context.
absl::Status Rearrange(const AnyView& source, const AnyView& destination);

// One mapping's course. It does not keep its device alive, so that the device can hold one that is
// yet to be closed.
class Transfer {
 public:
  // Starts fetching `range` of the view's buffer, unless the access is kWrite. The range holds at
  // least the view, and is not empty.
  static absl::StatusOr<Transfer> Begin(const AnyView& view, ByteRange range, Access access);

  // Whether a staged fetch has finished.
  absl::StatusOr<bool> Arrived() const;

  // Waits for the bytes, and returns the address of the range's first.
  absl::StatusOr<std::byte*> Open(double seconds);

  // Sends back what was written, and frees the buffer. Call it once, whether or not Open succeeded.
  absl::Status Close() const;

  inline const ByteRange& range() const { return range_; }

 private:
  Transfer() = default;

  inline Device& device() const { return view_.context().device(); }
  inline Storage& storage() const { return *view_.buffer().storage(); }
  inline bool writes() const { return access_ == Access::kWrite || access_ == Access::kReadWrite; }
  // Staging holds the bytes at the same alignment as the buffer does.
  inline int64_t lead() const { return range_.begin % 64; }
  bool ReplacesRange() const;
  bool ReplacesBuffer() const;
  absl::StatusOr<std::byte*> OpenDirect(double seconds);
  absl::StatusOr<std::byte*> OpenStaged(double seconds);
  absl::Status CloseStaged() const;

  AnyView view_;
  ByteRange range_;
  Access access_ = Access::kRead;
  bool open_ = false;
  std::shared_ptr<Storage> staging_;  // Null if the buffer itself is mapped.
};

}  // namespace weft::gles::internal
