module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "tensor/status_macros.h"

module weft.tensor.npy_header;

namespace weft::npy {
namespace {

struct TypeCode {
  std::string_view code;
  DataType type;
};

constexpr TypeCode kTypeCodes[] = {
    {"u1", DataType::kU8},  {"i1", DataType::kS8},  {"u2", DataType::kU16}, {"i2", DataType::kS16},
    {"u4", DataType::kU32}, {"i4", DataType::kS32}, {"u8", DataType::kU64}, {"i8", DataType::kS64},
    {"f2", DataType::kF16}, {"f4", DataType::kF32}, {"f8", DataType::kF64}, {"b1", DataType::kU8}};

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::CEscape(text.substr(0, 24)), "\"");
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  absl::StatusOr<Header> Dictionary() {
    Header header;
    std::vector<std::string_view> keys;
    if (!Take("{")) return Expected("a dictionary");
    while (!Take("}")) {
      WEFT_ASSIGN_OR_RETURN(const std::string_view key, String("a key"));
      if (std::ranges::count(keys, key) > 0) return Expected("each key once");
      keys.push_back(key);
      if (!Take(":")) return Expected("a colon");
      WEFT_RETURN_IF_ERROR(Value(key, header));
      if (!Take(",") && !rest_.starts_with('}')) return Expected("a comma");
    }
    if (keys.size() != 3) return Expected("the keys descr, fortran_order and shape before it");
    if (!absl::StripLeadingAsciiWhitespace(rest_).empty()) return Expected("only spaces");
    return header;
  }

 private:
  absl::Status Expected(std::string_view what) const {
    return absl::InvalidArgumentError(
        absl::StrCat("the header has ", Quoted(rest_), "; expected ", what));
  }

  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  absl::StatusOr<std::string_view> String(std::string_view what) {
    for (const std::string_view quote : {"'", "\""}) {
      if (!Take(quote)) continue;
      const size_t length = rest_.find(quote);
      if (length == std::string_view::npos) return Expected("a closing quote");
      const std::string_view text = rest_.substr(0, length);
      rest_.remove_prefix(length + 1);
      return text;
    }
    return Expected(what);
  }

  absl::Status Value(std::string_view key, Header& header) {
    if (key == "descr") return Type(header);
    if (key == "shape") return Extents(header);
    if (key != "fortran_order") {
      return absl::InvalidArgumentError(absl::StrCat("the header has the key ", Quoted(key),
                                                     "; expected descr, fortran_order or shape"));
    }
    header.fortran_order = Take("True");
    return header.fortran_order || Take("False") ? absl::OkStatus() : Expected("True or False");
  }

  absl::Status Type(Header& header) {
    WEFT_ASSIGN_OR_RETURN(const std::string_view descr, String("a type without fields"));
    const bool has_order = descr.find_first_of("<>|=") == 0;
    const auto* known = std::ranges::find(kTypeCodes, descr.substr(has_order), &TypeCode::code);
    if (known == std::end(kTypeCodes)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the type is ", Quoted(descr),
                       "; expected bool, or an integer or float of up to 64 bits"));
    }
    header.type = known->type;
    header.big_endian = descr[0] == '>';
    return absl::OkStatus();
  }

  absl::Status Extents(Header& header) {
    if (!Take("(")) return Expected("a tuple");
    std::vector<int64_t> extents;
    while (!Take(")")) {
      const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (!absl::SimpleAtoi(digits, &extents.emplace_back())) {
        return Expected("an extent from 0 to 2^63 - 1");
      }
      rest_.remove_prefix(digits.size());
      Take("L");  // Python 2 wrote its long integers so.
      if (!Take(",") && !rest_.starts_with(')')) return Expected("a comma");
    }
    if (extents.empty()) extents.push_back(1);
    std::ranges::reverse(extents);
    WEFT_ASSIGN_OR_RETURN(header.shape, Shape::FromExtents(extents));
    return absl::OkStatus();
  }

  std::string_view rest_;
};

}  // namespace

absl::StatusOr<Header> ParseHeader(std::string_view text) { return Parser(text).Dictionary(); }

absl::StatusOr<std::string> FormatHeader(DataType type, const Shape& shape) {
  const auto* known = std::ranges::find(kTypeCodes, StorageType(type), &TypeCode::type);
  if (known == std::end(kTypeCodes)) {
    return absl::InvalidArgumentError(
        absl::StrCat("view has type ", type, "; expected one that NumPy has"));
  }
  std::string text = absl::StrCat("{'descr': '", SizeOf(type) == 1 ? "|" : "<", known->code,
                                  "', 'fortran_order': False, 'shape': (");
  for (int axis = shape.rank() - 1; axis > 0; --axis) absl::StrAppend(&text, shape[axis], ", ");
  return absl::StrCat(text, shape[0], shape.rank() > 1 ? "" : ",", "), }");
}

}  // namespace weft::npy
