"""Writes a file that includes some sources, so that they compile as one.

Usage: batch.py OUTPUT SOURCE...

Most of the time that a small file takes to compile goes into headers and templates that its neighbours use too. The
price is that names at namespace scope must differ within a batch, even in unnamed namespaces.
"""

import os
import sys
from pathlib import Path


def main() -> None:
    batch = Path(sys.argv[1])
    text = "".join(f'#include "{os.path.relpath(source, batch.parent)}"\n' for source in sys.argv[2:])
    if not batch.exists() or batch.read_text() != text:
        batch.write_text(text)


if __name__ == "__main__":
    main()
