"""What the scripts that time peers share with session.cppm. They need PyTorch and CUDA."""

import statistics
import time
from collections.abc import Callable

import torch  # type: ignore[import-not-found]


def noise(count: int, seed: int = 0) -> torch.Tensor:
    """Noise(seed), Noise(seed + 1) and so on, on the GPU."""
    i = (torch.arange(count, device="cuda") + seed) * 0x9E3779B1 & 0xFFFFFFFF
    return ((i ^ i >> 15) * 0x85EBCA6B & 0xFFFFFFFF) >> 24


def sample(values: torch.Tensor) -> list[float]:
    """The elements that Sample picks, given the axes in the reverse of weft's order."""
    flat = values.reshape(-1)
    picked = flat[[i * 2654435761 % flat.numel() for i in range(64)]]
    return [float(value) for value in picked.cpu()]


def graph_of(call: Callable[[], object], calls: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    return graph


def waited_microseconds(call: Callable[[], object]) -> float:
    """The time on the host's clock until the GPU has finished a call."""
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6


def round_trip_microseconds(call: Callable[[], object]) -> float:
    """The median of waited_microseconds for a call that is replayed as a warm CUDA graph."""
    call()
    graph = graph_of(call, 1)
    return statistics.median(waited_microseconds(graph.replay) for _ in range(100))


def stream_microseconds(call: Callable[[], object]) -> float:
    """The GPU's median time for a call, once it is warm."""
    times = []
    for _ in range(11):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        call()  # Keeps the GPU busy, so that the launch is not timed.
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)) * 1000)
    return statistics.median(times[2:])


def graph_microseconds(call: Callable[[], object]) -> float:
    """The median time for one of several calls in a row, replayed as a warm CUDA graph."""
    once = min(waited_microseconds(call) for _ in range(3))
    calls = max(1, min(20, int(4000 / once)))
    return stream_microseconds(graph_of(call, calls).replay) / calls
