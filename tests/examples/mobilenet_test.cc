#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>

#include "tests/status_matchers.h"

import weft.examples.mobilenet_network;
import weft.iterate.copy;
import weft.reference.compare;
import weft.reference.convolution;
import weft.reference.pooling;
import weft.tests.gles.support;

namespace weft::examples {
namespace {

template <ConvolutionLayer L>
absl::Status Advance(const L& layer, Tensor<float>& map) {
  WEFT_ASSIGN_OR_RETURN(const FeatureShape size,
                        OutputShape(layer, FeatureShape::Of(map.shape(), kNhwc)));
  WEFT_ASSIGN_OR_RETURN(auto next, Tensor<float>::CreateImage(size));
  WEFT_RETURN_IF_ERROR(reference::Convolve(layer, map, next));
  map = std::move(next);
  return absl::OkStatus();
}

TEST(MobileNet, BothBackEndsGiveTheOraclesLogits) {
  ASSERT_OK_AND_ASSIGN(const MobileNetModel model, MobileNetModel::Seeded());
  ASSERT_OK_AND_ASSIGN(auto map, Tensor<float>::CreateImage(MobileNetModel::kInput));
  for (int index = 0; index < map.shape().element_count(); ++index)
    map.data()[index] = std::sin(static_cast<float>(index) / 50);

  ASSERT_OK_AND_ASSIGN(auto cpu, MobileNet<>::Create(model));
  ASSERT_OK(Copy(map, cpu.input()));
  ASSERT_OK(cpu.Run());
  ASSERT_OK_AND_ASSIGN(auto gpu, MobileNet<gles::Context>::Create(model, gles::TestContext()));
  ASSERT_OK(gles::Upload(map, gpu.input()));
  ASSERT_OK(gpu.Run());

  ASSERT_OK(Advance(model.stem, map));
  for (const Separable& block : model.blocks) ASSERT_OK(Advance(block, map));
  ASSERT_OK_AND_ASSIGN(auto logits, Tensor<float>::CreateImage({1, 1, 1024}));
  ASSERT_OK(reference::Pool({}, map, logits));
  ASSERT_OK(Advance(model.classifier, logits));

  EXPECT_GT(*std::max_element(logits.data(), logits.data() + 1000), 0.5);
  EXPECT_OK(Compare(cpu.logits(), logits, {.absolute = 1e-4}));
  EXPECT_OK(Compare(gles::ToHost(gpu.logits()).value(), logits, {.absolute = 1e-4}));
  ASSERT_OK(reference::Softmax(logits, logits));
  EXPECT_OK(Compare(cpu.scores(), logits, {.relative = 1e-3}));
  EXPECT_OK(Compare(gles::ToHost(gpu.scores()).value(), logits, {.relative = 1e-3}));
}

TEST(MobileNet, TheInputIsTheMiddleOfThePhotograph) {
  for (const int64_t side : {1, 40, 700}) {
    // White only in the middle third.
    ASSERT_OK_AND_ASSIGN(auto photo, Tensor<uint8_t>::CreateImage({3 * side, side, 3}));
    for (int64_t y = 0; y < side; ++y) std::fill_n(&photo(0, side, y), 3 * side, 255);
    ASSERT_OK_AND_ASSIGN(const Tensor<float> input, MobileNetInput(photo));
    EXPECT_EQ(std::count(input.data(), input.data() + 224 * 224 * 3, 1.0f), 224 * 224 * 3);
  }
}

TEST(MobileNet, NamesTheLayerOrTheFileAtFault) {
  EXPECT_ERROR(MobileNetModel::Read(::testing::TempDir()), "same_padding.npy");
  ASSERT_OK_AND_ASSIGN(MobileNetModel model, MobileNetModel::Seeded());
  std::swap(model.blocks[1], model.blocks[2]);
  EXPECT_ERROR(MobileNet<>::Create(model), "block2: input is W=112 H=112 C=64");
}

}  // namespace
}  // namespace weft::examples
