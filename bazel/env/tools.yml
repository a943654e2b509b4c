# The pinned toolchain and libraries. Leave mesalib out: it is built without GLES and would hide the
# system's driver.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - clangxx=22.1.0
  - clang-tools=22.1.0 # clang-tidy reads the compiler's module files, so the versions must match
  - compiler-rt=22.1.0
  - libstdcxx-devel_linux-64=16.2
  - lld=22
  - pkg-config=0.29
  - buildifier=8.5.1
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
  - libabseil=20260107.1
  - libhwy=1.4.0
  - libegl-devel=1.7
  - libgles-devel=1.7
  - gtest=1.17.0
  - gmock=1.17.0
  - rapidcheck=2023.4.13
  - glslang=16
  - libpng=1.6
  - libjpeg-turbo=3
  - dlpack=1.3
  - mdspan=0.6
