"""An aspect that writes each target's entries of compile_commands.json, and builds what they import."""

load("//bazel:compile_actions.bzl", "compile_commands")

# Module files embed the headers that they include. clangd rejects those unless its preamble does too.
_EMBED = ["-Xclang", "-fmodules-embed-all-files"]

def _entries(target, ctx):
    commands = compile_commands(target)
    entries = ctx.actions.declare_file("_compile_commands/{}.entries".format(target.label.name))
    ctx.actions.write(entries, "".join([
        json.encode({
            "arguments": [command.compiler] + command.flags + _EMBED + ["-c", command.source.path],
            "directory": "%workspace%",
            "file": command.source.path,
        }) + "\n"
        for command in commands
    ]))
    return [OutputGroupInfo(compile_commands = depset([entries], transitive = [command.inputs for command in commands]))]

entries = aspect(implementation = _entries)
