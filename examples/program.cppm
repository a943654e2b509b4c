// What every example's main() does.
module;

#include <span>
#include <string>
#include <string_view>

export module weft.examples.program;

export import weft.tensor.status;

export namespace weft::examples {

using Arguments = std::span<const std::string>;

// Parses the flags, calls `run` with the other arguments, and returns the exit code. An error is
// printed after the program's `name`. Relative paths start where the user stands, even under
// `bazel run`.
int Main(int argc, char** argv, const char* name, std::string_view usage,
         absl::Status (*run)(Arguments));

}  // namespace weft::examples
