"""Rules for C++ code that defines or imports C++20 modules. See docs/building.md."""

load("@rules_cc//cc:defs.bzl", _cc_binary = "cc_binary", _cc_library = "cc_library", _cc_test = "cc_test")
load(":module.bzl", "module_flags", _cc_module = "cc_module")

cc_module = _cc_module

def _importing(stock_rule, name, deps = [], copts = [], toolchains = [], **kwargs):
    module_flags(
        name = name + ".module_flags",
        deps = deps + kwargs.get("implementation_deps", []),
        tags = ["manual"],
        testonly = kwargs.get("testonly", stock_rule == _cc_test or None),
        visibility = ["//visibility:private"],
    )
    stock_rule(
        name = name,
        deps = deps,
        copts = ["$(MODULE_FLAGS)"] + copts,
        toolchains = [name + ".module_flags"] + toolchains,
        **kwargs
    )

def cc_library(name, **kwargs):
    """rules_cc's `cc_library`, whose sources may import the modules in `deps`."""
    _importing(_cc_library, name, **kwargs)

def cc_binary(name, **kwargs):
    """rules_cc's `cc_binary`, whose sources may import the modules in `deps`."""
    _importing(_cc_binary, name, **kwargs)

def cc_test(name, **kwargs):
    """rules_cc's `cc_test`, whose sources may import the modules in `deps`."""
    _importing(_cc_test, name, **kwargs)
