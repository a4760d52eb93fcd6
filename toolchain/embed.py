"""Writes some headers as one C++ string literal, without their includes and comments.

Usage: embed.py OUTPUT HEADER...
"""

import re
import sys
from pathlib import Path

UNWANTED = re.compile(r"^(?:#include|#pragma once| *//).*\n", re.MULTILINE)


def main() -> None:
    output, *headers = map(Path, sys.argv[1:])
    text = "".join(UNWANTED.sub("", header.read_text()) for header in headers)
    output.write_text(f'R"embedded({text})embedded"\n')


if __name__ == "__main__":
    main()
