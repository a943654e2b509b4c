#!/usr/bin/env python3
"""Writes MobileNetV1's weights for //examples:mobilenet, with batch norm folded in.

Needs torch and numpy, and transformers or timm according to the model.
"""

# mypy: disable-error-code="import-not-found"

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

GOOGLE = "google/mobilenet_v1_1.0_224"
TIMM = "timm/mobilenetv1_100.ra4_e3600_r224_in1k"
LAYERS = ["stem"] + [
    f"block{n}.{kind}" for n in range(1, 14) for kind in ("depthwise", "pointwise")
]


class Model(NamedTuple):
    module: torch.nn.Module
    logits: Callable[[torch.Tensor], torch.Tensor]
    labels: list[str]
    same_padding: bool  # TensorFlow's rule, as opposed to one pixel all round.


def load(name: str, trained: bool) -> Model:
    if name == GOOGLE:
        from transformers import MobileNetV1Config, MobileNetV1ForImageClassification

        if trained:
            net = MobileNetV1ForImageClassification.from_pretrained(name)
        else:
            net = MobileNetV1ForImageClassification(MobileNetV1Config(num_labels=1001))
        labels = [net.config.id2label[index] for index in range(net.config.num_labels)]
        return Model(
            net, lambda batch: net(batch).logits, labels, net.config.tf_padding
        )

    import timm

    net = timm.create_model(name.removeprefix("timm/"), pretrained=trained)
    imagenet = timm.data.ImageNetInfo()
    labels = [imagenet.index_to_description(index) for index in range(net.num_classes)]
    return Model(net, net, labels, same_padding=False)


def modules_of(model: Model, kind: type) -> list[torch.nn.Module]:
    return [module for module in model.module.modules() if isinstance(module, kind)]


def enliven(model: Model) -> None:
    """Gives an untrained model statistics. Without them its logits vanish, and check nothing."""
    for norm in modules_of(model, torch.nn.BatchNorm2d):
        norm.momentum = 1.0
        norm.weight.uniform_(0.5, 1.5)
        norm.bias.uniform_(0.0, 1.0)
    model.module.train()
    model.logits(torch.rand(4, 3, 224, 224) * 2 - 1)


def export(model: Model, folder: Path) -> None:
    model.module.eval()
    arrays = {"same_padding": torch.tensor([model.same_padding])}
    convolutions = modules_of(model, torch.nn.Conv2d)
    norms = modules_of(model, torch.nn.BatchNorm2d)
    for name, convolution, norm in zip(LAYERS, convolutions, norms, strict=True):
        gain = norm.weight.double() / (norm.running_var.double() + norm.eps).sqrt()
        arrays[f"{name}.weights"] = convolution.weight * gain.reshape(-1, 1, 1, 1)
        arrays[f"{name}.bias"] = norm.bias - norm.running_mean * gain
    (classifier,) = modules_of(model, torch.nn.Linear)
    arrays["classifier.weights"] = classifier.weight
    arrays["classifier.bias"] = classifier.bias

    # The example checks itself against the framework on this input.
    image = torch.rand(1, 3, 224, 224) * 2 - 1
    arrays["check.input"] = image[0].permute(1, 2, 0)
    arrays["check.logits"] = model.logits(image)[0]

    folder.mkdir(parents=True, exist_ok=True)
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values.detach().float().contiguous().numpy())
    (folder / "labels.txt").write_text("".join(f"{label}\n" for label in model.labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", choices=[GOOGLE, TIMM], default=GOOGLE)
    parser.add_argument(
        "--random", action="store_true", help="download nothing: random weights"
    )
    arguments = parser.parse_args()

    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    try:
        model = load(arguments.model, trained=not arguments.random)
    except OSError as error:
        parser.exit(
            1, f"cannot fetch {arguments.model}; --random needs no download\n{error}\n"
        )
    if arguments.random:
        enliven(model)
        model.labels.clear()
    export(model, arguments.folder)


if __name__ == "__main__":
    main()
