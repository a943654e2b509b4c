"""Makes a script a target for `bazel run`. `sh_binary` would need rules_shell on Bazel 9."""

def _script(ctx):
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = executable, target_file = ctx.file.src, is_executable = True)
    return [DefaultInfo(executable = executable)]

script = rule(
    implementation = _script,
    attrs = {"src": attr.label(allow_single_file = True, mandatory = True)},
    executable = True,
)
