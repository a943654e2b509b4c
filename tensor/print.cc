module;

#include <charconv>
#include <cstdint>
#include <iterator>
#include <string>

module weft.tensor.print;

import weft.tensor.data_type;

namespace weft {
namespace {

constexpr int64_t kMostPerAxis = 8;
constexpr int64_t kAtEachEnd = 3;
constexpr int kMostValues = 512;

// Floats get the fewest digits that tell them from their neighbours.
std::string Number(DataType type, long double value) {
  if (!IsFloat(type)) {
    return value < 0 ? absl::StrCat(static_cast<int64_t>(value))
                     : absl::StrCat(static_cast<uint64_t>(value));
  }
  char text[32];
  return {text, type == DataType::kF64
                    ? std::to_chars(text, std::end(text), static_cast<double>(value)).ptr
                    : std::to_chars(text, std::end(text), static_cast<float>(value)).ptr};
}

struct Printer {
  void Print(int axis) {
    if (axis < 0) {
      text += Number(type, element(at));
      ++printed;
      return;
    }
    const int64_t extent = shape[axis];
    text += '[';
    for (at[axis] = 0; at[axis] < extent; ++at[axis]) {
      if (at[axis] > 0) text += ", ";
      if (printed >= kMostValues) {
        text += "...";
        break;
      }
      if (extent > kMostPerAxis && at[axis] == kAtEachEnd) {
        text += "..., ";
        at[axis] = extent - kAtEachEnd;
      }
      Print(axis - 1);
    }
    text += ']';
  }

  DataType type;
  const Shape& shape;
  absl::FunctionRef<long double(const Coordinates&)> element;
  std::string text;
  Coordinates at = {};
  int printed = 0;
};

}  // namespace

std::string PrintElements(DataType type, const Shape& shape, Layout layout,
                          absl::FunctionRef<long double(const Coordinates&)> element) {
  Printer printer{type, shape, element, absl::StrCat(type, " ", shape, " ", layout, " ")};
  if (shape.empty()) return printer.text + "[]";
  printer.Print(shape.rank() - 1);
  return printer.text;
}

}  // namespace weft
