"""An aspect that runs clang-tidy on each source of a target, as a cached action."""

load("@rules_cc//cc:defs.bzl", "CcInfo")
load(":compile_actions.bzl", "compile_commands")

def _clang_tidy(target, ctx):
    # A compile action lists the headers and modules that it reads only once it has run.
    private = [dep[CcInfo].compilation_context.headers for dep in getattr(ctx.rule.attr, "implementation_deps", [])]
    private.append(depset(getattr(ctx.rule.files, "srcs", [])))
    stamps = []
    for command in compile_commands(target):
        stamp = ctx.actions.declare_file("_tidy/{}/{}.passed".format(target.label.name, command.source.basename))
        ctx.actions.run_shell(
            command = '"${@:2}" && touch "$1"',
            arguments = [
                stamp.path,
                ctx.file._clang_tidy.path,
                "--quiet",
                "--config-file=" + ctx.file._config.path,
                "--load=" + ctx.file._scope.path,
                command.source.path,
                "--",
            ] + command.flags + ["-Wno-unused-command-line-argument"],
            inputs = depset([ctx.file._clang_tidy, ctx.file._config, ctx.file._scope], transitive = [command.inputs] + private),
            outputs = [stamp],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + command.source.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attrs = {
        "_clang_tidy": attr.label(default = "@programs//:clang-tidy", allow_single_file = True),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_scope": attr.label(default = "//bazel/tools:tidy_scope", allow_single_file = True, cfg = "exec"),
    },
)
