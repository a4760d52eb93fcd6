"""Writes, for each folder among some sources, a file that includes those of that folder, and prints their paths.

Usage: batch.py OUTPUT_DIR PREFIX SOURCE...

Most of the time that a small file takes to compile goes into headers and templates that its neighbours use too. So
names at namespace scope must differ within a folder, even in unnamed namespaces.
"""

import os
import sys
from collections import defaultdict
from pathlib import Path


def main() -> None:
    output, prefix = Path(sys.argv[1]), sys.argv[2]
    folders: dict[Path, list[Path]] = defaultdict(list)
    for name in sys.argv[3:]:
        folders[Path(name).parent].append(Path(name))
    output.mkdir(parents=True, exist_ok=True)
    for folder, sources in folders.items():
        batch = output / f"batch-{prefix}-{folder.name}{sources[0].suffix}"
        text = "".join(f'#include "{os.path.relpath(source, output)}"\n' for source in sources)
        if not batch.exists() or batch.read_text() != text:
            batch.write_text(text)
        print(batch)


if __name__ == "__main__":
    main()
