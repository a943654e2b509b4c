// Runs the code of the README and of docs/tutorial.md.

#include <cstdint>
#include <vector>

#include "tests/status_matchers.h"

import weft.examples.tutorial;
import weft.gles.kernel;
import weft.gles.tensor;
import weft.tests.gles.support;

namespace tutorial {
namespace {

using testing::ElementsAre;

TEST(Readme, SharpensOnTheCpuAndTheGpu) {
  const weft::gles::Context& context = weft::gles::TestContext();
  const uint8_t pixels[] = {10, 10, 50, 50};
  const auto in = weft::ImageView(pixels, {4, 1});
  auto out = *weft::Tensor<uint8_t>::Create({4, 1});
  auto gpu_in = *weft::gles::ToDevice(context, in);
  auto gpu_out = *weft::gles::Tensor<uint8_t>::Create(context, {4, 1});

  absl::Status cpu = weft::Run(kSharpen, in, out);                 // SIMD, on all cores
  absl::Status gpu = weft::Run(kSharpen, gpu_in, gpu_out);         // a compute shader
  weft::Report report = weft::Verify<uint8_t>(kSharpen, context);  // both, against the scalar form

  EXPECT_OK(cpu);
  EXPECT_OK(gpu);
  EXPECT_OK(report);
  EXPECT_THAT(out.view().Row(0), ElementsAre(10, 0, 90, 50));
  ASSERT_OK_AND_ASSIGN(const auto downloaded, weft::gles::ToHost(gpu_out));
  EXPECT_THAT(downloaded.view().Row(0), ElementsAre(10, 0, 90, 50));
}

TEST(Tutorial, Brightens) {
  std::vector<uint8_t> pixels(size_t{640} * 480 * 3, 100);
  pixels[1] = 250;

  auto image = weft::ImageView(pixels.data(), {.width = 640, .height = 480, .channels = 3});
  absl::Status status = weft::Run(kBrighten, weft::Inputs(image, uint8_t{40}), image);

  EXPECT_OK(status);
  EXPECT_EQ(pixels[0], 140);
  EXPECT_EQ(pixels[1], 255);
}

TEST(Tutorial, Outlines) {
  const weft::gles::Context& context = weft::gles::TestContext();
  const uint8_t pixels[] = {90, 90, 90, 90, 200, 200, 200, 200};
  const auto in = weft::ImageView(pixels, {8, 1});
  auto out = *weft::Tensor<uint8_t>::Create({8, 1});

  absl::Status status = weft::Run(Outline, in, out, weft::Border::Reflect101());

  EXPECT_OK(status);
  EXPECT_THAT(out.view().Row(0), ElementsAre(90, 90, 0, 0, 0, 0, 200, 200));
  EXPECT_THAT(&Outline, weft::Verifies<uint8_t>(context));
}

}  // namespace
}  // namespace tutorial
