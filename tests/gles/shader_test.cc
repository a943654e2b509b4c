// Users' own GLSL, and filling.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tests/status_matchers.h"

import weft.border;
import weft.gles;
import weft.iterate;
import weft.reference.compare;
import weft.tensor;
import weft.tests.gles.support;

namespace weft::gles {
namespace {

using ::testing::ElementsAre;

template <class T>
Tensor<T> Row(std::vector<T> values) {
  return ToDevice(TestContext(), weft::View<T>(values.data(), {values.size()})).value();
}

template <class Source>
std::vector<ValueOf<Source>> Values(const Source& source) {
  const auto host = ToHost(source).value();
  return {host.data(), host.data() + host.shape().element_count()};
}

const Shader kIncrement("void Kernel(ivec4 at) { x_store(at, x_load(at) + 1u); }");

TEST(ShaderTest, RunsTheDocumentedExample) {
  const Tensor<uint8_t> in = Row<uint8_t>({1, 250, 7});
  Tensor<uint8_t> out = Row<uint8_t>({0, 0, 0});
  const gles::Shader brighten(R"(
    void Kernel(ivec4 at) { result_store(at, min(image_load(at) + lift, 255u)); })");
  ASSERT_OK(brighten.Run(
      {gles::Input("image", in), gles::Output("result", out), gles::Value("lift", 9u)}));
  EXPECT_THAT(Values(out), ElementsAre(10, 255, 16));

  const int64_t compiles = TestContext().statistics().compiles;
  const View<uint8_t> backwards = Flip(out, 0).value();
  ASSERT_OK(brighten.Run({Input("image", in), Output("result", backwards), Value("lift", 1u)}));
  EXPECT_THAT(Values(out), ElementsAre(8, 251, 2));
  EXPECT_EQ(TestContext().statistics().compiles, compiles);
}

TEST(ShaderTest, RowsThatShareAWordKeepTheirGuards) {
  Tensor<uint8_t> bytes = Row<uint8_t>({1, 2, 3, 4, 5, 6, 99, 99});
  ASSERT_OK(kIncrement.Run({Output("x", bytes.view().Rebased(0, Geometry::Dense({3, 2}, 1)))}));
  EXPECT_THAT(Values(bytes), ElementsAre(2, 3, 4, 5, 6, 7, 99, 99));
}

TEST(ShaderTest, CoversMoreItemsThanOneAxisOfGroupsHolds) {
  for (const int64_t count : {129, 65535 * 128 + 1}) {
    ASSERT_OK_AND_ASSIGN(auto zeros, Tensor<uint32_t>::Create(TestContext(), {count}));
    ASSERT_OK(kIncrement.Run({Output("x", zeros)}));
    EXPECT_TRUE(Values(zeros) == std::vector<uint32_t>(count, 1));
  }
}

template <class T>
void ExpectScaled(const std::vector<T>& values, std::vector<T> expected, const char* factor) {
  Tensor<T> tensor = Row(values);
  const Shader scale(
      absl::StrCat("void Kernel(ivec4 at) { x_store(at, x_load(at) / ", factor, "); }"));
  ASSERT_OK(scale.Run({Output("x", tensor)}));
  EXPECT_OK(Compare(ToHost(tensor).value(), weft::View<T>(expected.data(), {expected.size()})));
}

TEST(ShaderTest, LoadsAndStoresEachType) {
  ExpectScaled<int8_t>({-128, 6, 126}, {-64, 3, 63}, "2");
  ExpectScaled<int16_t>({-32768, 6, -2}, {-16384, 3, -1}, "2");
  ExpectScaled<uint16_t>({65534, 6, 2}, {32767, 3, 1}, "2u");
  ExpectScaled<int32_t>({-200000}, {-100000}, "2");
  ExpectScaled<float>({3, -1}, {1.5, -0.5}, "2.0");
  ExpectScaled<Float16>({Float16(3), Float16(-1)}, {Float16(1.5), Float16(-0.5)}, "2.0");
  ExpectScaled<BFloat16>({BFloat16(3), BFloat16(-1)}, {BFloat16(1.5), BFloat16(-0.5)}, "2.0");
  ExpectScaled<BFloat16>({BFloat16(4), BFloat16(5)}, {BFloat16(4.0f / 3), BFloat16(5.0f / 3)},
                         "3.0");
}

TEST(ShaderTest, ReadsAParentOnlyThroughAMargin) {
  const Shader left(
      "void Kernel(ivec4 at) { y_store(at, gain * x_load(at - ivec4(2, 0, 0, 0))); }");
  const Tensor<float> parent = Row<float>({1, 2, 3, 4});
  Tensor<float> out = Row<float>({0, 0, 0});
  const auto run = [&](Surroundings surroundings) {
    const auto crop = CropRect(parent, {1, 0, 3, 1}, surroundings).value();
    EXPECT_OK(left.Run({Input("x", crop), Value("gain", 2.0f), Output("y", out)}, Shape{9}));
    return Values(out);
  };
  EXPECT_THAT(run(Surroundings::kIsolated), ElementsAre(4, 4, 4));
  EXPECT_THAT(run(Surroundings::kParent), ElementsAre(2, 2, 4));
}

TEST(ShaderTest, ExplainsMistakes) {
  Tensor<uint8_t> a = Row<uint8_t>({1});
  const Shader broken("void Kernel(ivec4 at) {\n  x_store(at, nonsense);\n}");
  EXPECT_ERROR(broken.Run({Output("x", a)}), "2 |   x_store(at, nonsense);");
  EXPECT_ERROR(kIncrement.Run({Output("x; int y", a)}), "expected a GLSL identifier");
  EXPECT_ERROR(kIncrement.Run({Input("x", a)}), "needs an Output");
  EXPECT_ERROR(kIncrement.Run({Input("y", a), Output("x", a)}), "x overlaps y");
  EXPECT_ERROR(kIncrement.Run({Output("x", Row<double>({1}))}), "x has type f64");
  EXPECT_THAT(Values(a), ElementsAre(1));
}

TEST(FillTest, SaturatesAndKeepsToItsView) {
  Tensor<uint8_t> bytes = Row<uint8_t>({1, 2, 3, 4, 5});
  ASSERT_OK(Fill(CropRect(bytes, {1, 0, 3, 1}).value(), 300));
  EXPECT_THAT(Values(bytes), ElementsAre(1, 255, 255, 255, 5));
}

TEST(FillTest, PaddingIsWhatTheBorderSays) {
  for (const Border border : {Border::Constant(7), Border::Replicate(), Border::Reflect(),
                              Border::Reflect101(), Border::Wrap()}) {
    for (const Shape& shape : {Shape{1, 1}, Shape{3, 2, 2}}) {
      for (const int channels : {1, 3}) {
        ASSERT_OK_AND_ASSIGN(TensorInfo info, TensorInfo::Create(shape, channels, DataType::kU8));
        ASSERT_OK(info.ExtendPadding({.top = 5, .right = 7, .bottom = 1, .left = 2}));
        ASSERT_OK_AND_ASSIGN(auto host, weft::Tensor<uint8_t>::FromInfo(info));
        ASSERT_OK_AND_ASSIGN(auto tensor, Tensor<uint8_t>::FromInfo(TestContext(), info));
        for (int i = 0; i < host.shape().element_count(); ++i) {
          host[host.shape().CoordinatesOf(i)] = 10 + i;
        }
        ASSERT_OK(Upload(host, tensor));
        ASSERT_OK(FillPadding(tensor, border));
        ASSERT_OK(weft::FillPadding(host, border));
        ASSERT_OK_AND_ASSIGN(const auto mapping, tensor.MapRead());
        EXPECT_TRUE(std::ranges::equal(mapping.bytes(), host.bytes())) << border << " " << info;
      }
    }
  }
}

}  // namespace
}  // namespace weft::gles
