"""Runs the own_module example, and reports in TAP.

Usage: own_module_test.py OWN_MODULE
"""

import re
import subprocess
import sys
from pathlib import Path

import tap

EXAMPLE = Path(sys.argv[1]).resolve()


def test_it_learns_the_curve_and_its_noise() -> None:
    output = subprocess.run([EXAMPLE], capture_output=True, text=True, check=True).stdout
    assert re.search(r"^blocks\.1 +GatedBlock +gate \[\] +2,113$", output, re.M), output
    errors = re.search(r"^error of the mean (\S+), of the deviation (\S+)$", output, re.M)
    # The best constants are 0.66 and 0.075 away.
    assert errors and float(errors[1]) < 0.05 and float(errors[2]) < 0.02, output


if __name__ == "__main__":
    sys.exit(tap.run(globals()))
