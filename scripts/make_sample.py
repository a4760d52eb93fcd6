"""Remakes data/fashion-mnist-sample: the first images of each class, in their original order.

Usage: make_sample.py [FOLDER]   FOLDER holds Fashion-MNIST's four .gz files; by default it is Debian's.
"""

import gzip
import struct
import sys
from collections import Counter
from pathlib import Path

SAMPLE = Path(__file__).resolve().parent.parent / "data" / "fashion-mnist-sample"
PER_CLASS = {"train": 250, "t10k": 50}
SIDE = 28


def first_of_each_class(labels: bytes, limit: int) -> list[int]:
    seen: Counter[int] = Counter()
    chosen = []
    for index, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= limit:
            chosen.append(index)
    return chosen


def write_idx(name: str, shape: tuple[int, ...], values: bytes) -> None:
    header = struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape)
    (SAMPLE / name).write_bytes(gzip.compress(header + values, mtime=0))


def main() -> None:
    source = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    for split, limit in PER_CLASS.items():
        images_name, labels_name = f"{split}-images-idx3-ubyte.gz", f"{split}-labels-idx1-ubyte.gz"
        images = gzip.decompress((source / images_name).read_bytes())[16:]
        labels = gzip.decompress((source / labels_name).read_bytes())[8:]
        chosen = first_of_each_class(labels, limit)
        pixels = b"".join(images[i * SIDE * SIDE : (i + 1) * SIDE * SIDE] for i in chosen)
        write_idx(images_name, (len(chosen), SIDE, SIDE), pixels)
        write_idx(labels_name, (len(chosen),), bytes(labels[i] for i in chosen))


if __name__ == "__main__":
    main()
