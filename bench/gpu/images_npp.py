"""Times the operators of images.cc in NPP, and the camera's chain, which shares its planes."""

import ctypes
from ctypes import c_double, c_float
from functools import partial

import npp
import peer
import torch  # type: ignore[import-not-found]
from npp import Pair, Rect, addresses_of, call, pitch_of, pitches_of, size_of
from npp_cases import (
    GAUSSIANS,
    LINEAR,
    MASKS,
    NEAREST,
    ORIGIN,
    REPLICATE,
    SUPER,
    Cases,
    Uncaptured,
    Way,
    in_turn,
    main,
    normalized,
    stencil,
    uneven,
    window,
)
from torch import Tensor


class Operators(Cases):
    def run(self) -> None:
        self.filters()
        self.geometry()
        self.pointwise()
        self.colour()
        self.statistics()

    def morphology(self, name: str, n: int) -> None:
        mask = torch.ones(n * n, dtype=torch.uint8, device="cuda")
        rest = f"Border_{self.t}_C1R", self.a, self.out
        ways = [partial(stencil, name + rest[0], *rest[1:], mask, *window(n))]
        if n == 3:
            ways.append(partial(stencil, f"{name}3x3{rest[0]}", *rest[1:]))
        self.time(f"image/{name.lower()}{n}", self.out, *ways)

    def medians(self, n: int) -> list[Way]:
        """NPP's median can be much faster with no border, so one way pads the image first."""
        t, radius = self.t, n // 2
        padded = self.empty(self.height + 2 * radius, self.width + 2 * radius)
        pad = self.a, self.size, padded, size_of(padded), radius, radius
        rest = self.out, self.size, *window(n)
        memory = npp.scratch(
            f"FilterMedianGetBufferSize_{t}_C1R", self.size, Pair(n, n)
        )
        inner = padded[radius:, radius:]
        steps = (
            partial(call, f"CopyReplicateBorder_{t}_C1R", *pad),
            partial(call, f"FilterMedian_{t}_C1R", inner, *rest, memory),
        )
        ways: list[Way] = [Uncaptured(in_turn(*steps))]
        # For floats at 7x7 the other way overruns the memory that it asks for.
        if n < 7 or not self.floats:
            query = f"FilterMedianBorderGetBufferSize_{t}_C1R"
            memory = npp.scratch(query, self.size, Pair(n, n), after=(REPLICATE,))
            name = f"FilterMedianBorder_{t}_C1R"
            ways.append(partial(stencil, name, self.a, self.out, *window(n), memory))
        return ways

    def filters(self) -> None:
        a, out, t = self.a, self.out, self.t
        for n in GAUSSIANS:
            self.time(f"image/gaussian{n}", out, *self.gaussians(n, out))
        for n in (3, 15):
            box = partial(stencil, f"FilterBoxBorder_{t}_C1R", a, out, *window(n))
            lines = self.separable(normalized([1] * n), out)
            self.time(f"image/box{n}", out, lines, box)
            self.morphology("Erode", n)
        self.morphology("Dilate", 5)
        for n in (3, 5, 7):
            self.time(f"image/filter2d{n}", out, self.general(uneven(n * n), n, out))
            self.time(f"image/median{n}", out, *self.medians(n))
        self.time("image/separable9", out, self.separable(uneven(9), out))

        slopes = self.empty(dtype=self.signed)

        def signed_as_weft() -> list[float]:
            """NPP's sign is not the same for every filter and type."""
            rises = (a[1, 2:, 0].float() - a[1, :-2, 0].float()) @ slopes[
                1, 1:-1
            ].float()
            return peer.sample(slopes if rises > 0 else -slopes)

        for name in ("Sobel", "Scharr"):
            way = self.gradient(f"{name}Vert", a, slopes)
            self.time(f"image/{name.lower()}", signed_as_weft, way)
        # NPP's Laplacian has other weights, so the general filter gives the values.
        cross = torch.tensor([0.0, 1, 0, 1, -4, 1, 0, 1, 0], device="cuda")
        own, general = f"FilterLaplaceBorder_{self.widening}_C1R", "FilterBorder"
        general += "_32f_C1R" if self.floats else "32f_8u16s_C1R"
        self.time(
            "image/laplacian",
            slopes,
            partial(stencil, own, a, slopes, MASKS[3]),
            partial(stencil, general, a, slopes, cross, *window(3)),
        )

    def geometry(self) -> None:
        def scaled(numerator: int, denominator: int) -> Tensor:
            sides = self.height, self.width
            return self.empty(*(side * numerator // denominator for side in sides))

        for name, mode, target in (
            ("nearest_down", NEAREST, scaled(5, 8)),
            ("nearest_up", NEAREST, scaled(2, 1)),
            ("bilinear_224", LINEAR, self.empty(224, 224)),
            ("bilinear_down", LINEAR, scaled(2, 3)),
            ("bilinear_up", LINEAR, scaled(3, 2)),
            ("area_half", SUPER, scaled(1, 2)),
            ("area_down", SUPER, scaled(3, 10)),
        ):
            self.time(f"image/{name}", target, *self.resizes(self.a, target, mode))
        half, terms = scaled(1, 2), (c_float(2), 5, normalized(GAUSSIANS[5]))
        name = f"FilterGaussPyramidLayerDownBorder_{self.t}_C1R"
        self.time(
            "image/pyramid_down", half, partial(stencil, name, self.a, half, *terms)
        )
        # NPP's own step up a pyramid is slower than these, and did not filter when it was tried.
        doubled, smooth = scaled(2, 1), scaled(2, 1)
        repeat = self.resizes(self.a, doubled, NEAREST)[0]
        line = normalized([1, 3, 3, 1, 0])
        general = f"FilterBorder{self.weighed}_C1R", doubled, smooth
        weights = torch.outer(line, line).flatten()
        blur = partial(stencil, *general, weights, *window(5))
        self.time("image/pyramid_up", smooth, in_turn(repeat, blur))
        matrix = 0.75, -0.13, self.height / 7, 0.13, 0.7, self.width / 512
        whole = Rect(ORIGIN, self.size)
        source = self.a.flatten(), self.size, pitch_of(self.a), whole
        rest = self.out, whole, (c_double * 6)(*matrix), LINEAR
        warp = partial(call, f"WarpAffineBack_{self.t}_C1R", *source, *rest)
        self.time("image/warp", self.out, warp)

    def pointwise(self) -> None:
        a, b, out, size, t = self.a, self.b, self.out, self.size, self.t
        for case, name, shift in (
            ("add", "Add", 0),
            ("subtract", "Sub", 0),
            ("multiply", "Mul", 8),
        ):
            suffix, rest = ("", []) if self.floats else ("Sfs", [shift])
            way = partial(call, f"{name}_{t}_C1R{suffix}", b, a, out, size, *rest)
            self.time(f"image/{case}", out, way)
        difference = partial(call, f"AbsDiff_{t}_C1R", a, b, out, size)
        self.time("image/absdiff", out, difference)
        level = c_float(100) if self.floats else ctypes.c_uint8(100)
        threshold = partial(call, f"Threshold_GT_{t}_C1R", a, out, size, level)
        self.time("image/threshold", out, threshold)
        other = self.empty(dtype=torch.uint8 if self.floats else torch.float32)
        types, rounding = ("32f8u", [0]) if self.floats else ("8u32f", [])
        convert = partial(call, f"Convert_{types}_C1R", a, other, size, *rounding)
        self.time("image/convert", other, convert)
        if not self.floats:
            table = peer.noise(256).to(torch.uint8)
            look_up = partial(call, "LUTPalette_8u_C1R", a, out, size, table, 8)
            self.time("image/lut", out, look_up)

    def colour(self) -> None:
        out, size, t = self.out, self.size, self.t
        rgb = self.noise(0, 3)
        grey = partial(call, f"RGBToGray_{t}_C3C1R", rgb, out, size)
        self.time("image/grey", out, grey)
        planes = addresses_of(self.between, self.blurred, out), pitch_of(out)
        split = partial(call, f"Copy_{t}_C3P3R", rgb, *planes, size)
        self.time("image/split", out, split)
        third = self.noise(2000)
        planes = addresses_of(self.a, self.b, third), pitch_of(third)
        merge = partial(call, f"Copy_{t}_P3C3R", *planes, rgb, size)
        self.time("image/merge", rgb, merge)
        if not self.floats:
            self.yuv(rgb)

    def yuv(self, rgb: Tensor) -> None:
        def from_planes(target: Tensor, *planes: Tensor) -> Way:
            source = addresses_of(*planes), pitches_of(*planes)
            name = "YCbCr420ToRGB_8u_P3C3R"
            return partial(call, name, *source, target, size_of(target))

        size, luma, pairs = self.size, self.a.clamp(min=16), self.noise(1000, 2, 2)
        u, v = self.noise(1000, 1, 2), self.noise(2000, 1, 2)
        self.time("image/iyuv", rgb, from_planes(rgb, luma, u, v))
        packed = self.noise(0, 2).clamp(min=16)
        yuyv = partial(call, "YCbCr422ToRGB_8u_C2C3R", packed, rgb, size)
        self.time("image/yuyv", rgb, yuyv)

        # NPP's own NV12 conversion is for the full range, so the planar one gives the values.
        source = addresses_of(luma, pairs), pitch_of(luma)
        nv12 = partial(call, "NV12ToRGB_8u_P2C3R", *source, rgb, size)
        planes = self.out, u, v
        targets = addresses_of(*planes), pitches_of(*planes)
        split = partial(call, "YCbCr420_8u_P2P3R", luma, pairs, *targets, size)
        self.time("image/nv12", rgb, nv12, in_turn(split, from_planes(rgb, *planes)))

        small = [self.empty(side, side) for side in (224, 112, 112)]
        picture = self.empty(224, 224, 3)
        tensor = self.empty(224, 224, 3, dtype=torch.float32)
        bounds = Pair(224, 224), c_float(-1), c_float(1)
        scale = partial(call, "Scale_8u32f_C3R", picture, tensor, *bounds)
        ways = [in_turn(nv12, way, scale) for way in self.resizes(rgb, picture, LINEAR)]
        for steps in zip(*(self.resizes(*each, LINEAR) for each in zip(planes, small))):
            ways.append(in_turn(split, *steps, from_planes(picture, *small), scale))
        self.time("chain/camera", tensor, *ways)

    def statistics(self) -> None:
        def time(case: str, result: Tensor, name: str, *rest: object) -> None:
            host = result.cpu().pin_memory()
            way = in_turn(
                partial(call, f"{name}_{self.t}_C1R", self.a, self.size, *rest),
                partial(host.copy_, result, non_blocking=True),
            )
            self.time(case, host.tolist, way, clock=peer.round_trip_microseconds)

        memory = npp.scratch(f"MinMaxGetBufferHostSize_{self.t}_C1R", self.size)
        two = self.empty(2)
        time("image/minmax", two, "MinMax", two, two[1:], memory)
        memory = npp.scratch(f"MeanStdDevGetBufferHostSize_{self.t}_C1R", self.size)
        two = self.empty(2, dtype=torch.float64)
        time("image/mean_deviation", two, "Mean_StdDev", memory, two, two[1:])
        if not self.floats:
            memory = npp.scratch("HistogramEvenGetBufferSize_8u_C1R", self.size, 257)
            counts = self.empty(256, dtype=torch.int32)
            time(
                "image/histogram", counts, "HistogramEven", counts, 257, 0, 256, memory
            )


if __name__ == "__main__":
    main(Operators)
