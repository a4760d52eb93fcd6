"""Runs the own_module example.

Arguments: OWN_MODULE
"""

import re
import subprocess
from pathlib import Path

from harness import ARGUMENTS

EXAMPLE = Path(ARGUMENTS[0]).resolve()


def test_it_learns_the_curve_and_its_noise() -> None:
    output = subprocess.run([EXAMPLE], capture_output=True, text=True, check=True).stdout
    assert re.search(r"^blocks\.1 +GatedBlock +gate \[\] +2,113$", output, re.M), output
    errors = re.search(r"^error of the mean (\S+), of the deviation (\S+)$", output, re.M)
    # The best constants are 0.66 and 0.075 away.
    assert errors and float(errors[1]) < 0.05 and float(errors[2]) < 0.02, output
