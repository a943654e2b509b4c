"""The rule that compiles a C++20 named module, on Bazel 7 and later.

A module's compiled interface travels among the headers of its `CcInfo`, as `<module name>.pcm`. It
therefore reaches every consumer's sandbox, also through stock `cc_library` targets.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")

_OLDER_STANDARDS = ("98", "03", "11", "14", "17", "0x", "1y", "1z")

def _import_flags(ctx, headers):
    """The flags with which a source file can import each module among `headers`."""
    flags = [
        "-fmodule-file={}={}".format(file.basename.removesuffix(".pcm"), file.path)
        for file in headers.to_list()
        if file.extension == "pcm"
    ]

    # Bazel ignores changes to inputs that the dependency file leaves out, as by default it does these.
    flags += ["-Xclang", "-module-file-deps"]

    # A module and its importers must agree on the standard: the user's if it has modules, or C++20.
    options = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts
    standards = [option[-2:] for option in options if option.startswith("-std=")]
    if not standards or standards[-1] in _OLDER_STANDARDS:
        flags.append("-std=c++20")
    return flags

def _merged_context(deps):
    return cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in deps]).compilation_context

def _compiler_check(ctx):
    toolchain = find_cpp_toolchain(ctx)
    name = toolchain.compiler
    usable = "clang" in name

    # A toolchain does not state its version, but Clang's own headers are in clang/VERSION/include.
    for folder in toolchain.built_in_include_directories:
        version = folder.partition("/clang/")[2].partition("/")[0].partition(".")[0]
        if version.isdigit():
            name, usable = "Clang " + version, int(version) >= 19
    if not usable:
        fail("C++20 modules need Clang 19 or later, but the C++ toolchain is {} ({}). {}".format(
            name,
            toolchain.compiler_executable,
            "Choose one with --repo_env=CC=clang-19, or build with weft's bazelw.",
        ))

compiler_check = rule(
    doc = "Fails if the compiler lacks modules. All modules share one, so that it is said only once.",
    implementation = _compiler_check,
    toolchains = use_cpp_toolchain(),
)

def _configure(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features + ["module_maps"],
    )
    return toolchain, features

def compile_command(ctx, source, output, flags):
    """How the toolchain compiles one source against `ctx.attr.deps`, with the user's own flags.

    Args:
      ctx: the context of a rule that has `deps`, `copts`, the `cpp` fragment and the C++ toolchain.
      source: the file to compile.
      output: the path of the object file.
      flags: more flags, which come last.

    Returns:
      The `executable`, `arguments`, `env` and `inputs` of an action, as a dictionary.
    """
    toolchain, features = _configure(ctx)
    context = _merged_context(ctx.attr.deps)
    options = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        source_file = source.path,
        output_file = output,
        use_pic = True,
        include_directories = context.includes,
        quote_include_directories = depset([ctx.label.workspace_root or "."], transitive = [context.quote_includes]),
        system_include_directories = depset(transitive = [context.system_includes, context.external_includes]),
        preprocessor_defines = context.defines,
        user_compile_flags = options + _import_flags(ctx, context.headers) + flags,
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}
    return {
        "arguments": cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        "env": cc_common.get_environment_variables(variables = variables, **action),
        "executable": cc_common.get_tool_for_action(**action),
        "inputs": depset([source], transitive = [context.headers, toolchain.all_files]),
    }

def _compile_interface(ctx):
    """Compiles the interface unit, and returns its module file and its object file."""
    module = ctx.actions.declare_file("_modules/{}.pcm".format(ctx.attr.module))
    object_file = ctx.actions.declare_file("_modules/{}.pic.o".format(ctx.attr.module))
    ctx.actions.run(
        outputs = [module, object_file],
        mnemonic = "CppModuleCompile",
        progress_message = "Compiling module " + ctx.attr.module,
        use_default_shell_env = True,
        **compile_command(ctx, ctx.file.interface, object_file.path, [
            "-fmodule-output=" + module.path,
            # Importers run in other sandboxes, so the module file must not point into this one.
            "-Xclang",
            "-fmodules-embed-all-files",
            "-Xclang",
            "-fmodule-file-home-is-cwd",
        ])
    )
    return module, object_file

def _cc_module(ctx):
    toolchain, features = _configure(ctx)
    common = {"actions": ctx.actions, "cc_toolchain": toolchain, "feature_configuration": features, "name": ctx.label.name}

    module, interface_object = _compile_interface(ctx)
    exported = cc_common.merge_compilation_contexts(compilation_contexts = [
        cc_common.create_compilation_context(headers = depset([module])),
        _merged_context(ctx.attr.deps),
    ])

    private = cc_common.merge_compilation_contexts(compilation_contexts = [exported, _merged_context(ctx.attr.implementation_deps)])
    _, implementation = cc_common.compile(
        srcs = [file for file in ctx.files.srcs if file.extension != "h"],
        private_hdrs = [file for file in ctx.files.srcs if file.extension == "h"],
        compilation_contexts = [private],
        user_compile_flags = ctx.attr.copts + _import_flags(ctx, private.headers),
        disallow_nopic_outputs = True,
        **common
    )

    objects = depset([interface_object] + implementation.pic_objects)
    linking_context, _ = cc_common.create_linking_context_from_compilation_outputs(
        compilation_outputs = cc_common.create_compilation_outputs(objects = objects, pic_objects = objects),
        linking_contexts = [dep[CcInfo].linking_context for dep in ctx.attr.deps + ctx.attr.implementation_deps],
        user_link_flags = ctx.attr.linkopts,
        disallow_dynamic_library = True,
        **common
    )
    return [
        DefaultInfo(files = depset([module], transitive = [objects])),
        CcInfo(compilation_context = exported, linking_context = linking_context),
    ]

cc_module = rule(
    doc = "One C++20 named module. It is a `CcInfo` target, so any C++ rule can depend on it.",
    implementation = _cc_module,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo], doc = "What the interface imports or includes."),
        "implementation_deps": attr.label_list(providers = [CcInfo], doc = "What only `srcs` import or include."),
        "interface": attr.label(allow_single_file = [".cppm"], mandatory = True, doc = "The interface unit."),
        "linkopts": attr.string_list(),
        "module": attr.string(mandatory = True, doc = "The name after `export module`."),
        "srcs": attr.label_list(allow_files = [".cc", ".h"], doc = "Implementation units and their private headers."),
        "_compiler_check": attr.label(default = ":compiler_check"),
    },
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = use_cpp_toolchain(),
)

def _module_flags(ctx):
    flags = _import_flags(ctx, _merged_context(ctx.attr.deps).headers)
    return [platform_common.TemplateVariableInfo({"MODULE_FLAGS": " ".join(flags)})]

module_flags = rule(
    doc = "Defines `$(MODULE_FLAGS)`, the `copts` with which a stock C++ rule imports the modules in `deps`.",
    implementation = _module_flags,
    attrs = {"deps": attr.label_list(providers = [CcInfo])},
    fragments = ["cpp"],
)
