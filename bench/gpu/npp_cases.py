"""What the scripts that time NVIDIA's NPP share: images, calls and the command line."""

import argparse
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import c_double
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import peer
import torch  # type: ignore[import-not-found]
from npp import Pair, Rect, SizeError, call, pitch_of, size_of
from torch import Tensor

REPLICATE = 2
GREATER = 4
NEAREST, LINEAR, SUPER = 1, 2, 8
L1 = 1
MASKS = {3: 200, 5: 201, 7: 400, 15: 800}
ORIGIN = Pair(0, 0)
GAUSSIANS = {
    3: [1.0, 2, 1],
    5: [1.0, 4, 6, 4, 1],
    7: [2.0, 7, 14, 18, 14, 7, 2],
    15: [math.exp(-0.5 * (i / 2.6) ** 2) for i in range(-7, 8)],
}
Way = Callable[[], object]


def normalized(weights: object) -> Tensor:
    values = torch.as_tensor(weights, device="cuda").float()
    return values / values.sum()


def uneven(count: int) -> Tensor:
    """Weights(count), reversed, since NPP convolves."""
    return normalized(peer.noise(count, 1) + 1).flip(0)


def window(n: int) -> tuple[Pair, Pair]:
    return Pair(n, n), Pair(n // 2, n // 2)


def stencil(name: str, source: Tensor, target: Tensor, *rest: object) -> None:
    sizes = size_of(source), size_of(target)
    call(name, source, sizes[0], ORIGIN, target, sizes[1], *rest, REPLICATE)


def in_turn(*steps: Way) -> Way:
    return lambda: [step() for step in steps]


@dataclass
class Uncaptured:
    """A way that NPP cannot take within a CUDA graph."""

    way: Way

    def __call__(self) -> object:
        return self.way()


def microseconds(way: Way) -> float:
    if isinstance(way, Uncaptured):
        return peer.stream_microseconds(way)
    return peer.graph_microseconds(way)


class Cases(ABC):
    """The cases of one element type and size."""

    def __init__(self, width: int, height: int, floats: bool, only: str) -> None:
        self.width, self.height, self.floats, self.only = width, height, floats, only
        self.dtype, self.t = (torch.float32, "32f") if floats else (torch.uint8, "8u")
        self.signed = torch.float32 if floats else torch.int16
        # How NPP spells a filter with float weights, and one whose result is signed.
        self.weighed = "_32f" if floats else "32f_8u"
        self.widening = "32f" if floats else "8u16s"
        self.size = Pair(width, height)
        self.a, self.b = self.noise(0), self.noise(1000)
        self.out, self.between, self.blurred = self.empty(), self.empty(), self.empty()
        self.rows: list[dict[str, object]] = []

    @abstractmethod
    def run(self) -> None:
        """Adds a row for each case."""

    def noise(self, seed: int, channels: int = 1, step: int = 1) -> Tensor:
        shape = self.height // step, self.width // step, channels
        return peer.noise(math.prod(shape), seed).to(self.dtype).reshape(shape)

    def empty(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        shape = shape or (self.height, self.width)
        return torch.zeros(shape, dtype=dtype or self.dtype, device="cuda")

    def time(
        self,
        case: str,
        result: Tensor | Callable[[], list[float]],
        *ways: Way,
        clock: Callable[[Way], float] = microseconds,
    ) -> None:
        """The fastest way counts, and the last one's result is checked."""
        name = f"{case}/{'f32' if self.floats else 'u8'}/{self.width}x{self.height}"
        if not re.search(self.only, name):
            return
        try:
            us = min(clock(way) for way in ways)
        except SizeError as error:
            print(f"{name} has no peer, as NPP refuses its size: {error}")
            return
        sample = result() if callable(result) else peer.sample(result)
        self.rows.append({"case": name, "peer": "npp", "peer_us": us, "sample": sample})

    def general(self, weights: Tensor, n: int, target: Tensor) -> Way:
        name = f"FilterBorder{self.weighed}_C1R"
        return partial(stencil, name, self.a, target, weights, *window(n))

    def separable(self, weights: Tensor, target: Tensor) -> Way:
        def line(axis: str, source: Tensor, to: Tensor) -> Way:
            name, n = f"Filter{axis}Border{self.weighed}_C1R", len(weights)
            return partial(stencil, name, source, to, weights, n, n // 2)

        return in_turn(
            line("Column", self.a, self.between), line("Row", self.between, target)
        )

    def gaussians(self, n: int, target: Tensor) -> list[Way]:
        """NPP's own Gaussians count if they are faster, though they give other values."""
        weights = normalized(GAUSSIANS[n])
        own = f"Border_{self.t}_C1R", self.a, target
        return [
            partial(stencil, "FilterGauss" + own[0], *own[1:], MASKS[n]),
            partial(stencil, "FilterGaussAdvanced" + own[0], *own[1:], n, weights),
            self.separable(weights, target),
            self.general(torch.outer(weights, weights).flatten(), n, target),
        ]

    def gradient(self, name: str, source: Tensor, target: Tensor) -> Way:
        mask = [MASKS[3]] if "Sobel" in name and source.dtype == torch.uint8 else []
        types = self.widening if source.dtype == torch.uint8 else "32f"
        return partial(
            stencil, f"Filter{name}Border_{types}_C1R", source, target, *mask
        )

    def resizes(self, source: Tensor, target: Tensor, mode: int) -> list[Way]:
        """Only the second has pixels' centres where weft has them."""
        suffix = f"{self.t}_C{source.shape[2] if source.dim() == 3 else 1}R"
        old, new = size_of(source), size_of(target)
        plain = source, old, Rect(ORIGIN, old), target, new, Rect(ORIGIN, new), mode
        first = source.flatten(), old, pitch_of(source), Rect(ORIGIN, old)
        factors = map(c_double, (new.x / old.x, new.y / old.y, 0, 0))
        centred = *first, target, Rect(ORIGIN, new), *factors, mode
        return [
            partial(call, f"Resize_{suffix}", *plain),
            partial(call, f"ResizeSqrPixel_{suffix}", *centred),
        ]


def main(kind: type[Cases]) -> None:
    parser = argparse.ArgumentParser(description="Times NPP, in a CUDA graph.")
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument("--filter", default="", help="a regular expression for cases")
    parser.add_argument("--sizes", default="3840x2160,7680x4320", help="as WxH,WxH")
    options = parser.parse_args()
    rows = []
    for size in options.sizes.split(","):
        width, height = map(int, size.split("x"))
        for floats in (False, True):
            cases = kind(width, height, floats, options.filter)
            cases.run()
            rows += cases.rows
    options.json.write_text(json.dumps(rows))
