"""Checks that each folder of cudnnxx/src includes only the layers before it, and reports in TAP."""

import re
import sys
from pathlib import Path

import tap

SOURCES = Path(__file__).resolve().parents[2] / "cudnnxx/src"
LAYERS = ["base", "planner", "generator", "classic", "backend", "graph", "families"]
FILES = [path.relative_to(SOURCES) for path in sorted(SOURCES.rglob("*")) if path.is_file()]


def may_include(source: Path, header: Path) -> bool:
    if source.parts[0] == header.parts[0] == "families":
        return source.parts[1] == header.parts[1]
    return LAYERS.index(header.parts[0]) <= LAYERS.index(source.parts[0])


def test_every_file_is_in_a_layer() -> None:
    assert {file.parts[0] for file in FILES} == set(LAYERS)


def test_no_file_includes_a_later_layer_or_another_family() -> None:
    includes = [
        (file, Path(header))
        for file in FILES
        for header in re.findall(r'^#include "([^"]+)"', (SOURCES / file).read_text(), re.M)
    ]
    assert includes
    wrong = [f"{file} includes {header}" for file, header in includes if not may_include(file, header)]
    assert not wrong, wrong


if __name__ == "__main__":
    sys.exit(tap.run(globals()))
