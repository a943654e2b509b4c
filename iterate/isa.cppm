// The instruction set that weft's CPU code uses. It is the best that the machine has, unless a test
// or a benchmark forces another.
module;

#include <cstdint>
#include <span>
#include <string>

export module weft.iterate.isa;

export import weft.tensor.status;

export namespace weft {

// The instruction sets for which weft's CPU code is compiled.
enum class Isa : uint8_t {
  kSse2,
  kAvx2,        // With FMA, F16C and BMI2.
  kAvx512,      // F, BW, DQ and VL.
  kAvx512Vnni,  // Ice Lake, Zen 4 and later.
  kNeon,
  kNeonDot,  // With the 8-bit dot products.
};

// Those that this machine can run, from the baseline to the best.
std::span<const Isa> SupportedIsas();

// The one that operators use now.
Isa ActiveIsa();

// Makes the whole process use `isa`, or fails if the machine lacks it. No operator may be running.
absl::Status ForceIsa(Isa isa);

// Forces a supported instruction set while this object lives.
class ScopedIsa {
 public:
  explicit ScopedIsa(Isa isa);
  ScopedIsa(const ScopedIsa&) = delete;
  ScopedIsa& operator=(const ScopedIsa&) = delete;
  ~ScopedIsa();

 private:
  Isa outer_;
};

// "SSE2", "AVX-512" and so on.
std::string ToString(Isa isa);

}  // namespace weft
