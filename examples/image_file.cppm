// PNG and JPEG files, as 8-bit images with interleaved channels.
module;

#include <cstdint>
#include <string>

export module weft.examples.image_file;

export import weft.tensor.host_tensor;

export namespace weft::examples {

enum class Channels {
  kAsStored,  // Grey, grey and alpha, RGB or RGBA. A palette is looked up.
  kRgb,       // Grey is repeated and alpha dropped.
};

// Reads a PNG or a JPEG, told apart by its contents. 16-bit samples are rounded to 8. Gamma, colour
// profiles and EXIF orientation are not applied. An error is one line, with the path and the cause.
absl::StatusOr<Tensor<uint8_t>> ReadImage(const std::string& path,
                                          Channels channels = Channels::kAsStored);

// Writes one image of 1 to 4 channels, in any layout. A failure leaves no partial file.
absl::Status WritePng(const std::string& path, StridedView<const uint8_t> image);

}  // namespace weft::examples
