"""Shorthands for weft's own BUILD files, which name each thing once."""

load(":defs.bzl", "cc_library", "cc_module", "cc_test")

def weft_module(name, **kwargs):
    """The module whose interface is `<name>.cppm`.

    `//tensor:shape` is `weft.tensor.shape`, and a folder's own target, `//tensor`, is `weft.tensor`.

    Args:
      name: the target's name.
      **kwargs: passed to `cc_module`.
    """
    parts = ["weft"] + native.package_name().split("/")
    cc_module(
        name = name,
        module = ".".join(parts if name == parts[-1] else parts + [name]),
        interface = name + ".cppm",
        **kwargs
    )

def weft_test(name, srcs = [], deps = [], size = "small", **kwargs):
    """The GoogleTest program in `<name>.cc`."""
    cc_test(
        name = name,
        size = size,
        srcs = [name + ".cc"] + srcs,
        deps = deps + [Label("//tests:status_matchers"), Label("@googletest//:gtest_main")],
        **kwargs
    )

def weft_suite(name, deps, peers = [], **kwargs):
    """A suite of `//bench:compare`, which registers itself when it is linked.

    Args:
      name: the target's name.
      deps: what it needs beside the harness and the peers.
      peers: the peers' libraries. With any, the suite is built only under `--config=peers`.
      **kwargs: passed to `cc_library`.
    """
    with_peers = Label("//bazel:peers")
    cc_library(
        name = name,
        deps = deps + [Label("//bench:harness")] + select({with_peers: peers, "//conditions:default": []}),
        tags = ["manual"] if peers else [],
        alwayslink = True,
        **kwargs
    )
