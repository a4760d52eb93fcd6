"""Runs the custom_op example.

Arguments: CUSTOM_OP
"""

import re
import subprocess
from pathlib import Path

from harness import ARGUMENTS

EXAMPLE = Path(ARGUMENTS[0]).resolve()


def test_it_learns_the_curve():
    output = subprocess.run([EXAMPLE], capture_output=True, text=True, check=True).stdout
    losses = [float(loss) for loss in re.findall(r"^loss (\S+)$", output, re.M)]
    assert losses[0] > 0.3 and losses[-1] < 0.03, output
