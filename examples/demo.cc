// Runs each scene on the reference, the CPU and GLES, and checks that they agree.

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "absl/flags/flag.h"
#include "tensor/status_macros.h"

import weft.examples.demo_convolution;
import weft.examples.demo_pipeline;
import weft.examples.image_file;
import weft.examples.program;
import weft.ops.conv;

ABSL_FLAG(std::string, out, ".", "The folder for the pictures, which is created if need be.");

namespace weft::examples {
namespace {

constexpr absl::Status (*kScenes[])(Demo&) = {Emboss, MobileNetBlock, Cartoon};

// As RGB floats, this many pixels fit in the storage block that every GPU has.
constexpr int64_t kMaxPixels = 11'000'000;

// Colour bars over a grey ramp, with rings in the middle.
absl::StatusOr<Tensor<uint8_t>> TestCard() {
  WEFT_ASSIGN_OR_RETURN(auto card, Tensor<uint8_t>::CreateImage({640, 480, 3}));
  for (int y = 0; y < 480; ++y) {
    for (int x = 0; x < 640; ++x) {
      const int radius = static_cast<int>(std::hypot(x - 320, y - 200));
      for (int channel = 0; channel < 3; ++channel) {
        const int bar = ((7 - x / 80) >> channel & 1) * 160 + 40;
        const int backdrop = y < 400 ? bar : x * 255 / 639;
        card(channel, x, y) = radius < 150 ? radius * radius / 1500 % 2 * 160 + 40 : backdrop;
      }
    }
  }
  return card;
}

absl::StatusOr<Tensor<uint8_t>> Photograph(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(Tensor<uint8_t> photo, ReadImage(path, Channels::kRgb));
  FeatureShape size = FeatureShape::Of(photo.shape(), kNhwc);
  while (size.width * size.height > kMaxPixels) {
    const Pooling halve{.window = 2, .stride = 2, .rounding = SizeRounding::kCeil};
    WEFT_ASSIGN_OR_RETURN(size, OutputShape(halve, size));
    WEFT_ASSIGN_OR_RETURN(auto smaller, Tensor<uint8_t>::CreateImage(size));
    WEFT_RETURN_IF_ERROR(Pool(halve, photo, smaller));
    photo = std::move(smaller);
    std::puts("The photograph is halved, to fit any GPU.");
  }
  return photo;
}

absl::Status RunDemo(Arguments arguments) {
  if (arguments.size() > 1) return absl::InvalidArgumentError("expected one image at most");
  WEFT_ASSIGN_OR_RETURN(auto photo, arguments.empty() ? TestCard() : Photograph(arguments[0]));

  const std::string out = absl::GetFlag(FLAGS_out);
  std::error_code error;
  std::filesystem::create_directories(out, error);
  if (error) return absl::ErrnoToStatus(error.value(), "--out=" + out);

  const absl::StatusOr<gles::Context> context = gles::Context::Create();
  if (!context.ok()) {
    std::printf("Running without GLES: %s\n", std::string(context.status().message()).c_str());
  }
  Demo demo(std::move(photo), context.value_or(gles::Context()),
            std::filesystem::canonical(out, error));
  for (const auto scene : kScenes) WEFT_RETURN_IF_ERROR(scene(demo));
  return demo.verdict();
}

}  // namespace
}  // namespace weft::examples

int main(int argc, char** argv) {
  return weft::examples::Main(argc, argv, "demo",
                              "[IMAGE] [--out=DIR]\nFilters a PNG or JPEG, or a test card, on the "
                              "reference, the CPU and GLES.",
                              weft::examples::RunDemo);
}
