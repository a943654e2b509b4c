// The filter program, run as a user would.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

import weft.examples.image_file;
import weft.iterate.copy;
import weft.tensor;
import weft.tensor.npy;

namespace weft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string Path(const std::string& name) { return testing::TempDir() + name; }

// What the program complains of; nothing if it succeeds.
std::string Filter(const std::string& flags, const std::string& in, const std::string& out) {
  const std::string command =
      "examples/filter " + flags + " " + Path(in) + " " + Path(out) + " 2>" + Path("errors");
  if (std::system(command.c_str()) == 0) return "";  // NOLINT(bugprone-command-processor)
  std::ifstream errors(Path("errors"));
  return "failed: " + std::string(std::istreambuf_iterator<char>(errors), {});
}

std::vector<double> ValuesIn(const std::string& name, const Shape& shape) {
  std::vector<double> values(shape.element_count());
  const absl::StatusOr<AnyTensor> tensor = ReadNpy(Path(name));
  EXPECT_OK(tensor);
  if (!tensor.ok()) return {};
  EXPECT_EQ(tensor->info().shape(), shape);
  EXPECT_OK(Copy(tensor->view(), AnyView(View<double>(values.data(), shape))));
  return values;
}

class FilterProgram : public testing::Test {
 protected:
  void SetUp() override {
    const uint8_t row[] = {1, 2, 3, 4};
    const float pixels[] = {1, 10, 2, 20};
    const double ones[] = {1, 1, 1, 1, 1, 1};
    ASSERT_OK(WriteNpy(Path("row.npy"), View<const uint8_t>(row, {4, 1})));
    ASSERT_OK(WriteNpy(Path("pixels.npy"), View<const float>(pixels, {2, 2, 1})));
    ASSERT_OK(WriteNpy(Path("ones.npy"), View<const double>(ones, {3, 1})));
    ASSERT_OK(WriteNpy(Path("taps.npy"), View<const double>(ones, {2, 3, 1})));
  }
};

TEST_F(FilterProgram, RunsOnEveryDevice) {
  for (const std::string device : {" --device=reference", " --device=cpu", " --device=gles"}) {
    const std::string sum = "--op=filter2d --weights=" + Path("ones.npy") + device;
    ASSERT_EQ(Filter(sum + " --border=constant --border_value=10", "row.npy", "out.npy"), "");
    EXPECT_THAT(ValuesIn("out.npy", {4, 1}), ElementsAre(13, 6, 9, 17)) << device;
    ASSERT_EQ(
        Filter("--op=depthwise --weights=" + Path("taps.npy") + device, "pixels.npy", "out.npy"),
        "");
    EXPECT_THAT(ValuesIn("out.npy", {2, 2, 1}), ElementsAre(3, 30, 3, 30)) << device;
  }
}

TEST_F(FilterProgram, GoesBetweenArraysAndPictures) {
  ASSERT_EQ(Filter("--op=resize_nearest --size=2x2", "row.npy", "small.png"), "");
  ASSERT_EQ(Filter("--op=invert", "small.png", "out.npy"), "");
  EXPECT_THAT(ValuesIn("out.npy", {2, 2}), ElementsAre(253, 251, 253, 251));
  ASSERT_EQ(Filter("--op=sobel_x", "row.npy", "stretched.png"), "");
  ASSERT_OK_AND_ASSIGN(const auto picture, examples::ReadImage(Path("stretched.png")));
  EXPECT_THAT(picture.view().Row(0), ElementsAre(0, 255, 255, 0));
}

TEST_F(FilterProgram, NamesWhatIsWrongAndWritesNothing) {
  EXPECT_THAT(Filter("--op=blur", "row.npy", "none.npy"),
              HasSubstr("expected one of gaussian, box,"));
  EXPECT_THAT(Filter("--op=gaussian --size=4x3", "row.npy", "none.npy"),
              HasSubstr("expected odd sizes"));
  EXPECT_THAT(Filter("--op=box --size=3y3", "row.npy", "none.npy"), HasSubstr("--size is 3y3"));
  EXPECT_THAT(Filter("--op=median --size=3x5", "row.npy", "none.npy"),
              HasSubstr("expected a square"));
  EXPECT_THAT(Filter("--op=filter2d", "row.npy", "none.npy"), HasSubstr("needs --weights"));
  EXPECT_THAT(Filter("--op=box --border=mirror", "row.npy", "none.npy"), HasSubstr("reflect101"));
  EXPECT_THAT(Filter("--op=box", "ones.npy", "none.npy"), HasSubstr("got an image of f64"));
  EXPECT_THAT(Filter("--op=box", "missing.png", "none.npy"), HasSubstr("missing.png"));
  EXPECT_FALSE(std::filesystem::exists(Path("none.npy")));
}

}  // namespace
}  // namespace weft
