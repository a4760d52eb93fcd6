"""Draws docs/steps.svg from the table of results in docs/performance.md. Needs matplotlib."""

import re
from pathlib import Path

from chart import OURS, THEIRS, save
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
ROW = re.compile(r"^\| `([\w-]+)`, (\w+) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|", re.MULTILINE)


def main() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text())
    figure = Figure(figsize=(7, 3.4), layout="tight")
    axes = figure.subplots()
    bars = axes.barh([f"{name}, {dtype}" for name, dtype, *_ in rows], [float(row[4]) for row in rows], color=OURS)
    axes.bar_label(bars, [f"{gain}: {ours} ms against {theirs}" for *_, ours, theirs, gain in rows], padding=4)
    axes.axvline(1, color=THEIRS, linestyle="--")
    axes.invert_yaxis()
    axes.set(xlabel="speed on an H200 (torch.compile in a CUDA graph = 1)", xlim=(0, 4), xticks=[0, 1, 2])
    axes.spines[["top", "right"]].set_visible(False)
    save(figure, DOCS / "steps.svg")


if __name__ == "__main__":
    main()
