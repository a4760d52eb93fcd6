"""Checks that each folder of a library's sources includes only the layers before it."""

import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = {
    "cudnnxx": ["base", "planner", "generator", "classic", "backend", "graph", "families", "untyped"],
    "autograd": [
        *("base", "device", "core", "ops", "grad", "compile", "nn", "optim", "models", "io", "data", "distributed")
    ],
}


def includes(library):
    """Each source in a folder, with each header of the library's sources that it includes."""
    sources = ROOT / library / "src"
    return [
        (file.relative_to(sources), Path(header))
        for file in sorted(sources.glob("*/**/*.?pp"))
        for header in re.findall(r'^#include "([^"]+)"', file.read_text(), re.M)
        if (sources / header).exists()
    ]


def test_every_folder_is_a_layer():
    for library, layers in LAYERS.items():
        assert {path.name for path in (ROOT / library / "src").iterdir() if path.is_dir()} == set(layers)


def test_no_file_includes_a_later_layer():
    for library, layers in LAYERS.items():
        pairs = includes(library)
        assert len(pairs) > 100
        wrong = [pair for pair in pairs if layers.index(pair[1].parts[0]) > layers.index(pair[0].parts[0])]
        assert not wrong, wrong


def test_no_folders_form_a_circle():
    for library in LAYERS:
        order = graphlib.TopologicalSorter()
        for file, header in includes(library):
            if file.parent != header.parent:
                order.add(file.parent, header.parent)
        order.prepare()


def test_no_family_includes_another():
    pairs = [pair for pair in includes("cudnnxx") if pair[0].parts[0] == pair[1].parts[0] == "families"]
    assert pairs and all(file.parts[1] == header.parts[1] for file, header in pairs)
