#!/usr/bin/env python3
"""Runs weft's tests and GPU benchmarks on another machine, which needs only Python and its driver.

    bench/on_device.py pack FOLDER [TARGET...]    here: builds, and fills FOLDER
    FOLDER/on_device.py run [--only REGEX]        there: runs everything and prints JSON
    FOLDER/on_device.py exec PROGRAM [ARG...]     there: runs one program

A benchmark, or a script that times a peer, takes --json=FILE and writes a list of rows. Rows with
one "case" are joined, and their "sample" lists must agree.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
DEFAULT_TARGETS = [
    'attr(tags, "\\bgles\\b", tests(//...))',
    "//bench/gpu",
    "//examples:doctor",
]
# These must be the machine's own, to find its driver.
SYSTEM_LIBRARIES = re.compile(r"lib(EGL|GLESv2|GLdispatch)\.")
Row = dict[str, Any]


def bazelw(*arguments: str | Path) -> str:
    command = [HERE.parent / "bazelw", *arguments]
    return subprocess.run(
        command, cwd=HERE.parent, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def copy_binary(source: Path, destination: Path, libraries: Path, strip: str) -> None:
    """Copies a program or a library, and whatever it needs from the toolchain's folders."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    bazelw("--exec", strip, "-o", destination, source)
    dynamic = bazelw("--exec", "readelf", "-d", source)
    paths = ":".join(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic)).replace(
        "$ORIGIN", str(source.parent)
    )
    for name in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic):
        found = [
            path
            for folder in paths.split(":")
            if folder and (path := Path(folder, name)).exists()
        ]
        if (
            found
            and not SYSTEM_LIBRARIES.match(name)
            and not (libraries / name).exists()
        ):
            copy_binary(found[0], libraries / name, libraries, strip)


def pack(folder: Path, targets: list[str], flags: list[str], strip: str) -> None:
    if (
        folder.exists()
        and any(folder.iterdir())
        and not (folder / "manifest.json").exists()
    ):
        sys.exit(f"{folder} is not empty, and was not made by pack")
    expression = f'kind("cc_(test|binary)", {" + ".join(targets)})'
    kinds = {
        line.split()[2]: line.split()[0]
        for line in bazelw("query", "--output=label_kind", expression).splitlines()
    }
    if not kinds:
        sys.exit("no test or program matches")
    bazelw("build", *flags, *kinds)

    for part in ("bin", "lib", "peers"):
        shutil.rmtree(folder / part, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    manifest: dict[str, list[str]] = {
        "tests": [],
        "benchmarks": [],
        "peers": [],
        "programs": [],
    }
    (folder / "manifest.json").write_text("{}")
    for label, kind in sorted(kinds.items()):
        name = label.removeprefix("//").replace(":", "/")
        copy_binary(
            HERE.parent / "bazel-bin" / name,
            folder / "bin" / name,
            folder / "lib",
            strip,
        )
        role = (
            "tests"
            if kind == "cc_test"
            else "benchmarks"
            if name == "bench/gpu/gpu"
            else "programs"
        )
        manifest[role].append(name)
    if manifest["benchmarks"]:
        (folder / "peers").mkdir()
        for source in sorted((HERE / "gpu").iterdir()):
            if source.suffix in (".py", ".cu"):
                shutil.copy(source, folder / "peers")
            if source.suffix == ".py" and "__main__" in source.read_text():
                manifest["peers"].append(source.name)
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1))
    shutil.copy(__file__, folder)


def environment() -> dict[str, str]:
    # Shaders are validated where they are built.
    libraries = ":".join(
        filter(None, [str(HERE / "lib"), os.environ.get("LD_LIBRARY_PATH")])
    )
    return {"WEFT_GLSLANG": "none", **os.environ, "LD_LIBRARY_PATH": libraries}


def launch(
    name: str, command: list[str], variables: dict[str, str], timeout: float
) -> Row:
    """Runs a command in an empty folder, and returns its outcome with the rows that it wrote."""
    start = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        try:
            variables = {**variables, "TEST_TMPDIR": scratch + "/"}
            done = subprocess.run(
                command,
                cwd=scratch,
                env=variables,
                stdout=log,
                stderr=log,
                timeout=timeout,
                check=False,
            )
            outcome = (
                "passed"
                if done.returncode == 0
                else f"failed with status {done.returncode}"
            )
        except subprocess.TimeoutExpired:
            outcome = "timed out"
        log.seek(0)
        output = "".join(
            line for line in log if not re.match(r"\[ (RUN|      OK) |\[-+\]|$", line)
        )
        written = Path(scratch, "rows.json")
        rows = json.loads(written.read_text()) if written.exists() else []
    seconds = round(time.monotonic() - start, 1)
    print(f"{name}: {outcome} in {seconds} s", file=sys.stderr, flush=True)
    return {
        "name": name,
        "outcome": outcome,
        "seconds": seconds,
        "output": output[-8000:],
        "rows": rows,
    }


def join(rows: list[Row]) -> list[Row]:
    """One row for each of weft's, with its peers' times and whether their outputs agree."""
    joined = {row["case"]: row for row in rows if "weft_us" in row}
    for peer in rows:
        if "peer_us" not in peer or peer["case"] not in joined:
            continue
        ours = joined[peer["case"]]
        pairs = list(zip(ours.get("sample", []), peer.get("sample", [])))
        agrees = bool(pairs) and all(abs(a - b) <= ours["tolerance"] for a, b in pairs)
        ours.setdefault("peers", {})[peer["peer"]] = {
            "us": peer["peer_us"],
            "ratio": round(peer["peer_us"] / ours["weft_us"], 3),
            "agrees": agrees,
        }
    return [
        {key: row[key] for key in row if key not in ("sample", "tolerance")}
        for row in joined.values()
    ]


def run(only: str, timeout: float, peers: bool, shards: int, sizes: str) -> bool:
    manifest = json.loads((HERE / "manifest.json").read_text())
    chosen = {
        role: [name for name in names if re.search(only, name)]
        for role, names in manifest.items()
    }

    def program(name: str, *arguments: str) -> Row:
        return launch(
            name, [str(HERE / "bin" / name), *arguments], environment(), timeout
        )

    def test(name: str, shard: int) -> Row:
        part = {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(shard)}
        title = name if shards == 1 else f"{name} {shard + 1}/{shards}"
        return launch(title, [str(HERE / "bin" / name)], environment() | part, timeout)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = itertools.product(chosen["tests"], range(shards))
        tests = list(pool.map(lambda part: test(*part), parts))
    sized = [f"--sizes={sizes}"] if sizes else []
    timed = [program(name, "--json=rows.json", *sized) for name in chosen["benchmarks"]]
    for name in chosen["peers"] if peers else []:
        command = [sys.executable, str(HERE / "peers" / name), "--json=rows.json"]
        command += sized if name.endswith("_npp.py") else []
        timed.append(launch(name, command, dict(os.environ), timeout))
    doctors = [
        program(name) for name in manifest["programs"] if name.endswith("/doctor")
    ]
    results = doctors + tests + timed
    rows = join([row for result in results for row in result.pop("rows")])
    agreed = all(
        peer["agrees"] for row in rows for peer in row.get("peers", {}).values()
    )
    passed = (
        bool(tests + timed)
        and agreed
        and all(result["outcome"] == "passed" for result in results)
    )
    print(json.dumps({"passed": passed, "programs": results, "rows": rows}, indent=1))
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    packing = commands.add_parser("pack")
    packing.add_argument("folder", type=Path)
    packing.add_argument(
        "targets", nargs="*", default=DEFAULT_TARGETS, help="Bazel query expressions"
    )
    packing.add_argument(
        "--config", help="a configuration of .bazelrc, such as one that cross-compiles"
    )
    packing.add_argument(
        "--strip", default="strip", help="a strip that knows the target's processor"
    )
    running = commands.add_parser("run")
    running.add_argument(
        "--only", default="", help="a regular expression that picks programs"
    )
    running.add_argument(
        "--timeout", type=float, default=1800, help="seconds for each program"
    )
    running.add_argument(
        "--peers", action="store_true", help="also time the peers, which need CUDA"
    )
    running.add_argument(
        "--shards", type=int, default=1, help="processes to share each test program"
    )
    running.add_argument("--sizes", default="", help="of the images, as WxH,WxH")
    executing = commands.add_parser("exec")
    executing.add_argument("program", help="a path under bin/")
    executing.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()

    if options.command == "pack":
        flags = [f"--config={options.config}"] if options.config else []
        try:
            pack(options.folder.resolve(), options.targets, flags, options.strip)
        except subprocess.CalledProcessError as error:
            sys.exit(error.returncode)
    elif not (HERE / "manifest.json").exists():
        sys.exit("run the copy of this script that pack puts in its folder")
    elif options.command == "run":
        if options.shards < 1:
            sys.exit("--shards must be at least 1")
        passed = run(
            options.only, options.timeout, options.peers, options.shards, options.sizes
        )
        sys.exit(0 if passed else 1)
    else:
        path = str(HERE / "bin" / options.program)
        os.execve(path, [path, *options.arguments], environment())


if __name__ == "__main__":
    main()
