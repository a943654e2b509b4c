"""A test that misuse does not compile, and that the compiler says why.

The source marks each error that it expects, in the syntax of Clang's `-verify`:

    Fill(read_only, 0);  // expected-error {{no matching function}}
    // expected-note@*:* {{does not satisfy 'WritableAccessor'}}

The test fails on an expected diagnostic that does not come, and on an error or a warning that is not
expected. `@*:*` accepts a diagnostic in any file, and `1+` before the braces any number of them.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load("@rules_cc//cc:defs.bzl", "CcInfo")
load(":module.bzl", "compile_command")

def _compile_errors_test(ctx):
    complaints = ctx.actions.declare_file(ctx.label.name + ".complaints")
    command = compile_command(ctx, ctx.file.src, "/dev/null", [
        "-fsyntax-only",
        "-ferror-limit=0",
        "-Wno-unused-command-line-argument",
        "-Xclang",
        "-verify",
        "-Xclang",
        "-verify-ignore-unexpected=note",
    ])
    ctx.actions.run_shell(
        command = '"${@:2}" >"$1" 2>&1 || echo "the compiler exited with $?" >>"$1"',
        arguments = [complaints.path, command["executable"]] + command["arguments"],
        env = command["env"],
        inputs = command["inputs"],
        outputs = [complaints],
        mnemonic = "CppVerifyErrors",
        use_default_shell_env = True,
    )
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\ncat {0} && test ! -s {0}\n".format(complaints.short_path))
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles([complaints]))]

compile_errors_test = rule(
    doc = "Passes if compiling `src` gives exactly the errors that its comments expect.",
    implementation = _compile_errors_test,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "src": attr.label(allow_single_file = [".cc"], mandatory = True),
    },
    fragments = ["cpp"],
    test = True,
    toolchains = use_cpp_toolchain(),
)
