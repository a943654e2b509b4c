// The demo, the doctor and the streaming example, run as a user runs them.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "tests/status_matchers.h"

import weft.examples.image_file;

namespace weft::examples {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kNoDriver[] = "__EGL_VENDOR_LIBRARY_FILENAMES=/no/such.json ";

// The output of `command`, then its exit status. It is run as by `bazel run` from a fresh folder.
std::string Launch(const std::string& command) {
  setenv("BUILD_WORKING_DIRECTORY", ::testing::TempDir().c_str(), /*overwrite=*/1);
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are this file's constants.
  std::FILE* pipe = popen((command + " 2>&1").c_str(), "r");
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  const int status = pclose(pipe);
  return absl::StrCat(output, "exit ", WIFEXITED(status) ? WEXITSTATUS(status) : -1);
}

TEST(DemoTest, RunsWithAndWithoutADriverFromWhereTheUserStands) {
  const uint8_t grey[] = {10, 200, 30, 40, 50, 60};
  ASSERT_OK(WritePng(::testing::TempDir() + "in.png", ImageView(grey, {3, 2})));
  const std::string demo = "examples/demo in.png --out=new/folder";
  EXPECT_THAT(Launch(demo), AllOf(HasSubstr("\nreference "), HasSubstr("\ncpu "),
                                  HasSubstr("\ngles "), HasSubstr("exit 0")));
  ASSERT_OK_AND_ASSIGN(const auto picture,
                       ReadImage(::testing::TempDir() + "new/folder/emboss.png"));
  EXPECT_EQ(picture.shape(), Shape(3, 3, 2));
  EXPECT_THAT(Launch(kNoDriver + demo),
              AllOf(HasSubstr("Running without GLES"), HasSubstr("\ncpu "),
                    Not(HasSubstr("\ngles ")), HasSubstr("exit 0")));
}

TEST(DemoTest, SaysInOneLineWhatIsWrong) {
  EXPECT_THAT(Launch("examples/demo absent.png"),
              ::testing::MatchesRegex("demo: [^\n]*absent.png[^\n]*No such file[^\n]*\nexit 1"));
}

TEST(DoctorTest, ChecksEachDeviceOrSaysWhatToInstall) {
  EXPECT_THAT(Launch("examples/doctor"),
              AllOf(ContainsRegex("int8 convolution +passed"), HasSubstr("exit 0")));
  EXPECT_THAT(Launch(std::string(kNoDriver) + "examples/doctor"),
              AllOf(HasSubstr("apt-get install"), HasSubstr("exit 1")));
}

TEST(StreamTest, DrawsWhatItComputesAndKeepsItsProgram) {
  std::filesystem::remove_all(::testing::TempDir() + "programs");
  const std::string stream = "examples/stream --frames=8 --program_cache=programs";
  EXPECT_THAT(Launch(stream), AllOf(HasSubstr("compiled the shader"), HasSubstr("exit 0")));
  EXPECT_THAT(Launch(stream), AllOf(HasSubstr("compiled nothing"), HasSubstr("exit 0")));
}

}  // namespace
}  // namespace weft::examples
