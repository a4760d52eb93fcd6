"""Runs cudnnxx-info with a part of cuDNN missing.

Arguments: CUDNNXX_INFO HIDING_AUDITOR
"""

import os
import re
import subprocess
from pathlib import Path

from harness import ARGUMENTS

INFO, AUDITOR = (Path(argument).resolve() for argument in ARGUMENTS)


def test_a_missing_sublibrary_is_named_with_the_versions_found():
    variables = os.environ | {"LD_AUDIT": str(AUDITOR), "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([INFO], capture_output=True, text=True, env=variables, check=False)
    assert result.returncode == 1 and re.search(r"libcudnn_cnn\b.* does not load", result.stdout), result
    assert re.search(r"compiled against 9\.\d+\.\d+, loaded 9\.\d+\.\d+", result.stdout), result
