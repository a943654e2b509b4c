"""What the scripts that time peers share with session.cppm. They need PyTorch and CUDA."""

import statistics
from collections.abc import Callable

import torch  # type: ignore[import-not-found]


def noise(count: int, seed: int = 0) -> torch.Tensor:
    """Noise(seed), Noise(seed + 1) and so on, on the GPU."""
    i = (torch.arange(count, device="cuda") + seed) * 0x9E3779B1 & 0xFFFFFFFF
    return ((i ^ i >> 15) * 0x85EBCA6B & 0xFFFFFFFF) >> 24


def sample(values: torch.Tensor) -> list[float]:
    """The elements that Sample picks, given the axes in the reverse of weft's order."""
    flat = values.reshape(-1)
    return [float(flat[i * 2654435761 % flat.numel()]) for i in range(64)]


def graph_microseconds(call: Callable[[], object], calls: int = 20) -> float:
    """The median time for one of several calls in a row, replayed as a warm CUDA graph."""
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    times = []
    for _ in range(11):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # Keeps the GPU busy, so that the launch is not timed.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)) * 1000 / calls)
    return statistics.median(times[2:])
