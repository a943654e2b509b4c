// A kernel with its types erased: all that the typed layer hands to the back ends, which are
// compiled once. The jobs are what the back ends hand back to it.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

export module weft.kernel.code;

export import weft.kernel.access;
export import weft.kernel.reach;

export namespace weft::kernel {

// The most arguments (images, parameters and tables together) and outputs of one kernel.
inline constexpr int kMaxArguments = 16;
inline constexpr int kMaxOutputs = 8;

// How a kernel reads an argument. The first two are images.
enum class ArgumentKind : uint8_t { kTaps, kSamples, kParameter, kTable };

// What a kernel's signature says of one argument.
struct ArgumentSpec {
  ArgumentKind kind;
  DataType type;
  int channels = 0;  // As in Point, which is kTaps with radius 0.
  std::array<int, 2> radius = {};
};

// The same for an output.
struct OutputSpec {
  DataType type;
  int channels;  // 0 if it has as many as the inputs.
};

// A parameter's bits, or a table's elements.
struct Uniform {
  const void* elements;
  uint32_t bits_or_size;
};

// A whole image, for SIMD code that reads at computed coordinates.
struct Sampler {
  // Where lanes can be read at 32-bit offsets from `origin`. Everything else takes `read`.
  enum Reach : uint8_t { kNowhere, kInside, kClampedBeyond, kConstantBeyond };

  const std::byte* origin;
  Reach reach;
  uint32_t constant;
  // The pixels that exist. Axis 0 is x.
  std::array<int32_t, 2> first;
  std::array<int32_t, 2> last;
  std::array<int32_t, 2> stride;
  int32_t channel_stride;
  // Reads an element anywhere, through the border, as ToBits.
  uint32_t (*read)(const Sampler& self, int32_t x, int32_t y, int32_t channel);
};

// In row r of a job, tap (dx, dy) of the first element is at rows[r * row_step + dy] + offsets[dx].
// offsets[0] is 0, and borders are already in place.
struct TapSource {
  const std::byte* const* rows;
  int64_t row_step;
  const int64_t* offsets;
};

// One argument of a RowJob. Its ArgumentKind says which member counts.
union RowArgument {
  TapSource taps;
  const Sampler* sampler;
  Uniform uniform;
};

// A rectangle of work for SIMD code: rows `top` to `bottom` and units `first` to `end`, the ends
// excluded. A unit is a pixel if the kernel reads or writes whole pixels, and an element otherwise.
// Where those are less than a vector, it redoes units before `first`. Outputs overlap no input.
struct RowJob {
  int64_t top;
  int64_t bottom;
  int64_t first;
  int64_t end;
  bool rows_adjoin;  // Every TapSource has a row_step of 1.
  bool streams;      // Stores go around the caches. Every row then starts and ends on a cache line.
  std::array<RowArgument, kMaxArguments> arguments;
  std::array<std::byte* const*, kMaxOutputs> outputs;

  // Only for a kernel that takes a Position. The first two have an entry for each unit.
  const int32_t* xs;
  const int32_t* channels;
  const int32_t* ys;
  int32_t first_channel;
  int32_t batch;
  int32_t width;
  int32_t height;

  // Only for HandWritten rows, which always get whole rows: memory that lasts from job to job, and
  // whether the last job that used it ended on the row before this one's first.
  std::byte* state;
  bool resumes;
};

// Does a job.
using RowFunction = void (*)(const RowJob&);

// A kernel's row loop for one instruction set.
struct SimdCode {
  RowFunction rows;
  int lanes;
  int block_rows;  // How many adjoining rows it computes at once.
};

// For registers of 16, 32 and 64 bytes.
using SimdForms = std::array<SimdCode, 3>;

// Replaces a kernel's SIMD form with another algorithm that gives the same result. See CompileRows.
struct HandWritten {
  const SimdForms* simd = nullptr;
  int64_t state_bytes = 0;
  int64_t state_bytes_per_unit = 0;

  friend bool operator==(const HandWritten&, const HandWritten&) = default;
};

// One unit for the scalar form. Elements travel as ToBits.
struct ScalarJob {
  // Reads a tap at offset (x, y), or a sample at (x, y).
  absl::FunctionRef<uint32_t(int argument, int32_t x, int32_t y, int channel)> read;
  std::span<const Uniform> uniforms;
  std::array<int32_t, 6> coordinates;  // By Coordinate.
  uint32_t* results;                   // In the order of Trace::results.
};

// A kernel for one list of argument types, in all its forms. It has static storage.
struct Code {
  std::span<const ArgumentSpec> arguments;
  std::span<const OutputSpec> outputs;
  bool takes_position;
  bool whole_pixels;
  bool unrolled;  // See BasicKernel::Unrolled.
  SimdForms simd;
  // If not null, a form for one-channel images that are all read at every second column.
  const SimdForms* paired_simd;
  void (*scalar)(const ScalarJob&);
  // Traces the kernel on the first call. Its address identifies the kernel for as long as the
  // process lives.
  const Analysis& (*analysis)();
};

}  // namespace weft::kernel
