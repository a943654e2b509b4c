// Runs benchmark suites, prints their tables and writes their rows as JSON. See
// docs/performance.md.

#include <regex.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tensor/status_macros.h"

import weft.bench.harness;
import weft.iterate.executor;
import weft.iterate.isa;

ABSL_FLAG(std::string, suite, "", "The suite to run; by default, all that are linked.");
ABSL_FLAG(int, threads, 0, "Threads for weft and its peers alike; by default, one for each CPU.");
ABSL_FLAG(std::string, json, "", "A file to write the rows to.");
ABSL_FLAG(std::vector<std::string>, sizes, {}, "WxH,WxH,... in place of the suite's image sizes.");
ABSL_FLAG(std::string, filter, "", "Run only the cases that this POSIX extended regex finds.");
ABSL_FLAG(std::string, isa, "", "An instruction set to hold weft to; AVX2 also holds oneDNN.");
ABSL_FLAG(int, row_ms, 30, "Milliseconds to time each row for. More give steadier figures.");

namespace weft::bench {
namespace {

absl::StatusOr<std::vector<Size>> ParseSizes(const std::vector<std::string>& texts) {
  std::vector<Size> sizes;
  for (const std::string& text : texts) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(text, absl::MaxSplits('x', 1));
    int width = 0;
    int height = 0;
    if (!absl::SimpleAtoi(sides.first, &width) || !absl::SimpleAtoi(sides.second, &height) ||
        width < 1 || height < 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("--sizes has \"", text, "\"; expected a size such as 640x480"));
    }
    sizes.push_back({width, height});
  }
  return sizes;
}

absl::StatusOr<std::map<std::string, Suite::Function>> ChooseSuites(const std::string& name) {
  if (name.empty()) return Suite::All();
  if (const auto suite = Suite::All().find(name); suite != Suite::All().end()) {
    return std::map<std::string, Suite::Function>{*suite};
  }
  std::string message = absl::StrCat("--suite is \"", name, "\"; this program has:");
  for (const auto& [known, run] : Suite::All()) absl::StrAppend(&message, " ", known);
#ifndef WEFT_PEERS
  message += ". The suites that link OpenCV or oneDNN need --config=peers";
#endif
  return absl::InvalidArgumentError(message);
}

absl::Status ChooseIsa(const std::string& name) {
  if (name.empty()) return absl::OkStatus();
  for (const Isa isa : SupportedIsas()) {
    if (ToString(isa) == name) return ForceIsa(isa);
  }
  return absl::InvalidArgumentError(absl::StrCat("--isa is \"", name, "\"; this machine has ",
                                                 absl::StrJoin(SupportedIsas(), ", ")));
}

absl::Status WriteJson(const std::vector<Row>& rows, std::string path) {
  // `bazel run` starts the program in another folder than the user's.
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder != nullptr && !path.starts_with('/')) path = absl::StrCat(folder, "/", path);
  const auto object = [](std::string* text, const Row& row) {
    absl::StrAppend(text, R"(  {"case": ")", absl::CEscape(row.name), R"(", "weft_us": )",
                    row.weft_us, R"(, "peer": ")", absl::CEscape(row.peer), R"(", "peer_us": )",
                    row.peer_us, R"(, "floor_us": )", row.floor_us, "}");
  };
  std::ofstream file(path);
  file << "[\n" << absl::StrJoin(rows, ",\n", object) << "\n]\n";
  file.close();
  return file ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot write " + path);
}

absl::Status RunSuites() {
  WEFT_ASSIGN_OR_RETURN(const auto suites, ChooseSuites(absl::GetFlag(FLAGS_suite)));
  WEFT_RETURN_IF_ERROR(ChooseIsa(absl::GetFlag(FLAGS_isa)));
  Options options;
  WEFT_ASSIGN_OR_RETURN(options.sizes, ParseSizes(absl::GetFlag(FLAGS_sizes)));
  options.row_seconds = absl::GetFlag(FLAGS_row_ms) * 1e-3;

  const int threads = absl::GetFlag(FLAGS_threads);
  if (threads < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--threads is ", threads, "; expected a positive number"));
  }
  if (threads > 0) SetThreadCount(threads);
  options.threads = Concurrency();

  const std::string pattern = absl::GetFlag(FLAGS_filter);
  regex_t regex;
  if (regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--filter is \"", pattern, "\"; expected a regular expression"));
  }
  const absl::Cleanup free_regex = [&] { regfree(&regex); };
  options.filter = [&](const std::string& name) {
    return regexec(&regex, name.c_str(), 0, nullptr, 0) == 0;
  };

  std::vector<Row> rows;
  int failures = 0;
  for (const auto& [name, run] : suites) {
    std::puts(
        absl::StrCat("suite ", name, ", ", ActiveIsa(), ", threads: ", Concurrency()).c_str());
    Session session(options);
    WEFT_RETURN_IF_ERROR(run(session));
    session.PrintSummary();
    rows.insert(rows.end(), session.rows().begin(), session.rows().end());
    failures += session.failures();
  }
  if (const std::string path = absl::GetFlag(FLAGS_json); !path.empty()) {
    WEFT_RETURN_IF_ERROR(WriteJson(rows, path));
  }
  if (failures > 0) return absl::InternalError(absl::StrCat(failures, " rows failed"));
  return rows.empty() ? absl::NotFoundError("--filter picks no case") : absl::OkStatus();
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Times weft against its peers.");
  if (const std::vector<char*> rest = absl::ParseCommandLine(argc, argv); rest.size() > 1) {
    std::fprintf(stderr, "compare: unexpected argument \"%s\"; see --help\n", rest[1]);
    return 1;
  }
  const absl::Status status = weft::bench::RunSuites();
  if (!status.ok()) std::fprintf(stderr, "compare: %s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}
