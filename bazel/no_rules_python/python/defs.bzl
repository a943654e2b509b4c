"""Stands in for rules_python, which Bazel's own BUILD files load but a C++ build never uses."""

def py_binary(**_kwargs):
    pass

def py_test(**_kwargs):
    pass
