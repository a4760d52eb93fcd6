"""What the tests of the programs share. Their first two arguments are CUDNNXX_TRAIN and CUDNNXX_PREDICT."""

import json
import os
import random
import re
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from harness import ARGUMENTS

TRAIN, PREDICT = (Path(argument).resolve() for argument in ARGUMENTS[:2])
COLOURS = {"blue": (0, 0, 200), "café au lait": (150, 120, 60), "red": (200, 0, 0)}
SMALL = ("--device", "cpu", "--model", "cnn", "--image-size", "12", "--batch-size", "8")
Result = subprocess.CompletedProcess[str]


def train(*flags: str | Path, **variables: str) -> Result:
    result = subprocess.run([TRAIN, *flags], capture_output=True, text=True, env=os.environ | variables, check=False)
    if "this build has no libpng" in result.stderr:
        pytest.skip("no libpng")
    return result


def start(*flags: str | Path) -> subprocess.Popen[str]:
    """A run that has taken its first step, or has ended."""
    process = subprocess.Popen([TRAIN, *flags], stdout=subprocess.PIPE, text=True)
    any(line.startswith("epoch") for line in process.stdout or ())
    return process


def results(folder: str) -> tuple[bytes, list[str]]:
    """The weights, and the metrics but for their times."""
    rows = Path(folder, "metrics.csv").read_text().splitlines()
    return Path(folder, "model.safetensors").read_bytes(), [row.rpartition(",")[0] for row in rows]


def predict(*flags: str | Path, device: str = "cpu") -> Result:
    return subprocess.run([PREDICT, "--device", device, *flags], capture_output=True, text=True, check=False)


def accuracy(result: Result, split: str = "test") -> float:
    if "no GPU can be used" in result.stderr:
        pytest.skip("no GPU")
    assert result.returncode == 0, result.stderr
    found = re.fullmatch(split + r" accuracy: (\d+\.\d\d)%", result.stdout.splitlines()[-1])
    assert found, result.stdout
    return float(found[1])


def assert_refused(result: Result, status: int, text: str) -> None:
    assert result.returncode == status and text in result.stderr, (result.returncode, result.stderr)
    assert "epoch" not in result.stdout, result.stdout


def idx(shape: tuple[int, ...], values: bytes, kind: int = 8) -> bytes:
    return struct.pack(f">4B{len(shape)}I", 0, 0, kind, len(shape), *shape) + values


def make_data(count: int = 129, classes: int = 3) -> Path:
    """Plain files of 8x10 noise whose brightness gives its class. 129 leaves a last batch of one."""
    folder = Path("data")
    folder.mkdir(exist_ok=True)
    noise = random.Random(0)
    labels = bytes(i % classes for i in range(count))
    for split in ("train", "t10k"):
        pixels = bytes(label * 200 // (classes - 1) + noise.randrange(50) for label in labels for _ in range(80))
        (folder / f"{split}-images-idx3-ubyte").write_bytes(idx((count, 8, 10), pixels))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(idx((count,), labels))
    return folder


def write_rows(path: Path, rows: list[bytes], channels: int = 3) -> Path:
    """A PNG of RGB or RGBA."""
    header = struct.pack(">2I5B", len(rows[0]) // channels, len(rows), 8, {3: 2, 4: 6}[channels], 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def write_png(path: Path, colour: tuple[int, int, int]) -> Path:
    """Noise around a colour. The path decides the noise and the size."""
    noise = random.Random(str(path))
    height, width = noise.randrange(12, 30), noise.randrange(12, 30)
    return write_rows(path, [bytes(level + noise.randrange(50) for level in colour * width) for _ in range(height)])


def make_pictures(folder: str, count: int, colours: dict[str, tuple[int, int, int]] = COLOURS) -> Path:
    """`count` pictures of each colour."""
    for name, colour in colours.items():
        for number in range(count):
            write_png(Path(folder, name, f"{number}.PNG"), colour)
    return Path(folder)


def read_safetensors(path: str | Path) -> tuple[dict, bytes]:
    """The header and the data of a file, which must be whole."""
    contents = Path(path).read_bytes()
    end = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8:end])
    assert end + max(entry.get("data_offsets", [0, 0])[1] for entry in header.values()) == len(contents)
    return header, contents[end:]


def with_metadata(source: str, target: str, metadata: dict[str, str]) -> str:
    header, data = read_safetensors(source)
    text = json.dumps(header | {"__metadata__": metadata}).encode()
    Path(target).write_bytes(len(text).to_bytes(8, "little") + text + data)
    return target


def checkpoint_shapes(path: str | Path) -> dict[str, list[int]]:
    return {name: entry["shape"] for name, entry in read_safetensors(path)[0].items() if name != "__metadata__"}


def card_of(path: str | Path) -> dict:
    return json.loads(read_safetensors(path)[0]["__metadata__"]["cudnnxx.classifier"])
