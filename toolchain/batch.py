"""Writes a file that includes some sources, so that they compile as one.

Usage: batch.py [--apart] OUTPUT SOURCE...

Most of the time that a small file takes to compile goes into headers and templates that its neighbours use too. The
price is that names at namespace scope must differ within a batch, even in unnamed namespaces. Files of test cases
define nothing that others call, so with --apart each gets a namespace of its own instead.
"""

import os
import re
import sys
from pathlib import Path

HEADER_LINE = re.compile(r"^#(?:include|if|else|endif).*\n", re.MULTILINE)


def include(file: Path, batch: Path) -> str:
    return f'#include "{os.path.relpath(file, batch.parent)}"  // NOLINT\n'


def headers(source: Path, batch: Path) -> str:
    """The source's includes, with their conditions. Once they have been read, those inside a namespace do nothing."""
    lines: list[str] = HEADER_LINE.findall(source.read_text())
    for number, line in enumerate(lines):
        if '"' in line and (beside := source.parent / line.split('"')[1]).exists():
            lines[number] = include(beside, batch)
    return "".join(lines)


def apart(sources: list[Path], batch: Path) -> str:
    text = "// NOLINTBEGIN\n" + "".join(headers(source, batch) for source in sources) + "// NOLINTEND\n"
    for number, source in enumerate(sources):
        # A source may open the namespace `testing`, and must then see what the support headers put there.
        text += f"namespace part{number} {{\nnamespace testing {{ using namespace ::testing; }}  // NOLINT\n"
        text += include(source, batch) + "}\n"
    return text


def main() -> None:
    batch, *sources = (Path(argument) for argument in sys.argv[1:] if argument != "--apart")
    text = apart(sources, batch) if "--apart" in sys.argv else "".join(include(source, batch) for source in sources)
    if not batch.exists() or batch.read_text() != text:
        batch.write_text(text)


if __name__ == "__main__":
    main()
