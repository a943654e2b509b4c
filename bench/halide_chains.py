#!/usr/bin/env python3
"""Times the four u8 chains in Halide, beside weft's, at 1920x1080. Needs `pip install halide numpy`.

    ./bazelw build --config=peers //bench:compare //examples:filter
    bench/halide_chains.py --threads=1

Halide gets the better of a hand schedule and its Adams2019 autoscheduler. Compiling is not timed. Its
results are checked against weft's through //examples:filter, and the camera's against NumPy.
"""

import argparse
import ctypes
import json
import os
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import halide as hl  # type: ignore[import-not-found]
import numpy as np  # type: ignore[import-not-found]

BIN = Path(__file__).resolve().parent.parent / "bazel-bin"
WIDTH, HEIGHT, SIDE = 1920, 1080, 224
x, y, c, strip = hl.Var("x"), hl.Var("y"), hl.Var("c"), hl.Var("strip")

# The output, and the stages that a hand schedule keeps in rolling rows.
Chain = tuple[Any, list[Any]]


def func(value: Any) -> Any:
    result = hl.Func()
    result[x, y] = value
    return result


def edged(stage: Any) -> Any:
    return hl.BoundaryConditions.repeat_edge(stage, [(0, WIDTH), (0, HEIGHT)])


def gaussian(image: Any) -> Chain:
    def binomial(at: Callable[[int], Any]) -> Any:
        return at(-2) + at(2) + (at(-1) + at(1)) * 4 + at(0) * 6

    down = func(binomial(lambda i: hl.u16(image[x, y + i])))
    return func(hl.u8((binomial(lambda i: down[x + i, y]) + 128) >> 8)), [down]


def sobel(image: Any) -> tuple[Any, Any]:
    def at(dx: int, dy: int) -> Any:
        return hl.i16(image[x + dx, y + dy])

    return (
        at(1, -1) - at(-1, -1) + (at(1, 0) - at(-1, 0)) * 2 + at(1, 1) - at(-1, 1),
        at(-1, 1) - at(-1, -1) + (at(0, 1) - at(0, -1)) * 2 + at(1, 1) - at(1, -1),
    )


# Only the input has a border here, as is usual in Halide and cheaper than weft's border at each stage.
def edges(luma: Any, _chroma: Any) -> Chain:
    smooth, stages = gaussian(edged(luma))
    dx, dy = sobel(smooth)
    return func(hl.select(hl.abs(dx) + hl.abs(dy) > 100, hl.u8(255), hl.u8(0))), [*stages, smooth]


def unsharp(luma: Any, _chroma: Any) -> Chain:
    smooth, stages = gaussian(edged(luma))
    pixel = hl.i16(luma[x, y])
    return func(hl.u8_sat(pixel + ((pixel - hl.i16(smooth[x, y]) + 1) >> 1))), stages


def harris(luma: Any, _chroma: Any) -> Chain:
    dx, dy = (hl.f32(each) * hl.f32(1 / 3060) for each in sobel(edged(luma)))
    products = func((dx * dx, dx * dy, dy * dy))
    xx, xy, yy = (sum(products[x + i, y + j][k] for i in (-1, 0, 1) for j in (-1, 0, 1)) for k in range(3))
    return func(xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy)), [products]


def to_rgb(luma: Any, u: Any, v: Any, real: Callable[[float], Any] = hl.f32) -> list[Any]:
    grey = luma * real(1.164)
    return [grey + v * real(1.596), grey - u * real(0.391) - v * real(0.813), grey + u * real(2.018)]


def camera(luma: Any, chroma: Any) -> Chain:
    def resized(read: Callable[[Any, Any], Any], width: int, height: int, side: int) -> Any:
        at_x, at_y = ((hl.f32(i) + 0.5) * hl.f32(size / side) - 0.5 for i, size in ((x, width), (y, height)))
        left, top = hl.clamp(hl.i32(at_x), 0, width - 2), hl.clamp(hl.i32(at_y), 0, height - 2)
        rows = [hl.lerp(hl.f32(read(left, top + j)), hl.f32(read(left + 1, top + j)), at_x - left) for j in (0, 1)]
        return hl.lerp(rows[0], rows[1], at_y - top)

    grey = func(hl.max(resized(lambda i, j: luma[i, j], WIDTH, HEIGHT, SIDE) - 16, 0))
    halves = (WIDTH // 2, HEIGHT // 2, SIDE // 2)
    u = func(resized(lambda i, j: chroma[2 * i, j], *halves) - 128)
    v = func(resized(lambda i, j: chroma[2 * i + 1, j], *halves) - 128)
    out = hl.Func()
    out[c, x, y] = hl.clamp(hl.mux(c, to_rgb(grey[x, y], u[x // 2, y // 2], v[x // 2, y // 2])), 0, 255) * hl.f32(1 / 127.5) - 1
    out.bound(c, 0, 3).output_buffer().dim(1).set_stride(3)
    return out, [grey, u, v]


def camera_in_numpy(luma: Any, chroma: Any) -> Any:
    def resized(plane: Any, side: int) -> Any:
        for _ in range(2):
            at = (np.arange(side) + 0.5) * len(plane) / side - 0.5
            first, weight = at.astype(int), (at % 1)[:, None]
            plane = (plane[first] * (1 - weight) + plane[first + 1] * weight).T
        return plane

    u, v = (resized(chroma[:, first::2], SIDE // 2).repeat(2, 0).repeat(2, 1) - 128 for first in (0, 1))
    rgb = to_rgb(np.maximum(resized(luma, SIDE) - 16, 0), u, v, float)
    return np.clip(np.stack(rgb, -1), 0, 255) / 127.5 - 1


def compiled(build: Callable[[Any, Any], Chain], by_hand: bool, shape: tuple[int, ...]) -> Any:
    inputs = [hl.ImageParam(hl.UInt(8), 2) for _ in range(2)]
    out, stages = build(*inputs)
    target = hl.get_jit_target_from_environment().with_feature(hl.TargetFeature.NoAsserts)
    pipeline = hl.Pipeline(out)
    if by_hand:
        lanes = target.natural_vector_size(out.types()[0])
        out.split(y, strip, y, 56 if len(shape) == 3 else 108).parallel(strip).vectorize(x, lanes)
        if len(shape) == 3:
            out.unroll(c)
        for stage in stages:
            stage.store_at(out, strip).compute_at(out, y).vectorize(x, lanes)
    else:
        for image in inputs:
            image.set_estimates([(0, WIDTH), (0, HEIGHT)])
        out.set_estimates([(0, extent) for extent in reversed(shape)])
        options = hl.AutoschedulerParams("Adams2019", {"parallelism": os.environ["HL_NUM_THREADS"]})
        pipeline.apply_autoscheduler(target, options)
    return pipeline.compile_to_callable(inputs, target)


def weft_microseconds(name: str, threads: int, folder: Path) -> float:
    flags = ["--suite=chain", f"--threads={threads}", f"--sizes={WIDTH}x{HEIGHT}", f"--json={folder}/rows.json"]
    case = "^camera/" if name == "camera" else f"^{name}/u8c1"
    subprocess.run([BIN / "bench/compare", *flags, f"--filter={case}"], check=True, capture_output=True)
    return float(json.loads((folder / "rows.json").read_text())[0]["weft_us"])


def weft_result(name: str, luma: Any, folder: Path) -> Any:
    np.save(folder / "in.npy", luma)
    subprocess.run([BIN / "examples/filter", f"--op={name}", folder / "in.npy", folder / "out.npy"], check=True)
    return np.load(folder / "out.npy")


def compare(build: Callable[[Any, Any], Chain], threads: int, folder: Path) -> float:
    name = build.__name__
    random = np.random.default_rng(1)
    luma, chroma = (random.integers(0, 256, (rows, WIDTH), np.uint8) for rows in (HEIGHT, HEIGHT // 2))
    expected = camera_in_numpy(luma, chroma) if build is camera else weft_result(name, luma, folder)
    out = np.zeros(expected.shape, np.uint8 if expected.dtype == np.uint8 else np.float32)
    buffers = [hl.Buffer(each) for each in (luma, chroma, out)]
    calls = [partial(compiled(build, by_hand, out.shape), *buffers) for by_hand in (True, False)]

    ours: list[float] = []
    theirs: list[list[float]] = [[], []]
    for _ in range(3):
        ours.append(weft_microseconds(name, threads, folder))
        for call, times in zip(calls, theirs, strict=True):
            out.fill(0)
            times += [seconds * 1e6 for seconds in timeit.repeat(call, number=1, repeat=30)]
            np.testing.assert_allclose(out[3:-3, 3:-3], expected[3:-3, 3:-3], atol=1e-3 if build is camera else 1e-6)
    by_hand, automatic = (median(times) for times in theirs)
    ratio = min(by_hand, automatic) / median(ours)
    print(f"{name:8} weft {median(ours):7.1f} us, Halide by hand {by_hand:7.1f}, automatic {automatic:7.1f}: {ratio:.2f}x")
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    os.environ["HL_NUM_THREADS"] = str(threads)
    ctypes.CDLL(str(next(Path(hl.install_dir()).rglob("libautoschedule_adams2019.so"))))
    with tempfile.TemporaryDirectory() as folder:
        ratios = [compare(build, threads, Path(folder)) for build in (edges, unsharp, harris, camera)]
    print(f"geometric mean: {geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
