workspace(name = "weft")

load("//bazel:deps.bzl", "weft_dependencies", "weft_development_dependencies")

weft_dependencies()

weft_development_dependencies()
