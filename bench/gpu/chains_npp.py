"""Times the chains of images.cc in NPP."""

import ctypes
from ctypes import c_float
from functools import partial

import npp
import torch  # type: ignore[import-not-found]
from npp import call
from npp_cases import (
    GREATER,
    L1,
    MASKS,
    ORIGIN,
    REPLICATE,
    Cases,
    Uncaptured,
    Way,
    in_turn,
    main,
    stencil,
    window,
)


class Chains(Cases):
    def run(self) -> None:
        self.edges()
        self.unsharp()
        self.harris()

    def edges(self) -> None:
        size, s = self.size, "32f" if self.floats else "16s"
        gx, gy = self.empty(dtype=self.signed), self.empty(dtype=self.signed)
        suffix, shift = ("", []) if self.floats else ("Sfs", [0])
        apart = in_turn(
            self.gradient("SobelVert", self.blurred, gx),
            self.gradient("SobelHoriz", self.blurred, gy),
            partial(call, f"Abs_{s}_C1IR", gx, size),
            partial(call, f"Abs_{s}_C1IR", gy, size),
            partial(call, f"Add_{s}_C1IR{suffix}", gx, gy, size, *shift),
        )
        name, skip = f"GradientVectorSobelBorder_{self.widening}_C1R", (None, 0)
        results = *skip, *skip, gy, *skip, size, MASKS[3], L1, REPLICATE
        together = partial(call, name, self.blurred, size, ORIGIN, *results)
        mask = self.empty(dtype=torch.uint8)
        level = c_float(100) if self.floats else ctypes.c_int16(100)
        compare = partial(call, f"CompareC_{s}_C1R", gy, level, mask, size, GREATER)
        ways = [
            in_turn(blur, gradients, compare)
            for gradients in (together, apart)
            for blur in self.gaussians(5, self.blurred)
        ]
        self.time("chain/edges", mask, *ways)

    def unsharp(self) -> None:
        a, out, size, blurred = self.a, self.out, self.size, self.blurred
        if self.floats:
            sharpen = in_turn(
                partial(call, "Sub_32f_C1R", blurred, a, out, size),
                partial(call, "MulC_32f_C1IR", c_float(0.5), out, size),
                partial(call, "Add_32f_C1IR", a, out, size),
            )
        else:
            # Bytes have no sign, so what is above the blur and what is below are apart.
            sharpen = in_turn(
                partial(call, "Sub_8u_C1RSfs", blurred, a, out, size, 1),
                partial(call, "Sub_8u_C1IRSfs", a, blurred, size, 1),
                partial(call, "Add_8u_C1IRSfs", a, out, size, 0),
                partial(call, "Sub_8u_C1IRSfs", blurred, out, size, 0),
            )
        ways = [in_turn(blur, sharpen) for blur in self.gaussians(5, blurred)]
        if not self.floats:
            query = "FilterUnsharpGetBufferSize_8u_C1R"
            memory = npp.scratch(query, c_float(2), c_float(1))
            rest = *map(c_float, (2, 1, 0.5, 0)), REPLICATE, memory
            name = "FilterUnsharpBorder_8u_C1R"
            own = partial(call, name, a, ORIGIN, out, size, *rest)
            ways.insert(0, Uncaptured(own))
        self.time("chain/unsharp", out, *ways)

    def harris(self) -> None:
        size = self.size
        x, y, product, xx, xy, yy = (self.empty(dtype=torch.float32) for _ in range(6))
        source = self.a if self.floats else xx
        steps: list[Way] = []
        if not self.floats:
            steps.append(partial(call, "Convert_8u32f_C1R", self.a, source, size))
        steps += [
            self.gradient("SobelVert", source, x),
            self.gradient("SobelHoriz", source, y),
        ]
        ones = torch.ones(9, device="cuda") / (12 * (1 if self.floats else 255)) ** 2
        for first, second, sums in ((x, x, xx), (x, y, xy), (y, y, yy)):
            steps += [
                partial(call, "Mul_32f_C1R", first, second, product, size),
                partial(
                    stencil, "FilterBorder_32f_C1R", product, sums, ones, *window(3)
                ),
            ]
        steps += [
            partial(call, "Add_32f_C1R", xx, yy, x, size),
            partial(call, "Sqr_32f_C1IR", x, size),
            partial(call, "MulC_32f_C1IR", c_float(-0.04), x, size),
            partial(call, "AddProduct_32f_C1IR", xx, yy, x, size),
            partial(call, "Sqr_32f_C1IR", xy, size),
            partial(call, "Sub_32f_C1IR", xy, x, size),
        ]
        ways = [in_turn(*steps)]
        if not self.floats:
            memory = npp.scratch("FilterHarrisCornersBorderGetBufferSize", size)
            rest = 0, MASKS[3], MASKS[3], c_float(0.04), c_float(1), REPLICATE, memory
            name = "FilterHarrisCornersBorder_8u32f_C1R"
            ways.insert(0, partial(call, name, self.a, size, ORIGIN, x, size, *rest))
        self.time("chain/harris", x, *ways)


if __name__ == "__main__":
    main(Chains)
