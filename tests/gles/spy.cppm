// A driver that passes calls on to the system's, records them, and fails on request.
module;

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

export module weft.tests.gles.spy;

export import weft.gles.driver;

export namespace weft::gles {

// Only one may exist at a time, and it must outlive the contexts that use its driver.
class Spy {
 public:
  Spy();
  Spy(const Spy&) = delete;
  Spy& operator=(const Spy&) = delete;
  ~Spy();

  // After `skip` more calls whose names start with `prefix`, the next does nothing, returns zero
  // and raises the GL `error`, if any. Calls that only free things or ask for errors are spared.
  void Fail(std::string_view prefix, uint32_t error, int64_t skip = 0);

  // Whether that has happened.
  bool failed() const { return prefix_.empty(); }

  // The dispatches, barriers, copies and maps since the last call, as in "dispatch storage map".
  std::string TakeTrace();

  // Contexts, buffers, shaders, programs and fences that have been made and not deleted.
  int64_t objects() const { return objects_; }

  Driver driver;

 private:
  friend struct Hooks;

  std::string prefix_;
  uint32_t error_ = 0;
  uint32_t pending_error_ = 0;
  int64_t skip_ = 0;
  int64_t objects_ = 0;
  std::vector<const char*> trace_;
};

}  // namespace weft::gles
