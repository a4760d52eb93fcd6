"""Runs cudnnxx-info with a part of cuDNN missing, and reports in TAP.

Usage: installation_test.py CUDNNXX_INFO HIDING_AUDITOR
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import tap

INFO, AUDITOR = (Path(argument).resolve() for argument in sys.argv[1:])


def test_a_missing_sublibrary_is_named_with_the_versions_found():
    variables = os.environ | {"LD_AUDIT": str(AUDITOR), "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([INFO], capture_output=True, text=True, env=variables, check=False)
    assert result.returncode == 1 and re.search(r"libcudnn_cnn\b.* does not load", result.stdout), result
    assert re.search(r"compiled against 9\.\d+\.\d+, loaded 9\.\d+\.\d+", result.stdout), result


if __name__ == "__main__":
    sys.exit(tap.run(globals()))
