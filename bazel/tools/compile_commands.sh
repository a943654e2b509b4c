#!/usr/bin/env bash
# Writes compile_commands.json, and builds the module files with which clangd resolves `import`.
#   ./bazelw run //bazel/tools:compile_commands -- [TARGET...]
set -euo pipefail

cd "$BUILD_WORKSPACE_DIRECTORY"
events=$(mktemp)
trap 'rm -f "$events"' EXIT
./bazelw build --keep_going --build_event_json_file="$events" --output_groups=compile_commands \
  --aspects=//bazel/tools:compile_commands.bzl%entries -- "${@:-//...}" ||
  echo "Some targets failed to build; their importers will not resolve." >&2

# Commands name other repositories as external/NAME, which the bazel-out link leads to as well.
workspace=$(sed 's/[\\"]/\\&/g; s/[\\&|]/\\&/g' <<<"$PWD")
{
  echo '['
  grep -o '"name":"[^"]*\.entries"' "$events" | cut -d '"' -f 4 | sort -u | sed 's|^|bazel-bin/|' |
    xargs -d '\n' cat |
    sed 's|"external/|"bazel-out/../../../external/|g; s|%workspace%|'"$workspace"'|; $!s/$/,/'
  echo ']'
} >compile_commands.json
echo "Wrote $PWD/compile_commands.json"
