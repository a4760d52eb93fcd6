"""Writes a file that includes some sources, so that they compile as one.

Usage: batch.py OUTPUT [--apart] SOURCE...
       batch.py OUTPUT [--depfile FILE] --in ROOT ENTRY... [--without ENTRY...]

An entry is a source under ROOT, or a folder, which stands for the sources below it that no entry of --without names.
The depfile lists the folders, so that a new file is noticed. An OUTPUT of - prints the sources' names instead.

Most of the time that a small file takes to compile goes into headers and templates that its neighbours use too. The
price is that names at namespace scope must differ within a batch, even in unnamed namespaces. Files of test cases
define nothing that others call, so with --apart each gets a namespace of its own instead.
"""

import argparse
import os
import re
from collections.abc import Iterator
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


def below(entry: Path, without: set[Path]) -> Iterator[Path]:
    """The entry itself, and all that it stands for."""
    yield entry
    for child in sorted(entry.iterdir()) if entry.is_dir() else []:
        if child not in without and not child.name.startswith("."):
            yield from below(child, without)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("output", type=Path)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--apart", action="store_true")
    parser.add_argument("--depfile", type=Path)
    parser.add_argument("--in", dest="root", type=Path, default=Path())
    parser.add_argument("--without", nargs="*", default=[])
    given = parser.parse_intermixed_args()
    batch, without = given.output, {given.root / name for name in given.without}
    found = [path for entry in given.sources for path in below(given.root / entry, without)]
    sources = [path for path in found if path.suffix in (".cpp", ".cu")]
    if batch.name == "-":
        print(*(source.relative_to(given.root) for source in sources))
        return
    if given.depfile:
        folders = (os.path.relpath(path).replace(" ", "\\ ") for path in found if path.is_dir())
        given.depfile.write_text(f"{batch}: {' '.join(folders)}\n")
    text = apart(sources, batch) if given.apart else "".join(include(source, batch) for source in sources)
    if not batch.exists() or batch.read_text() != text:
        batch.write_text(text)


if __name__ == "__main__":
    main()
