"""Times cases of images.cc in NVIDIA's NPP, in a CUDA graph."""

import argparse
import ctypes
import json
import os
from collections.abc import Callable
from pathlib import Path

import peer
import torch  # type: ignore[import-not-found]
from torch import Tensor

REPLICATE = 2
MASKS = {3: 200, 5: 201}
GREATER = 4
WEIGHTS = {3: [1, 2, 1], 5: [1, 4, 6, 4, 1]}
LIBRARIES = [
    ctypes.CDLL(
        f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/lib64/libnpp{part}.so",
        ctypes.RTLD_GLOBAL,
    )
    for part in ("c", "if", "im", "ial", "itc")
]


class Pair(ctypes.Structure):
    """NppiSize or NppiPoint."""

    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class StreamContext(ctypes.Structure):
    """NppStreamContext."""

    _fields_ = (
        ("stream", ctypes.c_void_p),
        ("device", ctypes.c_int),
        ("processors", ctypes.c_int),
        ("processor_threads", ctypes.c_int),
        ("block_threads", ctypes.c_int),
        ("shared_bytes", ctypes.c_size_t),
        ("major", ctypes.c_int),
        ("minor", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("reserved", ctypes.c_int),
    )


def npp(name: str, *arguments: object) -> None:
    """Calls nppiNAME_Ctx on PyTorch's stream. An image stands for its address and its pitch."""
    gpu = torch.cuda.get_device_properties(0)
    stream = torch.cuda.current_stream().cuda_stream
    context = StreamContext(
        stream,
        0,
        gpu.multi_processor_count,
        gpu.max_threads_per_multi_processor,
        1024,
        49152,
        gpu.major,
        gpu.minor,
        1 if stream else 0,
    )
    flat: list[object] = []
    for argument in arguments:
        if isinstance(argument, Tensor):
            flat.append(ctypes.c_void_p(argument.data_ptr()))
            if argument.dim() == 2:
                flat.append(argument.stride(0) * argument.element_size())
        else:
            flat.append(argument)
    symbol = f"nppi{name}_Ctx"
    function = next(
        getattr(each, symbol) for each in LIBRARIES if hasattr(each, symbol)
    )
    if (status := function(*flat, context)) < 0:
        raise RuntimeError(f"{symbol} gave {status}")


def rows_for(width: int, height: int, floats: bool) -> list[dict[str, object]]:
    dtype, t = (torch.float32, "32f") if floats else (torch.uint8, "8u")
    a, b = (
        peer.noise(width * height, seed).to(dtype).reshape(height, width)
        for seed in (0, 1000)
    )
    out, blurred = torch.empty_like(a), torch.empty_like(a)
    gx, gy = (
        torch.empty_like(a, dtype=dtype if floats else torch.int16) for _ in range(2)
    )
    size = Pair(width, height)
    weights = {n: torch.tensor(w, device="cuda") / sum(w) for n, w in WEIGHTS.items()}
    squares = {n: torch.outer(w, w).flatten() for n, w in weights.items()}
    rows: list[dict[str, object]] = []

    def time(case: str, result: Tensor, *ways: Callable[[], object]) -> None:
        """The fastest way counts, and the last one's result is checked."""
        us = min(peer.graph_microseconds(way) for way in ways)
        name = f"{case}/{'f32' if floats else 'u8'}/{width}x{height}"
        rows.append(
            {"case": name, "peer": "npp", "peer_us": us, "sample": peer.sample(result)}
        )

    def stencil(name: str, source: Tensor, target: Tensor, *rest: object) -> None:
        npp(name, source, size, Pair(0, 0), target, size, *rest, REPLICATE)

    def gaussian(n: int, target: Tensor) -> None:
        stencil(f"FilterGaussAdvancedBorder_{t}_C1R", a, target, n, weights[n])

    def general_gaussian(n: int, target: Tensor) -> None:
        name = "FilterBorder_32f_C1R" if floats else "FilterBorder32f_8u_C1R"
        stencil(name, a, target, squares[n], Pair(n, n), Pair(n // 2, n // 2))

    def time_gaussian(n: int) -> None:
        # NPP's own Gaussians count if they are faster, though neither always gives these values.
        time(
            f"image/gaussian{n}",
            out,
            lambda: stencil(f"FilterGaussBorder_{t}_C1R", a, out, MASKS[n]),
            lambda: gaussian(n, out),
            lambda: general_gaussian(n, out),
        )

    def time_box(n: int) -> None:
        time(
            f"image/box{n}",
            out,
            lambda: stencil(
                f"FilterBoxBorder_{t}_C1R", a, out, Pair(n, n), Pair(n // 2, n // 2)
            ),
        )

    def sobel(axis: str, source: Tensor, target: Tensor) -> None:
        if floats:
            stencil(f"FilterSobel{axis}Border_32f_C1R", source, target)
        else:
            stencil(f"FilterSobel{axis}Border_8u16s_C1R", source, target, MASKS[3])

    def edges(blur: Callable[[int, Tensor], None]) -> None:
        blur(5, blurred)
        for axis, gradient in (("Vert", gx), ("Horiz", gy)):
            sobel(axis, blurred, gradient)
            npp("Abs_16s_C1IR", gradient, size)
        npp("Add_16s_C1IRSfs", gx, gy, size, 0)
        npp("CompareC_16s_C1R", gy, ctypes.c_int16(100), out, size, GREATER)

    def unsharp() -> None:
        gaussian(5, blurred)
        npp("Sub_32f_C1R", blurred, a, out, size)
        npp("MulC_32f_C1IR", ctypes.c_float(0.5), out, size)
        npp("Add_32f_C1IR", a, out, size)

    level = ctypes.c_float(100) if floats else ctypes.c_uint8(100)
    for n in (3, 5):
        time_gaussian(n)
    for n in (3, 15):
        time_box(n)
    time("image/erode3", out, lambda: stencil(f"Erode3x3Border_{t}_C1R", a, out))
    time("image/sobel", gx, lambda: sobel("Vert", a, gx))
    # NPP's sign is not the same for every type.
    slope = (a[:3, 2].float() - a[:3, 0].float()) @ weights[3]
    if slope * gx[1, 1] < 0:
        rows[-1]["sample"] = peer.sample(-gx)
    time(
        "image/threshold",
        out,
        lambda: npp(f"Threshold_GT_{t}_C1R", a, out, size, level),
    )
    if floats:
        time("image/add", out, lambda: npp("Add_32f_C1R", a, b, out, size))
        time("chain/unsharp", out, unsharp)
    else:
        time("image/add", out, lambda: npp("Add_8u_C1RSfs", a, b, out, size, 0))
        time(
            "chain/edges", out, lambda: edges(gaussian), lambda: edges(general_gaussian)
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, required=True)
    options = parser.parse_args()
    rows = []
    for width, height in ((3840, 2160), (7680, 4320)):
        for floats in (False, True):
            rows += rows_for(width, height, floats)
    options.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
