"""Prints the compute capabilities to build for, such as 80 90: for each card present, the nearest that nvcc knows.

Usage: cards.py NVCC

A card that is too old for nvcc is named on standard error, and left out.
"""

import re
import subprocess
import sys

WITH_NO_CARD = 90


def numbers_from(command: list[str], pattern: str) -> set[int]:
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return set()
    return {int(number.replace(".", "")) for number in re.findall(pattern, result.stdout, re.M)}


def main(nvcc: str) -> None:
    known = numbers_from([nvcc, "--list-gpu-code"], r"^sm_(\d+)$")
    chosen = set()
    for card in numbers_from(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"], r"^(\d+\.\d)$"):
        # A card that is newer than nvcc compiles the PTX of an older one.
        if usable := [architecture for architecture in known if architecture <= card]:
            chosen.add(max(usable))
        else:
            print(
                f"A GPU of compute capability {card / 10} is too old for this CUDA, and is left out.", file=sys.stderr
            )
    print(*sorted(chosen or {WITH_NO_CARD}))


if __name__ == "__main__":
    main(sys.argv[1])
