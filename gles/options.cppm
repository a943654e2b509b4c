// What a context is asked to be, and what it turns out to be.
module;

#include <array>
#include <cstdint>
#include <string>

export module weft.gles.options;

import weft.gles.driver;

export namespace weft::gles {

// What a shader may use. The defaults are what every OpenGL ES 3.1 driver guarantees.
struct Limits {
  int storage_blocks = 4;  // In one shader.
  // Also the largest buffer. It is under 2^31, so byte offsets fit in a GLSL int.
  int64_t storage_block_bytes = int64_t{1} << 27;
  int group_invocations = 128;
  std::array<int, 3> group_size = {128, 128, 64};
  std::array<int, 3> group_count = {65535, 65535, 65535};
  int shared_bytes = 16384;
  int uniform_words = 1024;
};

// How the host reaches a buffer's bytes.
enum class Transfers {
  kAuto,    // Direct on GPUs known to share the host's memory, and staged on others.
  kDirect,  // Maps the buffer itself. A discrete GPU then moves it to slow memory for good.
  kStaged,  // Copies through a second buffer.
};

// For Context::Create and Context::Adopt.
struct ContextOptions {
  // An index into ListDevices(). By default, the first hardware GPU, or else a software renderer.
  int device = -1;

  // Enforces the default Limits and uses no extension, so that code tested on one GPU fits all.
  // Setting the environment variable WEFT_GLES_MINIMUM to 1 does the same for every context.
  bool minimum = false;

  // Releases the context after every call, so that threads can take turns with no Release(). Each
  // call or Batch then pays for two eglMakeCurrent.
  bool any_thread = false;

  Transfers transfers = Transfers::kAuto;

  // How long a blocking call waits for the GPU before it gives DeadlineExceeded.
  double timeout_seconds = 60;

  // A folder in which compiled programs are kept between runs; none if empty.
  std::string program_cache = {};

  // Replaces the system's EGL and GL functions. It is copied.
  const Driver* driver = nullptr;
};

// What a context runs on. The first three are the strings of glGetString.
struct DeviceInfo {
  std::string renderer;
  std::string vendor;
  std::string version;
  bool software = false;  // Its times are a CPU's.
  bool minimum = false;   // As in ContextOptions.
  bool staged = false;    // What Transfers came to.
  Limits limits;
  std::string extensions;  // Separated by spaces; none in the minimum mode.
};

// Counts since the context was made.
struct Statistics {
  int64_t compiles = 0;  // From source.
  int64_t programs_from_disk = 0;
  int64_t dispatches = 0;
  int64_t barriers = 0;
  int64_t buffer_allocations = 0;
  int64_t bytes_uploaded = 0;
  int64_t bytes_downloaded = 0;
};

}  // namespace weft::gles
