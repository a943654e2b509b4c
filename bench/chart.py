#!/usr/bin/env python3
"""Summarises the JSON of //bench:compare as a Markdown table, and draws it as an SVG chart.

bench/chart.py --svg=chart.svg one_thread.json two_threads.json
"""

import argparse
import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

Ratios = dict[str, list[float]]
ROW, LEFT, OCTAVE, LOWEST, HIGHEST = 15, 150, 80, -2, 6


def ratios_by_operator(path: Path) -> Ratios:
    """The peer's time over weft's, for each row of each operator."""
    ratios: Ratios = defaultdict(list)
    for row in json.loads(path.read_text()):
        ratios[row["case"].split("/")[0]].append(row["peer_us"] / row["weft_us"])
    return ratios


def table(runs: list[Ratios], titles: list[str]) -> str:
    def cell(values: list[float]) -> str:
        return f"{geometric_mean(values):.2f} ({min(values):.2f} to {max(values):.1f})"

    lines = [["Operator", *titles], ["---"] * (len(runs) + 1)]
    lines += [[name, *(cell(run[name]) for run in runs)] for name in runs[0]]
    lines.append(["**All rows**", *(cell([value for each in run.values() for value in each]) for run in runs)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(ratios: Ratios) -> str:
    """A dot for each row and a bar for each operator's geometric mean, on a logarithmic axis."""

    def x(ratio: float) -> float:
        return round(LEFT + OCTAVE * (min(max(math.log2(ratio), LOWEST), HIGHEST) - LOWEST), 1)

    height = ROW * (len(ratios) + 3)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for ratio in (2.0**power for power in range(LOWEST, HIGHEST + 1)):
        colour = "#444" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x(ratio)} {ROW * 1.5}V{height - ROW}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{ROW}" text-anchor="middle">{ratio:g}x</text>')
    for index, name in enumerate(sorted(ratios, key=lambda name: -geometric_mean(ratios[name]))):
        y = ROW * (index + 2)
        dots = "".join(f"M{x(ratio)} {y}h0" for ratio in ratios[name])
        parts.append(f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{name}</text>')
        parts.append(f'<path d="{dots}" stroke="#7aa6d6" stroke-width="5" stroke-linecap="round"/>')
        parts.append(f'<path d="M{x(geometric_mean(ratios[name]))} {y - 6}v12" stroke="#14335c" stroke-width="3"/>')
    size = f'width="{x(2.0**HIGHEST) + 30}" height="{height}" font-family="sans-serif" font-size="11"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="each is a column, titled with its name")
    parser.add_argument("--svg", type=Path, help="where to draw the first run")
    options = parser.parse_args()
    runs = [ratios_by_operator(path) for path in options.runs]
    print(table(runs, [path.stem for path in options.runs]))
    if options.svg:
        options.svg.write_text(chart(runs[0]))


if __name__ == "__main__":
    main()
