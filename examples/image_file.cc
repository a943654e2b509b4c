module;

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.examples.image_file;

import weft.iterate.copy;
import weft.tensor.file;
import weft.tensor.memory;

namespace weft::examples {
namespace {

using Bytes = std::span<const uint8_t>;
using Image = Tensor<uint8_t>;

// A small file can claim any size, so this is checked before anything is allocated.
constexpr int64_t kMaxPixels = int64_t{1} << 30;

absl::StatusOr<Image> NewImage(const FeatureShape& size) {
  if (size.width * size.height <= kMaxPixels) return Image::CreateImage(size);
  return absl::InvalidArgumentError(
      absl::StrCat("the image is ", size.width, "x", size.height, "; the limit is 2^30 pixels"));
}

class PngReader {
 public:
  explicit PngReader(Bytes file) : rest_(file) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::StatusOr<Image> Read(Channels channels) {
    if (info_ == nullptr) return absl::ResourceExhaustedError("cannot start libpng");
    int passes = 0;
    WEFT_RETURN_IF_ERROR(Guarded([&] { passes = ReadHeader(channels); }));
    const FeatureShape size{png_get_image_width(png_, info_), png_get_image_height(png_, info_),
                            png_get_channels(png_, info_)};
    WEFT_ASSIGN_OR_RETURN(Image image, NewImage(size));
    WEFT_RETURN_IF_ERROR(Guarded([&] {
      for (int64_t row = 0; row < passes * size.height; ++row) {
        png_read_row(png_, image.data() + row % size.height * size.width * size.channels, nullptr);
      }
      png_read_end(png_, nullptr);
    }));
    return image;
  }

 private:
  // libpng fails by longjmp, so `calls` must hold nothing that has a destructor.
  absl::Status Guarded(absl::FunctionRef<void()> calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) return absl::DataLossError("bad PNG: " + error_);
    calls();
    return absl::OkStatus();
  }

  // Returns the number of passes over the rows.
  int ReadHeader(Channels channels) {
    png_set_read_fn(png_, this, Supply);
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_scale_16(png_);
    if (channels == Channels::kRgb) {
      png_set_gray_to_rgb(png_);
      png_set_strip_alpha(png_);
    }
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    return passes;
  }

  static void Supply(png_structp png, png_bytep bytes, size_t count) {
    Bytes& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file is truncated");
    std::memcpy(bytes, rest.data(), count);
    rest = rest.subspan(count);
  }

  static void Fail(png_structp png, const char* message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }

  Bytes rest_;
  std::string error_;
  png_structp png_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, [](png_structp, const char*) {});
  png_infop info_ = png_create_info_struct(png_);
};

absl::StatusOr<Image> ReadJpeg(Bytes file, Channels channels) {
  const std::unique_ptr<void, void (*)(tjhandle)> owner(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  tjhandle decoder = owner.get();
  const auto failure = [&] {
    const std::string_view cause = tj3GetErrorStr(decoder);
    const bool truncated = cause.find("Premature end") != cause.npos;
    return absl::DataLossError(
        absl::StrCat("bad JPEG: ", truncated ? "the file is truncated" : cause));
  };
  // To libjpeg a missing end is only a warning, after which it makes up grey pixels.
  if (decoder == nullptr || tj3Set(decoder, TJPARAM_STOPONWARNING, 1) != 0 ||
      tj3Set(decoder, TJPARAM_SCANLIMIT, 1000) != 0 ||
      tj3DecompressHeader(decoder, file.data(), file.size()) != 0) {
    return failure();
  }
  const bool grey =
      channels == Channels::kAsStored && tj3Get(decoder, TJPARAM_COLORSPACE) == TJCS_GRAY;
  const FeatureShape size{tj3Get(decoder, TJPARAM_JPEGWIDTH), tj3Get(decoder, TJPARAM_JPEGHEIGHT),
                          grey ? 1 : 3};
  if (size.width <= 0) return absl::DataLossError("bad JPEG: it holds no image");
  WEFT_ASSIGN_OR_RETURN(Image image, NewImage(size));
  if (tj3Decompress8(decoder, file.data(), file.size(), image.data(), 0,
                     grey ? TJPF_GRAY : TJPF_RGB) != 0) {
    return failure();
  }
  return image;
}

absl::StatusOr<Image> Decode(InputFile& file, Channels channels) {
  WEFT_ASSIGN_OR_RETURN(const AlignedBytes memory, AlignedBytes::Allocate(file.size()));
  const std::span<std::byte> whole(memory.data(), file.size());
  const size_t head = std::min<size_t>(whole.size(), 4);
  WEFT_RETURN_IF_ERROR(file.Read(whole.first(head)));
  const std::string_view magic(memory.as<char>(), head);
  const bool png = magic == "\x89PNG";
  if (!png && !magic.starts_with("\xff\xd8\xff")) {
    return absl::InvalidArgumentError(head == 0 ? "the file is empty" : "not a PNG or JPEG file");
  }
  WEFT_RETURN_IF_ERROR(file.Read(whole.subspan(head)));
  const Bytes bytes(memory.as<uint8_t>(), whole.size());
  return png ? PngReader(bytes).Read(channels) : ReadJpeg(bytes, channels);
}

}  // namespace

absl::StatusOr<Tensor<uint8_t>> ReadImage(const std::string& path, Channels channels) {
  WEFT_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  absl::StatusOr<Image> image = Decode(file, channels);
  if (image.ok()) return image;
  return absl::Status(image.status().code(), absl::StrCat(path, ": ", image.status().message()));
}

absl::Status WritePng(const std::string& path, StridedView<const uint8_t> image) {
  const FeatureShape size = image.geometry().feature_shape();
  if (image.shape().empty() || image.shape().element_count(3) != 1 || size.channels > 4 ||
      image.shape().element_count() > INT32_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the image is ", size, "; a PNG is one image of 1 to 4 channels, under 2 GiB"));
  }
  WEFT_ASSIGN_OR_RETURN(Image dense, Image::CreateImage(size));
  WEFT_RETURN_IF_ERROR(Copy(image, dense));

  constexpr png_uint_32 kFormats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                      PNG_FORMAT_RGBA};
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.width = size.width;
  header.height = size.height;
  header.format = kFormats[size.channels - 1];
  png_alloc_size_t length = PNG_IMAGE_PNG_SIZE_MAX(header);
  WEFT_ASSIGN_OR_RETURN(const AlignedBytes encoded,
                        AlignedBytes::Allocate(static_cast<int64_t>(length)));
  if (!png_image_write_to_memory(&header, encoded.data(), &length, 0, dense.data(), 0, nullptr)) {
    return absl::InternalError(header.message);
  }
  WEFT_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  WEFT_RETURN_IF_ERROR(file.Write({encoded.data(), length}));
  return file.Commit();
}

}  // namespace weft::examples
