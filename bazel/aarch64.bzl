"""The toolchain of `--config=aarch64`: the pinned Clang, aimed at the environment in $WEFT_AARCH64."""

_BUILD = """
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

package(default_visibility = ["//visibility:public"])

exports_files(["qemu"])

LINUX_AARCH64 = ["@platforms//cpu:aarch64", "@platforms//os:linux"]

platform(name = "platform", constraint_values = LINUX_AARCH64)

toolchain(
    name = "toolchain",
    target_compatible_with = LINUX_AARCH64,
    toolchain = ":clang",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

filegroup(name = "none")

cc_toolchain(
    name = "clang",
    all_files = ":none",
    compiler_files = ":none",
    dwp_files = ":none",
    linker_files = ":none",
    objcopy_files = ":none",
    strip_files = ":none",
    toolchain_config = ":config",
)

cc_toolchain_config(
    name = "config",
    abi_libc_version = "glibc",
    abi_version = "aarch64",
    compile_flags = ["--no-default-config", "--config={prefix}/clang.cfg"],
    compiler = "clang",
    cpu = "aarch64",
    cxx_builtin_include_directories = ["{prefix}", "{tools}/lib/clang"],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = ["--no-default-config", "--config={prefix}/clang.cfg", "-Wl,--gc-sections"],
    link_libs = ["-lstdc++", "-lm"],
    opt_compile_flags = ["-O2", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"],
    supports_start_end_lib = True,
    target_libc = "glibc",
    target_system_name = "aarch64-linux-gnu",
    tool_paths = {{"gcc": "{tools}/bin/clang", "ld": "{tools}/bin/ld.lld"}} | {{
        tool: "{tools}/bin/" + tool for tool in ["ar", "cpp", "llvm-cov", "nm", "objcopy", "objdump", "strip"]
    }},
    toolchain_identifier = "aarch64",
)
"""

def _aarch64_repository(ctx):
    prefix = ctx.getenv("WEFT_AARCH64") or fail("--config=aarch64 needs the environment that ./bazelw sets up")
    tools = ctx.which("clang").dirname.dirname
    ctx.file("BUILD.bazel", _BUILD.format(prefix = prefix, tools = tools))
    ctx.file("qemu", '#!/bin/sh\nexec qemu-aarch64 -L "{}/aarch64-conda-linux-gnu/sysroot" "$@"\n'.format(prefix))

aarch64_repository = repository_rule(
    doc = "Defines `:platform`, `:toolchain`, and `:qemu`, which runs a program that they built.",
    implementation = _aarch64_repository,
    environ = ["PATH"],
    configure = True,
)
