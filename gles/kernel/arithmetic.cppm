// The primitive operations in GLSL.
module;

#include <cstdint>
#include <span>
#include <string_view>

export module weft.gles.kernel.arithmetic;

export import weft.gles.kernel.writer;
export import weft.kernel.reach;

export namespace weft::gles::internal {

// A kernel's value. GLSL has only 32-bit integers, so a narrower one is held in an int, and its
// upper bits are cleared only when `range` does not fit its type and something depends on them.
struct Number : Term {
  DataType type;
  kernel::Interval range;
};

class Arithmetic {
 public:
  // `precise` says whether the driver has that qualifier, which is the cheaper way to keep float
  // operations as they are written.
  Arithmetic(Writer& writer, bool precise) : writer_(writer), precise_(precise) {}

  static std::string_view TypeName(DataType type);
  static Number Constant(DataType type, uint32_t bits);

  // The element whose bits start `shift` bits into the uint `word`.
  Number Extract(DataType type, const Term& word, const Term& shift);

  // The value's bits as a uint, of which only those of its type count.
  static Term Bits(const Number& number);

  Number Apply(kernel::Op op, DataType type, std::span<const Number> operands);

  // The same value, within the range of its type.
  Number Wrapped(const Number& number);

  // A named value of `type`, about whose range nothing more is known.
  Number Let(DataType type, const Term& expression);

 private:
  Number Let(DataType type, const Term& expression, const kernel::Interval& range);
  Number Convert(DataType type, const Number& from);
  Number Divide(kernel::Op op, const Number& a, const Number& b);
  Number OnFloats(kernel::Op op, std::span<const Number> x);

  Writer& writer_;
  bool precise_;
};

}  // namespace weft::gles::internal
