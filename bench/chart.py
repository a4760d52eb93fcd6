"""Draws time against workspace from the tradeoff suite. Needs matplotlib.

Usage: ./run bench tradeoff --json | python3 bench/chart.py docs/workspace.svg
"""

import json
import sys
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

OURS, THEIRS = "#1f6fb4", "#777777"


def save(figure: Figure, path: Path) -> None:
    """Text stays text, and the same figures give the same file."""
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cudnnxx"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> int:
    if len(sys.argv) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    rows = [json.loads(line) for line in sys.stdin if line.startswith("{")]
    rows = [row for row in rows if row["suite"] == "tradeoff"]
    if not rows:
        print("error: the input has no JSON rows of the tradeoff suite, which needs a GPU", file=sys.stderr)
        return 1
    layer = rows[0]["name"].rpartition(" @ ")[0]
    limits = [int(row["name"].split()[-2]) for row in rows]

    figure = Figure(figsize=(7, 3.6), layout="tight")
    axes = figure.subplots()
    axes.plot(limits, [row["baseline_ms"] for row in rows], "s--", color=THEIRS, label="best classic algorithm")
    axes.plot(limits, [row["ms"] for row in rows], "o-", color=OURS, label="cudnnxx, micro-batched")
    axes.set_xscale("log", base=2)
    axes.set_xticks(limits, [str(limit) for limit in limits])
    axes.set(title=layer, xlabel="workspace limit (MiB)", ylabel="time (ms)", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    save(figure, Path(sys.argv[1]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
