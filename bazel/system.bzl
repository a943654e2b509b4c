"""Repository rules that present installed libraries and programs as Bazel targets."""

_LIBRARY = """
cc_library(
    name = {name},
    defines = {defines},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
    deps = ["//include"],
)
"""

_HEADERS = """
cc_library(
    name = "include",
    textual_hdrs = glob(["**"], exclude = ["BUILD.bazel"]),
    includes = ["."],
    visibility = ["//:__subpackages__"],
)
"""

_LOAD = 'load("@rules_cc//cc:defs.bzl", "cc_library")\n'

def _write_repository(ctx, include_dir, flags_of_target):
    for header in ctx.attr.headers:
        ctx.symlink(include_dir + "/" + header, "include/" + header.rpartition("/")[2])
    ctx.file("include/BUILD.bazel", _LOAD + _HEADERS)

    packages = {}
    for label, flags in flags_of_target.items():
        package, _, name = label.partition(":")
        run_paths = ["-Wl,-rpath," + flag[2:] for flag in flags if flag.startswith("-L")]
        packages[package] = packages.get(package, _LOAD) + _LIBRARY.format(
            name = repr(name),
            defines = [flag[2:] for flag in flags if flag.startswith("-D")],
            linkopts = run_paths + [flag for flag in flags if flag[:2] in ("-L", "-l")],
        )
    for package, text in packages.items():
        ctx.file((package or ".") + "/BUILD.bazel", text)

def _pkg_config(ctx, *args):
    result = ctx.execute(["pkg-config"] + list(args))
    if result.return_code != 0:
        fail("@{} needs a library that pkg-config cannot find:\n{}".format(ctx.name, result.stderr))
    return [word for word in result.stdout.strip().split(" ") if word]

def _pkg_config_repository(ctx):
    modules = ctx.attr.targets.values()
    queries = ["--libs"] if ctx.attr.libs_only else ["--cflags", "--libs"]
    _write_repository(
        ctx,
        _pkg_config(ctx, "--variable=includedir", modules[0])[0],
        {label: _pkg_config(ctx, module, *queries) for label, module in ctx.attr.targets.items()},
    )

pkg_config_repository = repository_rule(
    doc = "An installed library that has pkg-config files.",
    implementation = _pkg_config_repository,
    attrs = {
        "headers": attr.string_list(doc = "Files and folders, relative to the library's include folder."),
        "libs_only": attr.bool(doc = "Skips `--cflags`, which needs the library's private dependencies installed."),
        "targets": attr.string_dict(doc = "From `package:name` to a pkg-config module."),
    },
    environ = ["PKG_CONFIG_PATH"],
    configure = True,
)

def _prefix_repository(ctx):
    prefix = ctx.getenv(ctx.attr.prefix_variable)
    if not prefix:
        fail("@{} needs ${} to name the folder where it is installed".format(ctx.name, ctx.attr.prefix_variable))
    _write_repository(
        ctx,
        prefix + "/include",
        {label: ["-L" + prefix + "/lib"] + flags if flags else [] for label, flags in ctx.attr.targets.items()},
    )

prefix_repository = repository_rule(
    doc = "A library under the `include` and `lib` of a folder that an environment variable names.",
    implementation = _prefix_repository,
    attrs = {
        "headers": attr.string_list(doc = "Files and folders, relative to `include`."),
        "prefix_variable": attr.string(default = "WEFT_PREFIX"),
        "targets": attr.string_list_dict(doc = "From `package:name` to its `-l` and `-D` flags."),
    },
    configure = True,
)

def _programs_repository(ctx):
    for program in ctx.attr.programs:
        ctx.symlink(ctx.which(program) or fail("cannot find {} on PATH".format(program)), program)
    ctx.file("BUILD.bazel", "exports_files({})".format(ctx.attr.programs))

programs_repository = repository_rule(
    doc = "Programs found on PATH, each as a file of its own name.",
    implementation = _programs_repository,
    attrs = {"programs": attr.string_list()},
    environ = ["PATH"],
    configure = True,
)
