#!/usr/bin/env bash
# Writes the release archive of the current commit, and prints the lines with which a WORKSPACE uses it.
#   ./bazelw run //bazel/tools:release -- [FOLDER]
set -euo pipefail

cd "$BUILD_WORKING_DIRECTORY"
folder=$(realpath -e "${1:-.}")
cd "$BUILD_WORKSPACE_DIRECTORY"
name=weft-$(git show HEAD:MODULE.bazel | sed -n 's/^    version = "\(.*\)",$/\1/p')
archive=$folder/$name.tar.gz
git archive --prefix="$name/" --output="$archive" HEAD

cat <<EOF
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")

http_archive(
    name = "weft",
    sha256 = "$(sha256sum <"$archive" | cut -d ' ' -f 1)",
    strip_prefix = "$name",
    url = "file://$(sed 's/%/%25/g; s/ /%20/g; s/"/%22/g; s/#/%23/g; s/?/%3F/g; s/\\/%5C/g' <<<"$archive")",
)
EOF
