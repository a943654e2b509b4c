// The text at the start of a .npy file, which is a Python dictionary.
module;

#include <string>
#include <string_view>

export module weft.tensor.npy_header;

export import weft.tensor.data_type;
export import weft.tensor.shape;

export namespace weft::npy {

// What the dictionary says of the array.
struct Header {
  DataType type = DataType::kUnknown;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;  // In weft's order, which is the reverse of the file's.
};

// An error names the key or the character that is wrong, or the type that weft lacks.
absl::StatusOr<Header> ParseHeader(std::string_view text);

// The dictionary for a little-endian array in C order.
absl::StatusOr<std::string> FormatHeader(DataType type, const Shape& shape);

}  // namespace weft::npy
