"""weft's dependencies for WORKSPACE builds, taken from installed libraries.

Repositories and labels are spelled as in the Bazel Central Registry. A repository that the workspace
has already declared is left alone.
"""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")
load(":aarch64.bzl", "aarch64_repository")
load(":system.bzl", "pkg_config_repository", "prefix_repository", "programs_repository")

_ABSEIL = {
    "absl/base:core_headers": "absl_core_headers",
    "absl/base:no_destructor": "absl_no_destructor",
    "absl/cleanup:cleanup": "absl_cleanup",
    "absl/container:flat_hash_map": "absl_flat_hash_map",
    "absl/container:inlined_vector": "absl_inlined_vector",
    "absl/flags:config": "absl_flags_config",
    "absl/flags:flag": "absl_flags",
    "absl/flags:parse": "absl_flags_parse",
    "absl/flags:usage": "absl_flags_usage",
    "absl/functional:function_ref": "absl_function_ref",
    "absl/log:absl_check": "absl_absl_check",
    "absl/status:status": "absl_status",
    "absl/status:statusor": "absl_statusor",
    "absl/strings:str_format": "absl_str_format",
    "absl/strings:strings": "absl_strings",
    "absl/types:span": "absl_span",
}

# buildifier: disable=unnamed-macro
def weft_dependencies():
    """Declares what the library itself needs."""
    maybe(pkg_config_repository, name = "abseil-cpp", headers = ["absl"], targets = _ABSEIL)
    maybe(pkg_config_repository, name = "highway", headers = ["hwy"], targets = {":hwy": "libhwy", ":nanobenchmark": "libhwy"})
    maybe(
        pkg_config_repository,
        name = "gles",
        headers = ["EGL", "GLES2", "GLES3", "KHR"],
        targets = {":egl": "egl", ":gles": "glesv2"},
    )
    maybe(prefix_repository, name = "dlpack", headers = ["dlpack"], targets = {":dlpack": []})
    maybe(
        pkg_config_repository,
        name = "googletest",
        headers = ["gmock", "gtest"],
        targets = {":gtest": "gmock", ":gtest_main": "gmock_main"},
    )

# buildifier: disable=unnamed-macro
def weft_development_dependencies():
    """Declares what only weft's own tests, examples and benchmarks need."""
    pkg_config_repository(name = "libpng", headers = ["png.h", "pngconf.h", "pnglibconf.h"], libs_only = True, targets = {":libpng": "libpng"})
    pkg_config_repository(name = "libjpeg_turbo", headers = ["turbojpeg.h"], targets = {":turbojpeg": "libturbojpeg"})
    prefix_repository(name = "mdspan", headers = ["experimental"], targets = {":mdspan": []})
    prefix_repository(name = "rapidcheck", headers = ["rapidcheck", "rapidcheck.h"], targets = {":rapidcheck": ["-lrapidcheck"]})
    prefix_repository(name = "clang", headers = ["clang", "clang-c", "llvm", "llvm-c"], prefix_variable = "WEFT_LINT", targets = {":clang": []})
    aarch64_repository(name = "aarch64")
    programs_repository(name = "programs", programs = ["clang-tidy", "glslang", "objdump"])
    prefix_repository(
        name = "onednn",
        headers = ["oneapi"],
        prefix_variable = "WEFT_PEERS",
        targets = {":onednn": ["-ldnnl", "-lgomp"]},
    )
    prefix_repository(
        name = "opencv",
        headers = ["opencv4/opencv2"],
        prefix_variable = "WEFT_PEERS",
        targets = {":opencv": ["-lopencv_core", "-lopencv_imgproc"]},
    )
