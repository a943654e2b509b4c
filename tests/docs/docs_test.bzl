"""Compiles and runs the C++ in the manual. examples.awk says how a page is read."""

load("//bazel:weft.bzl", "weft_test")

def docs_test(name, pages, **kwargs):
    """A test of the `cpp` blocks in `pages`. Other arguments go to `weft_test`."""
    script = Label(":examples.awk")
    native.genrule(
        name = name + "_source",
        srcs = pages,
        outs = [name + ".cc"],
        cmd = "awk -f $(location {}) $(SRCS) >$@".format(script),
        tools = [script],
    )
    weft_test(name = name, copts = ["-Wno-unused-variable"], **kwargs)
