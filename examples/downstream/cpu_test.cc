#include <link.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/accessor_conformance.h"

import downstream.filters;

namespace downstream {
namespace {

struct CheckerboardFactory {
  static Checkerboard Make(const weft::Shape& shape, weft::Layout) { return {shape}; }
};

TEST(Cpu, RunsAKernel) {
  const uint8_t in[] = {10, 20, 10};
  uint8_t out[3] = {};
  ASSERT_OK(
      weft::Run(kSharpen, weft::View<const uint8_t>(in, {3, 1}), weft::View<uint8_t>(out, {3, 1})));
  EXPECT_THAT(out, testing::ElementsAre(0, 40, 0));
}

TEST(Cpu, RunsTheSeparableConvolution) {
  ASSERT_OK_AND_ASSIGN(auto input, weft::Tensor<float>::Create({4, 3}));
  ASSERT_OK(weft::Copy(Checkerboard{input.shape()}, input));
  ASSERT_OK_AND_ASSIGN(const auto block, weft::Pack(BlurAndMix()));
  float out[4] = {};
  ASSERT_OK(block.Run(input, weft::View<float>(out, {2, 1, 2})));
  EXPECT_THAT(out, testing::ElementsAre(20, 20, -40, -40));
}

TEST(Cpu, LinksNoGpuLibrary) {
  std::string libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* names) {
        static_cast<std::string*>(names)->append(library->dlpi_name);
        return 0;
      },
      &libraries);
  EXPECT_THAT(libraries, testing::HasSubstr("/libc.so"));
  EXPECT_THAT(libraries, testing::Not(testing::ContainsRegex("/lib(EGL|GLES)")));
}

}  // namespace
}  // namespace downstream

namespace weft {
INSTANTIATE_TYPED_TEST_SUITE_P(Checkerboard, AccessorConformance, downstream::CheckerboardFactory);
}  // namespace weft
