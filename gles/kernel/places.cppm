// Columns and rows in GLSL: where maps and borders take them.
module;

#include <array>
#include <bit>
#include <cstdint>

export module weft.gles.kernel.places;

export import weft.gles.kernel.structure;
export import weft.gles.kernel.writer;

export namespace weft::gles::internal {

// The position base * step + offset. Places with one base are a known distance apart, which is what
// lets the pixels of a block share their loads and their fused stages.
struct Place {
  Term base;
  int64_t step = 1;
  int64_t offset = 0;

  Term Start() const { return step == 1 ? base : Cat(base, " * ", step); }
  Term Position() const { return offset == 0 ? Start() : Cat("(", Start(), " + ", offset, ")"); }
};

// A column and a row.
using Point = std::array<Place, 2>;

// Division by a multiplication, as GPUs have none for integers: for 0 <= n < 2^31, n / value is
// (2 * n * factor()) >> (32 + shift()).
class Divisor {
 public:
  constexpr explicit Divisor(int64_t value) : value_(value) {}

  constexpr int shift() const { return std::bit_width(value_ - 1); }
  constexpr uint32_t factor() const { return (uint64_t{1} << (31 + shift())) / value_ + 1; }

 private:
  uint64_t value_;
};

// One axis of one operand, which is counted through the graph.
struct OperandAxis {
  int32_t operand;
  int axis;
};

// Where the operand's map takes `place`.
Place Mapped(Writer& writer, const Place& place, Reading reading, const AxisMap& map,
             OperandAxis of);

// The place within `image` that stands in for `place`.
Place Resolved(Writer& writer, const Place& place, BorderCode code, kernel::ImageId image,
               OperandAxis of);

// Whether `place` is within `image`.
Term Inside(Writer& writer, const Place& place, kernel::ImageId image, int axis);

}  // namespace weft::gles::internal
