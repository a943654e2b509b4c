#include <regex.h>

#include <cstdio>
#include <span>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/flags/flag.h"
#include "tensor/status_macros.h"

import weft.bench.gpu.session;
import weft.examples.program;
import weft.tensor.file;

ABSL_FLAG(std::string, filter, ".", "A regular expression that picks cases.");
ABSL_FLAG(std::string, json, "", "A file for the rows.");

namespace weft::bench::gpu {
namespace {

absl::Status RunSuites(examples::Arguments arguments) {
  if (!arguments.empty()) return absl::InvalidArgumentError("expected only flags; see --help");
  regex_t filter;
  if (regcomp(&filter, absl::GetFlag(FLAGS_filter).c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    return absl::InvalidArgumentError("--filter is not a regular expression");
  }
  const absl::Cleanup free_filter = [&] { regfree(&filter); };

  WEFT_ASSIGN_OR_RETURN(const gles::Context context, gles::Context::Create());
  std::printf("%s, %s%s\n", context.renderer().c_str(), context.info().version.c_str(),
              context.info().software ? " (software: these are a CPU's times)" : "");
  Session session(context, [&](const std::string& name) {
    return regexec(&filter, name.c_str(), 0, nullptr, 0) == 0;
  });
  absl::Status status;
  for (const auto& [name, run] : Suite::All()) {
    const absl::Status outcome = run(session);
    if (!outcome.ok()) std::printf("%s failed: %s\n", name.c_str(), outcome.ToString().c_str());
    status.Update(outcome);
  }
  if (const std::string path = absl::GetFlag(FLAGS_json); !path.empty()) {
    const std::string json = session.Json();
    WEFT_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
    WEFT_RETURN_IF_ERROR(file.Write(std::as_bytes(std::span(json))));
    WEFT_RETURN_IF_ERROR(file.Commit());
  }
  return status;
}

}  // namespace
}  // namespace weft::bench::gpu

int main(int argc, char** argv) {
  return weft::examples::Main(argc, argv, "gpu", "Times weft on the GPU.",
                              weft::bench::gpu::RunSuites);
}
