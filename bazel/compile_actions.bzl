"""Reads back how a target's C++ sources are compiled, for tools that parse them as the compiler does."""

load("@rules_cc//cc:defs.bzl", "CcInfo")

_OUTPUT_FLAGS_WITH_VALUE = ("-o", "-MF", "-c")

def compile_commands(target):
    """One entry for each C++ source that `target` compiles.

    Args:
      target: any target.

    Returns:
      Structs of `source` (a File), `compiler` (a path), `flags` (a list that names neither the source
      nor any output) and `inputs` (a depset).
    """
    commands = {}
    headers = [target[CcInfo].compilation_context.headers] if CcInfo in target else []
    for action in target.actions:
        if action.mnemonic not in ("CppCompile", "CppModuleCompile"):
            continue
        argv = action.argv
        path = argv[argv.index("-c") + 1]
        commands[path] = struct(
            source = [file for file in action.inputs.to_list() if file.path == path][0],
            compiler = argv[0],
            flags = [
                argv[i]
                for i in range(1, len(argv))
                if argv[i] not in _OUTPUT_FLAGS_WITH_VALUE + ("-MD",) and
                   argv[i - 1] not in _OUTPUT_FLAGS_WITH_VALUE and
                   not argv[i].startswith("-fmodule-output=")
            ],
            inputs = depset(transitive = [action.inputs] + headers),
        )
    return commands.values()
