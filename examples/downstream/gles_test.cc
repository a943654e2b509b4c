#include <cstdint>

#include "gtest/gtest.h"

import downstream.filters;
import weft.gles;
import weft.gles.kernel;
import weft.iterate;
import weft.reference;

namespace downstream {
namespace {

TEST(Gles, AgreesWithEveryOtherBackEndOnAKernel) {
  const weft::gles::Context context = weft::gles::Context::Create().value();
  const weft::Report report = weft::Verify<uint8_t>(kSharpen, context);
  EXPECT_TRUE(report.ok()) << report;
}

TEST(Gles, RunsTheSeparableConvolution) {
  const Checkerboard board{{34, 18}};
  auto expected = weft::Tensor<float>::Create({32, 16, 2}).value();
  ASSERT_EQ(weft::reference::Convolve(BlurAndMix(), board, expected), absl::OkStatus());

  const weft::gles::Context context = weft::gles::Context::Create().value();
  auto input = weft::gles::Tensor<float>::Create(context, board.shape()).value();
  auto output = weft::gles::Tensor<float>::Create(context, expected.shape()).value();
  ASSERT_EQ(weft::Copy(board, input.MapWrite().value()), absl::OkStatus());
  ASSERT_EQ(weft::Pack(BlurAndMix(), context).value().Run(input, output), absl::OkStatus());

  const weft::Comparison result =
      weft::Compare(output.MapRead().value(), expected, {.absolute = 1e-4});
  EXPECT_TRUE(result.ok()) << result;
}

}  // namespace
}  // namespace downstream
