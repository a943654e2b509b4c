// The primitive operations in GLSL.
module;

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

export module weft.gles.kernel.arithmetic;

export import weft.gles.kernel.writer;
export import weft.kernel.reach;

export namespace weft::gles::internal {

// A kernel's value. GLSL has only 32-bit integers, so a narrower one is held in an int, and its
// upper bits are cleared only when `range` does not fit its type and something depends on them.
struct Number : Term {
  DataType type;
  kernel::Interval range;
  bool whole = false;  // Of a float: it has no fraction.
};

// How a value came about. One that was extracted from a word has kTap, and as its operands that
// word and the constant shift.
struct Origin {
  kernel::Op op;
  std::vector<Number> operands;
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
  Number Extract(DataType type, const Term& word, int shift);

  // The element that an int of the uniform holds as ToBits.
  Number FromUniform(DataType type, const Term& word);

  // The value's bits as a uint, of which only those of its type count.
  static Term Bits(const Number& number);

  Number Apply(kernel::Op op, DataType type, std::span<const Number> operands);

  // The same value, within the range of its type.
  Number Wrapped(const Number& number);

  // A named value of `type`, about whose range nothing more is known.
  Number Let(DataType type, const Term& expression);

  // Null for a constant, and for a value that no primitive gave.
  const Origin* OriginOf(const Term& value) const;

 private:
  Number Noted(Number result, kernel::Op op, std::span<const Number> operands);
  Number Select(DataType type, std::span<const Number> x);
  Number Let(DataType type, const Term& expression, const kernel::Interval& range);
  Number Convert(DataType type, const Number& from);
  Number Divide(kernel::Op op, const Number& a, const Number& b);
  Number OnFloats(kernel::Op op, std::span<const Number> x);

  Writer& writer_;
  bool precise_;
  std::map<std::string, Origin> origins_;
};

}  // namespace weft::gles::internal
