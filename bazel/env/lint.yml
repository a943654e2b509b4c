# The headers for bazel/tools/tidy_scope.cc. The version must be that of clang-tools in tools.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangdev=22.1.0
  - llvmdev=22.1.0
