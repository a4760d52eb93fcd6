"""Runs the custom_op example, and reports in TAP.

Usage: custom_example_test.py CUSTOM_OP
"""

import re
import subprocess
import sys
from pathlib import Path

import tap

EXAMPLE = Path(sys.argv[1]).resolve()


def test_it_learns_the_curve():
    output = subprocess.run([EXAMPLE], capture_output=True, text=True, check=True).stdout
    losses = [float(loss) for loss in re.findall(r"^loss (\S+)$", output, re.M)]
    assert losses[0] > 0.3 and losses[-1] < 0.03, output


if __name__ == "__main__":
    sys.exit(tap.run(globals()))
