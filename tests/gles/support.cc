module;

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "gles/entry_points.h"
#include "gtest/gtest.h"

module weft.tests.gles.support;

import weft.gles.driver;

namespace weft::gles {
namespace {

Context context;
std::vector<std::string> sources;

// Shaders that the driver refuses are some test's own affair.
void CompileAndRecord(GLuint shader) {
  glCompileShader(shader);
  GLint compiled = GL_FALSE;
  GLint length = 0;
  glGetShaderiv(shader, GL_COMPILE_STATUS, &compiled);
  glGetShaderiv(shader, GL_SHADER_SOURCE_LENGTH, &length);
  if (!compiled) return;
  std::string& source = sources.emplace_back(length, '\0');
  glGetShaderSource(shader, length, &length, source.data());
  source.resize(length);
}

void ValidateSources() {
  const char* glslang = std::getenv("WEFT_GLSLANG");
  ASSERT_NE(glslang, nullptr) << "WEFT_GLSLANG must be glslang's path, or none";
  if (std::string(glslang) == "none") {
    std::printf("%zu shaders were not validated: WEFT_GLSLANG is none\n", sources.size());
    return;
  }
  // The files' names reach glslang as text, through the environment and a pattern.
  std::string folder = ::testing::TempDir() + "shaders.XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  for (size_t i = 0; i < sources.size(); ++i) {
    std::ofstream(absl::StrCat(folder, "/", i, ".comp")) << sources[i];
  }
  setenv("SHADERS", folder.c_str(), /*overwrite=*/1);
  const char* command = R"(log=$("$WEFT_GLSLANG" "$SHADERS"/*.comp) || { echo "$log"; false; })";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  EXPECT_EQ(std::system(command), 0) << "the shaders are in " << folder;
}

class Validation : public ::testing::Environment {
  void TearDown() override {
    context = {};
    if (!sources.empty()) ValidateSources();
    sources.clear();
  }
};

const auto* const kValidation = ::testing::AddGlobalTestEnvironment(new Validation);

}  // namespace

const Context& TestContext() {
  if (context) return context;
  Driver driver;
  driver.glCompileShader = CompileAndRecord;
  const absl::StatusOr<Context> made = Context::Create({.driver = &driver});
  if (!made.ok()) {
    std::fprintf(stderr, "%s\n", made.status().ToString().c_str());
    std::exit(1);
  }
  return context = *made;
}

}  // namespace weft::gles
