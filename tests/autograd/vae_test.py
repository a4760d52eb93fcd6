"""Runs the vae example as a user would.

Arguments: VAE SAMPLE_FOLDER
"""

import re
import struct
import subprocess
from pathlib import Path

from harness import ARGUMENTS

VAE, SAMPLE = (Path(argument).resolve() for argument in ARGUMENTS)


def test_it_learns_and_writes_a_picture() -> None:
    result = subprocess.run([VAE, SAMPLE, "3", "out.png"], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    first, _, last = map(float, re.findall(r"epoch \d: (\S+) nats", result.stdout))
    # Each pixel's mean brightness alone, with no code, costs 384 nats.
    assert last < 370 and last < first, result.stdout
    picture = Path("out.png").read_bytes()
    assert picture.startswith(b"\x89PNG") and struct.unpack(">II", picture[16:24]) == (336, 336)


def test_it_names_a_folder_that_has_no_data() -> None:
    result = subprocess.run([VAE, "nowhere"], capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "nowhere" in result.stderr, result.stderr
