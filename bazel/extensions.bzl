"""Gives MODULE.bazel the installed libraries that the registry does not have."""

load(":deps.bzl", "weft_dependencies", "weft_development_dependencies")

def _installed(_ctx):
    weft_dependencies()
    weft_development_dependencies()

installed = module_extension(implementation = _installed)
