// From source text to a linked GL program, once. Call everything here from within Device::Run.
module;

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

export module weft.gles.linker;

import weft.gles.device;

export namespace weft::gles::internal {

// A GL program, and what a dispatch needs to know of its interface.
struct Linked {
  const Device* device = nullptr;  // Null once the device is gone.
  std::string source;
  uint32_t name = 0;
  std::array<int, 3> group_size = {};
  int bindings = 0;  // One more than the highest that a storage block has.
  int uniform_location = -1;
  bool signed_uniform = false;
  // What GL holds for it, unless Device::errors has moved on from `uniforms_set_at`.
  mutable std::vector<uint32_t> uniforms;
  mutable int64_t uniforms_set_at = -1;
};

// A device's programs, which it deletes.
class Linker {
 public:
  explicit Linker(Device& device);
  ~Linker();

  absl::StatusOr<std::shared_ptr<const Linked>> Get(std::string_view source);

 private:
  struct Programs;

  Device& device_;
  std::unique_ptr<Programs> programs_;
};

}  // namespace weft::gles::internal
