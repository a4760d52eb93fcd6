"""Runs the char_lm example as a user would.

Arguments: CHAR_LM
"""

import re
import subprocess
from pathlib import Path

from harness import ARGUMENTS

EXAMPLE = Path(ARGUMENTS[0]).resolve()


def run(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([EXAMPLE, *arguments], capture_output=True, text=True, check=False)


def test_it_learns_a_text_and_continues_it_past_its_context() -> None:
    Path("text").write_text("quick brown elms " * 40)
    result = run("text", "25")
    assert result.returncode == 0, result.stderr
    first, last = map(float, re.findall(r"loss (\S+)", result.stdout))
    assert last < first / 3, result.stdout
    sample = result.stdout.splitlines()[-1]
    assert len(sample) == 408 and "brown" in sample[200:], sample


def test_it_refuses_a_missing_file() -> None:
    result = run("absent")
    assert result.returncode == 1 and "absent is not a readable file" in result.stderr, result.stderr
