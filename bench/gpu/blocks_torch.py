"""Times the cases of blocks.cc in PyTorch with cuDNN: true f32, in a CUDA graph, in the better layout."""

import argparse
import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import peer
import torch  # type: ignore[import-not-found]
from torch import Tensor

BLOCKS = [
    (112, 32, 64, 1),
    (112, 64, 128, 2),
    (56, 128, 128, 1),
    (56, 128, 256, 2),
    (28, 256, 256, 1),
    (28, 256, 512, 2),
    (14, 512, 512, 1),
    (14, 512, 1024, 2),
    (7, 1024, 1024, 1),
]
F = torch.nn.functional


def values(shape: tuple[int, ...], seed: int, magnitude: float) -> Tensor:
    return ((peer.noise(math.prod(shape), seed) / 128 - 1) * magnitude).reshape(shape)


def depthwise(x: Tensor, taps: Tensor, *, stride: int) -> Tensor:
    return F.conv2d(x, taps, None, stride, 1, groups=x.shape[1])


def block(
    x: Tensor,
    taps: Tensor,
    tap_bias: Tensor,
    matrix: Tensor,
    bias: Tensor,
    *,
    stride: int,
) -> Tensor:
    x = F.relu6(F.conv2d(x, taps, tap_bias, stride, 1, groups=x.shape[1]), inplace=True)
    return F.relu6(F.conv2d(x, matrix, bias), inplace=True)


def row(
    case: str, name: str, layer: Callable[..., Tensor], arguments: list[Tensor]
) -> dict[str, object]:
    times = []
    for layout in (torch.contiguous_format, torch.channels_last):
        laid = [
            a.contiguous(memory_format=layout) if a.dim() == 4 else a for a in arguments
        ]
        times.append(peer.graph_microseconds(partial(layer, *laid)))
    sample = peer.sample(layer(*laid).permute(0, 2, 3, 1))
    return {"case": case, "peer": name, "peer_us": min(times), "sample": sample}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument(
        "--compile", action="store_true", help="time torch.compile, which takes minutes"
    )
    parser.add_argument("--only", type=int, help="one block, by its index")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)

    rows = []
    for batch in (1, 32):
        for side, inputs, outputs, stride in (
            BLOCKS if options.only is None else [BLOCKS[options.only]]
        ):
            arguments = [
                values((batch, side, side, inputs), 0, 2).permute(0, 3, 1, 2),
                values((1, 3, 3, inputs), 1000, 0.5).permute(3, 0, 1, 2),
                values((inputs,), 2000, 0.5),
                values((outputs, inputs, 1, 1), 3000, 0.0625),
                values((outputs,), 4000, 0.5),
            ]
            shape = f"n{batch}/{side}x{side}x{inputs}/s{stride}"
            whole = partial(block, stride=stride)
            if options.compile:
                torch.compiler.reset()
                compiled = torch.compile(whole, dynamic=False)
                rows.append(
                    row(
                        f"block/{shape}/{outputs}", "torch.compile", compiled, arguments
                    )
                )
            else:
                rows.append(row(f"block/{shape}/{outputs}", "cudnn", whole, arguments))
                rows.append(
                    row(
                        f"depthwise/{shape}",
                        "cudnn",
                        partial(depthwise, stride=stride),
                        arguments[:2],
                    )
                )
    options.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
