// NumPy's .npy files, for comparing a kernel with NumPy or PyTorch.
//
// NumPy lists the slowest axis first, so the axes are reversed: an array of shape (H, W, C) is the
// tensor {C, W, H}, whose layout is NHWC. A file does not record a layout, so readers are told one.
module;

#include <cstddef>
#include <span>
#include <string>

export module weft.tensor.npy;

export import weft.tensor.host_tensor;

export namespace weft {

// The dense tensor in a regular file that `numpy.save` wrote: any version, either byte order, C or
// Fortran order. Integers and floats keep their type, bool becomes u8, and a scalar has shape {1}.
//
// Other types and more than six axes are refused. So is a header that disagrees with the file's
// length, before any memory is allocated for the data.
absl::StatusOr<AnyTensor> ReadNpy(const std::string& path, Layout layout = Layout::kNchw);

// The same for a file's contents.
absl::StatusOr<AnyTensor> ParseNpy(std::span<const std::byte> file, Layout layout = Layout::kNchw);

// Writes a view with any strides, in C order. Quantised values are written as stored; bf16, which
// NumPy lacks, is refused. A failure leaves no partial file, and an older one as it was.
absl::Status WriteNpy(const std::string& path, const AnyView& view);

}  // namespace weft
