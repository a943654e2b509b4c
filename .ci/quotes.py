"""Checks that each C++ block of the manual is run by tests/docs, or quoted from a compiled source.

Spacing does not count. A line that holds only `// ...` stands for code that the quotation leaves out.
"""

import re
import subprocess
import sys
from pathlib import Path


def tracked(*patterns: str) -> list[Path]:
    listing = subprocess.check_output(["git", "ls-files", *patterns], text=True)
    return [Path(name) for name in listing.splitlines()]


def squeezed(code: str) -> str:
    return "".join(code.split())


def main() -> int:
    sources = [squeezed(path.read_text()) for path in tracked("*.cc", "*.cppm", "*.h")]
    run_pages = Path("tests/docs/BUILD.bazel").read_text()
    failures = 0
    for page in tracked("*.md"):
        text = page.read_text()
        is_run = f'"//docs:{page.name}"' in run_pages
        for block in re.finditer(
            r"^```(cpp|c\+\+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL
        ):
            parts = [
                squeezed(part) for part in re.split(r"(?m)^ *// \.\.\.$", block[2])
            ]
            quoted = any(all(part in source for part in parts) for source in sources)
            if not quoted and not (is_run and block[1] == "cpp"):
                line = text.count("\n", 0, block.start()) + 1
                print(
                    f"{page}:{line}: this code is neither run by a test nor in any source file"
                )
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
