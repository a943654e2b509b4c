"""The rule for tests that need a GLES driver."""

load("//bazel:weft.bzl", "weft_test")

def gles_test(name, data = [], env = {}, tags = [], **kwargs):
    """A `weft_test` that also runs under `--config=gles_minimum`, and can use `TestContext()`.

    Args:
      name: the target's name.
      data: files that it reads.
      env: further environment variables.
      tags: further tags.
      **kwargs: passed to `weft_test`.
    """
    weft_test(
        name = name,
        data = data + ["@programs//:glslang"],
        env = env | {
            # llvmpipe compiles several times faster without LLVM's optimiser, and tests are small.
            "GALLIVM_PERF": "nopt",
            "WEFT_GLSLANG": "$(rootpath @programs//:glslang)",
        },
        tags = tags + ["gles"],
        **kwargs
    )
