# The libraries that `--config=peers` measures and cross-checks weft against.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libopencv=4.13.0=headless*
  - onednn=3.13.4=omp*
  - libabseil=20260107.1 # OpenCV loads Abseil too, so it must be the one in tools.yml
