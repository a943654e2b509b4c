#!/usr/bin/env python3
"""Times all of MobileNetV1 on LiteRT (XNNPACK) and on //examples:mobilenet, by turns.

Needs ai-edge-litert, and a folder that export_mobilenet.py wrote for its default model.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import re
import statistics
import subprocess
import time
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

STRIDES = [1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1]
TURNS = 7
FRAMES = 15


class Graph:
    """A chain of operators, as a LiteRT model. The interpreter works out the maps' shapes."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], operators=[], inputs=[0])
        self.model = schema.ModelT(
            version=3,
            operatorCodes=[],
            subgraphs=[self.graph],
            buffers=[schema.BufferT()],
        )
        self.shape = [1, 224, 224, 3]
        self.last = self.tensor(self.shape)

    def tensor(self, shape: list[int], buffer: int = 0) -> int:
        self.graph.tensors.append(schema.TensorT(shape=shape, buffer=buffer))
        return len(self.graph.tensors) - 1

    def constant(self, values: np.ndarray) -> int:
        self.model.buffers.append(
            schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8))
        )
        return self.tensor(list(values.shape), len(self.model.buffers) - 1)

    def add(
        self, code: str, options: object, stride: int, *constants: np.ndarray
    ) -> None:
        side = self.shape[1] // stride
        self.shape = [1, side, side, len(constants[-1]) if constants else self.shape[3]]
        inputs = [self.last, *map(self.constant, constants)]
        self.last = self.tensor(self.shape)
        builtin = getattr(schema.BuiltinOperator, code)
        self.model.operatorCodes.append(
            schema.OperatorCodeT(builtin, builtinCode=builtin)
        )
        kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        index = len(self.graph.operators)
        self.graph.operators.append(
            schema.OperatorT(index, inputs, [self.last], kind, options)
        )


def build(folder: Path) -> bytes:
    """The network, with the logits and the scores as its outputs."""
    graph = Graph()

    def convolve(name: str, stride: int = 1) -> None:
        weights, bias = (
            np.load(folder / f"{name}.{part}.npy") for part in ("weights", "bias")
        )
        gate = "NONE" if name == "classifier" else "RELU6"
        common = {"strideW": stride, "strideH": stride}
        common["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, gate)
        if name.endswith("depthwise"):
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **common)
            graph.add(
                "DEPTHWISE_CONV_2D",
                options,
                stride,
                weights.transpose(1, 2, 3, 0),
                bias,
            )
        else:
            weights = weights if weights.ndim == 4 else weights[:, :, None, None]
            options = schema.Conv2DOptionsT(**common)
            graph.add("CONV_2D", options, stride, weights.transpose(0, 2, 3, 1), bias)

    convolve("stem", 2)
    for number, stride in enumerate(STRIDES, start=1):
        convolve(f"block{number}.depthwise", stride)
        convolve(f"block{number}.pointwise")
    graph.add(
        "AVERAGE_POOL_2D", schema.Pool2DOptionsT(schema.Padding.VALID, 7, 7, 7, 7), 7
    )
    convolve("classifier")
    logits = graph.last
    graph.add("SOFTMAX", schema.SoftmaxOptionsT(beta=1.0), 1)
    graph.graph.outputs = [logits, graph.last]

    builder = flatbuffers.Builder()
    builder.Finish(graph.model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=Path, help="bazel-bin/examples/mobilenet")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    folder: Path = arguments.folder

    litert = Interpreter(model_content=build(folder), num_threads=arguments.threads)
    litert.allocate_tensors()
    litert.set_tensor(0, np.load(folder / "check.input.npy")[None])
    litert.invoke()
    logits = litert.get_tensor(litert.get_output_details()[0]["index"]).ravel()
    np.testing.assert_allclose(logits, np.load(folder / "check.logits.npy"), atol=1e-3)

    def litert_frame() -> float:
        start = time.perf_counter()
        litert.invoke()
        return (time.perf_counter() - start) * 1e3

    command = [arguments.example.resolve(), f"--weights={folder.resolve()}", "--nogles"]
    command += [f"--threads={arguments.threads}", f"--frames={FRAMES}"]
    theirs, ours = [], []
    for _ in range(TURNS):
        theirs.append(statistics.median(litert_frame() for _ in range(FRAMES)))
        time.sleep(0.1)  # Until its threads stop spinning.
        (frame,) = re.findall(
            r"whole frame.* ([\d.]+) ms", subprocess.check_output(command, text=True)
        )
        ours.append(float(frame))
    print(
        f"weft {statistics.median(ours):.2f} ms, LiteRT {statistics.median(theirs):.2f} ms"
    )


if __name__ == "__main__":
    main()
