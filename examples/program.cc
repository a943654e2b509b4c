module;

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"

module weft.examples.program;

namespace weft::examples {

int Main(int argc, char** argv, const char* name, std::string_view usage,
         absl::Status (*run)(Arguments)) {
  absl::FlagsUsageConfig help;
  help.contains_help_flags = [](std::string_view file) { return file.find("absl/") == file.npos; };
  absl::SetFlagsUsageConfig(help);
  absl::SetProgramUsageMessage(usage);
  const std::vector<char*> rest = absl::ParseCommandLine(argc, argv);
  const std::vector<std::string> arguments(rest.begin() + 1, rest.end());

  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  const absl::Status status =
      folder != nullptr && chdir(folder) != 0 ? absl::ErrnoToStatus(errno, folder) : run(arguments);
  if (status.ok()) return 0;
  std::fflush(stdout);
  std::fprintf(stderr, "%s: %s\n", name, std::string(status.message()).c_str());
  return 1;
}

}  // namespace weft::examples
