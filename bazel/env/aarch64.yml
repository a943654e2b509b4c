# The sysroot and libraries for `--config=aarch64`. aarch64.sh completes it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sysroot_linux-aarch64=2.28 # Raspberry Pi OS has had this glibc or a later one since 2019
  - libgcc-devel_linux-aarch64=16.2
  - libstdcxx-devel_linux-aarch64=16.2
  - libabseil=20260107.1
  - libhwy=1.3.0
