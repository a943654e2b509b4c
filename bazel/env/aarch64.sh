#!/usr/bin/env bash
# Adds what conda-forge lacks to the AArch64 environment in $1. bazelw runs it with Clang on PATH.
set -euo pipefail
prefix=$1
headers=$(dirname "$(command -v clang)")/../include
cd "$prefix/lib"

# Clang's flags for this target, for this script and for the Bazel toolchain.
cat >../clang.cfg <<'EOF'
--target=aarch64-conda-linux-gnu
--sysroot=<CFGDIR>/aarch64-conda-linux-gnu/sysroot
--gcc-toolchain=<CFGDIR>
-fuse-ld=lld
-L<CFGDIR>/lib
-Qunused-arguments
EOF
clang=(clang --no-default-config --config="$prefix/clang.cfg" -fPIC -shared)

describe() { # NAME LIBRARY
  printf '%s\n' "includedir=$prefix/include" "Name: $1" "Description: $1" "Version: 1" \
    "Libs: -L$prefix/lib -l$2" >"pkgconfig/$1.pc"
}

# GoogleTest, from Debian's sources.
source=/usr/src/googletest
cp -r "$source"/google{test,mock}/include/* ../include
"${clang[@]}" -std=c++20 -w -I../include -I"$source/googletest" -I"$source/googlemock" -o libgmock.so -lstdc++ -pthread \
  "$source"/{googletest/src/gtest-all,googlemock/src/gmock-all,googlemock/src/gmock_main}.cc
describe gmock gmock
describe gmock_main gmock

# A program needs only the names of EGL and GLES to link. On the board it loads the real libraries.
cp -r "$headers"/{EGL,GLES2,GLES3,KHR} ../include
stand_in() { # NAME LIBRARY VERSION HEADER
  sed -n 's/.*APIENTRY \(e\?gl[A-Za-z0-9_]*\) *(.*/void \1(void) {}/p' "../include/$4" |
    "${clang[@]}" -x c - -Wl,-soname,"lib$2.so.$3" -o "lib$2.so"
  describe "$1" "$2"
}
stand_in egl EGL 1 EGL/egl.h
stand_in glesv2 GLESv2 2 GLES3/gl32.h
