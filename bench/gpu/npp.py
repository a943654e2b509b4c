"""Calls NVIDIA's NPP on PyTorch's tensors."""

import ctypes
import os

import torch  # type: ignore[import-not-found]
from torch import Tensor

LIBRARIES = [
    ctypes.CDLL(
        f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/lib64/libnpp{part}.so",
        ctypes.RTLD_GLOBAL,
    )
    for part in ("c", "if", "im", "ial", "itc", "ig", "icc", "idei", "ist")
]


class Pair(ctypes.Structure):
    """NppiSize or NppiPoint."""

    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class Rect(ctypes.Structure):
    """NppiRect."""

    _fields_ = (("corner", Pair), ("size", Pair))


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


SIZE_ERROR = -6


class SizeError(RuntimeError):
    """NPP does not take an image of this size."""


def size_of(image: Tensor) -> Pair:
    return Pair(image.shape[1], image.shape[0])


def pitch_of(image: Tensor) -> int:
    return int(image.stride(0) * image.element_size())


def addresses_of(*planes: Tensor) -> object:
    return (ctypes.c_void_p * len(planes))(*(plane.data_ptr() for plane in planes))


def pitches_of(*planes: Tensor) -> object:
    return (ctypes.c_int * len(planes))(*map(pitch_of, planes))


def call_exactly(symbol: str, *arguments: object) -> None:
    library = next(each for each in LIBRARIES if hasattr(each, symbol))
    if (status := getattr(library, symbol)(*arguments)) < 0:
        kind = SizeError if status == SIZE_ERROR else RuntimeError
        raise kind(f"{symbol} gave {status}")


def call(name: str, *arguments: object) -> None:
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
            if argument.dim() > 1:
                flat.append(pitch_of(argument))
        else:
            flat.append(argument)
    call_exactly(f"nppi{name}_Ctx", *flat, context)


def scratch(query: str, *before: object, after: tuple[object, ...] = ()) -> Tensor:
    """As much working memory as the function `query` asks for."""
    size = ctypes.c_size_t()
    if any(hasattr(each, f"nppi{query}_Ctx") for each in LIBRARIES):
        call(query, *before, ctypes.byref(size), *after)
    else:
        call_exactly(f"nppi{query}", *before, ctypes.byref(size), *after)
    return torch.empty(size.value + 16, dtype=torch.uint8, device="cuda")
