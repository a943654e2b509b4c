#include <png.h>
#include <turbojpeg.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

import weft.examples.image_file;
import weft.reference.compare;
import weft.tensor.subview;

namespace weft::examples {
namespace {

using ::testing::ElementsAre;
using Bytes = std::vector<uint8_t>;

std::string Save(const std::string& bytes) {
  const std::string path = ::testing::TempDir() + "picture";
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

// A PNG whose rows all hold `row`. A palette has two colours.
std::string Png(int width, int height, int depth, int colour, int interlace, Bytes row) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp self, png_bytep bytes, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(self))->append(bytes, bytes + count);
  };
  png_set_write_fn(png, &file, append, nullptr);
  png_set_IHDR(png, info, width, height, depth, colour, interlace, 0, 0);
  const png_color palette[] = {{10, 20, 30}, {40, 50, 60}};
  if (colour == PNG_COLOR_TYPE_PALETTE) png_set_PLTE(png, info, palette, 2);
  std::vector<png_bytep> rows(height, row.data());
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_IDENTITY, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

// A 40x24 JPEG of the grey 100.
std::string Jpeg(bool progressive, int subsampling) {
  const Bytes pixels(size_t{40} * 24 * 3, 100);
  tjhandle encoder = tj3Init(TJINIT_COMPRESS);
  tj3Set(encoder, TJPARAM_QUALITY, 100);
  tj3Set(encoder, TJPARAM_SUBSAMP, subsampling);
  tj3Set(encoder, TJPARAM_PROGRESSIVE, progressive);
  unsigned char* bytes = nullptr;
  size_t size = 0;
  EXPECT_EQ(tj3Compress8(encoder, pixels.data(), 40, 0, 24, TJPF_RGB, &bytes, &size), 0);
  std::string file(bytes, bytes + size);
  tj3Free(bytes);
  tj3Destroy(encoder);
  return file;
}

Bytes Pixels(const std::string& file, Channels channels = Channels::kAsStored) {
  const auto image = ReadImage(Save(file), channels);
  EXPECT_OK(image);
  return image.ok() ? Bytes(image->data(), image->data() + image->shape().element_count())
                    : Bytes();
}

TEST(ImageFileTest, ReadsEveryKindOfPng) {
  EXPECT_THAT(Pixels(Png(2, 1, 1, PNG_COLOR_TYPE_GRAY, 0, {0x80})), ElementsAre(255, 0));
  EXPECT_THAT(Pixels(Png(2, 1, 4, PNG_COLOR_TYPE_PALETTE, 0, {0x10})),
              ElementsAre(40, 50, 60, 10, 20, 30));
  EXPECT_THAT(Pixels(Png(1, 1, 16, PNG_COLOR_TYPE_RGBA, 0, {1, 0, 2, 200, 128, 128, 255, 255})),
              ElementsAre(1, 3, 128, 255));
  EXPECT_THAT(Pixels(Png(3, 3, 8, PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_ADAM7, {1, 2, 3})),
              ElementsAre(1, 2, 3, 1, 2, 3, 1, 2, 3));
  const std::string translucent = Png(1, 1, 8, PNG_COLOR_TYPE_GA, 0, {7, 9});
  EXPECT_THAT(Pixels(translucent), ElementsAre(7, 9));
  EXPECT_THAT(Pixels(translucent, Channels::kRgb), ElementsAre(7, 7, 7));
}

TEST(ImageFileTest, ReadsEveryKindOfJpeg) {
  EXPECT_EQ(Pixels(Jpeg(false, TJSAMP_420)), Bytes(size_t{40} * 24 * 3, 100));
  EXPECT_EQ(Pixels(Jpeg(true, TJSAMP_444)), Bytes(size_t{40} * 24 * 3, 100));
  EXPECT_EQ(Pixels(Jpeg(true, TJSAMP_GRAY)), Bytes(size_t{40} * 24, 100));
  EXPECT_EQ(Pixels(Jpeg(false, TJSAMP_GRAY), Channels::kRgb), Bytes(size_t{40} * 24 * 3, 100));
}

TEST(ImageFileTest, NamesWhatIsWrongWithAFile) {
  EXPECT_ERROR(ReadImage("no/such.png"), "No such file");
  EXPECT_ERROR(ReadImage(Save("")), "picture: the file is empty");
  EXPECT_ERROR(ReadImage(Save("GIF89a")), "not a PNG or JPEG");
  std::string png = Png(3, 3, 8, PNG_COLOR_TYPE_GRAY, 0, {1, 2, 3});
  for (const std::string& file : {png, Jpeg(false, TJSAMP_420), Jpeg(true, TJSAMP_420)}) {
    EXPECT_ERROR(ReadImage(Save(file.substr(0, file.size() - 8))), "truncated");
    for (size_t size = 0; size + 2 < file.size(); size += 7) {
      EXPECT_FALSE(ReadImage(Save(file.substr(0, size))).ok()) << size;
    }
  }
  png[20] ^= 1;
  EXPECT_ERROR(ReadImage(Save(png)), "CRC error");
}

TEST(ImageFileTest, WritesAnyViewAndNeverAPart) {
  const std::string path = ::testing::TempDir() + "written.png";
  const uint8_t values[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20};
  EXPECT_ERROR(WritePng(path, View<const uint8_t>(values, {2, 2, 5})), "1 to 4 channels");
  EXPECT_FALSE(std::filesystem::exists(path));
  for (int channels = 1; channels <= 4; ++channels) {
    const auto planar = Flip(View<const uint8_t>(values, {2, 2, channels}), 0).value();
    ASSERT_OK(WritePng(path, planar));
    ASSERT_OK_AND_ASSIGN(const auto read, ReadImage(path));
    EXPECT_OK(Compare(read, planar));
  }
  EXPECT_ERROR(WritePng("no/such/folder.png", ImageView(values, {2, 2})), "No such file");
}

}  // namespace
}  // namespace weft::examples
