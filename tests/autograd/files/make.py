"""Writes the pictures and arrays here, and in expected.safetensors what Pillow, torchvision and NumPy read."""

import gzip
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import save_file
from torchvision.transforms import functional

HERE = Path(__file__).parent
ORIENTATION = 0x0112
expected = {}


def scene(height, width):
    """Smooth colours with a sharp block in one corner, so that no turn or mirror leaves it alike."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    pixels = 255 * np.stack([x, y, 0.5 + 0.5 * np.sin(9 * x + 5 * y)], axis=-1)
    pixels[: height // 3, : width // 4] = (250, 240, 10)
    return Image.fromarray(pixels.astype(np.uint8))


def upright(name):
    return ImageOps.exif_transpose(Image.open(HERE / name)).convert("RGB")


def save_picture(name, picture, orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ORIENTATION] = orientation
    picture.save(HERE / name, **options)
    if picture.width < 50:
        expected[f"whole/{name}"] = functional.pil_to_tensor(upright(name))


def save_deep_png(name, pixels):
    """16 bits a channel and interlaced, neither of which Pillow writes."""
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    deep = (pixels.astype(np.uint16) * 257).astype(">u2")
    rows = b"".join(b"\0" + row.tobytes() for y, x, dy, dx in passes for row in deep[y::dy, x::dx])
    header = struct.pack(">2I5B", pixels.shape[1], pixels.shape[0], 16, 2 if pixels.ndim == 3 else 0, 0, 0, 1)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    (HERE / name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    expected[f"whole/{name}"] = functional.pil_to_tensor(Image.fromarray(pixels).convert("RGB"))


def make_pictures():
    small = scene(13, 21)
    translucent = small.copy()
    translucent.putalpha(small.convert("L"))
    inks = small.convert("CMYK").split()
    save_picture("rgb.jpg", small)
    save_picture("grey.jpg", small.convert("L"))
    save_picture("progressive.jpg", small, progressive=True)
    save_picture("cmyk.jpg", Image.merge("CMYK", [*inks[:3], small.convert("L")]))
    for orientation in range(2, 9):
        save_picture(f"exif{orientation}.jpg", small, orientation, optimize=True)
    save_picture("rgb.png", small)
    save_picture("grey.png", small.convert("L"))
    save_picture("one-bit.png", small.convert("1"))
    save_picture("palette.png", small.quantize(11), transparency=3)
    save_picture("rgba.png", translucent)
    save_picture("grey-alpha.png", translucent.convert("LA"))
    save_picture("exif6.png", small, 6)
    save_deep_png("rgb16.png", np.array(small))
    save_deep_png("grey16.png", np.array(small.convert("L")))
    expected["luma/rgb.png"] = functional.pil_to_tensor(small.convert("L"))

    halves = b"P5 1024 768 255\n" + bytes([40, 200][y >= 384] for y in range(768) for _ in range(1024))
    subprocess.run(["cjpeg", "-arithmetic", "-outfile", HERE / "arithmetic.jpg"], input=halves, check=True)

    save_picture("wide.jpg", scene(75, 133))
    save_picture("turned.jpg", scene(75, 133), 7, progressive=True)
    save_picture("large.jpg", scene(430, 610), optimize=True)
    for name in ("wide.jpg", "turned.jpg", "large.jpg", "rgb.png"):
        cropped = functional.center_crop(functional.resize(upright(name), [32]), [28])
        expected[f"centre/{name}"] = functional.pil_to_tensor(cropped)


def make_bicubic() -> None:
    """Resizes and cuts as transformers' image processors do. The one-bit picture makes the filter overshoot."""
    for name in ("wide.jpg", "turned.jpg", "large.jpg", "one-bit.png", "exif6.png"):
        picture = upright(name)
        width, height = (32 * side // min(picture.size) for side in picture.size)
        left, top = (width - 28) // 2, (height - 28) // 2
        cut = picture.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 28, top + 28))
        expected[f"bicubic/{name}"] = functional.pil_to_tensor(cut)


def make_arrays():
    values = np.array([[0, -1.5, 2], [-100, 127, 5.25]])
    for kind in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "f2", "f4", "f8"):
        array = (values if kind[0] == "f" else values.astype(np.int64)).astype(kind)
        np.save(HERE / f"{kind}.npy", array)
        wider = {"i1": "i4", "i2": "i4", "u2": "i4", "u4": "i8"}.get(kind, kind)
        expected[f"array/{kind}.npy"] = torch.from_numpy(array.astype(wider))
    cube = np.arange(-12, 12).reshape(2, 3, 4)
    for name, array in {
        "big-i8.npy": (cube * 2**40).astype(">i8"),
        "big-fortran-f4.npy": np.asfortranarray(cube.astype(">f4")),
        "fortran-i4.npy": np.asfortranarray(cube.astype("<i4")),
        "scalar.npy": np.array(2.5),
        "empty.npy": np.zeros(0, np.float32),
    }.items():
        np.save(HERE / name, array)
        expected[f"array/{name}"] = torch.from_numpy(array.astype(array.dtype.newbyteorder("<"), order="C"))

    idx = struct.pack(">4B3I", 0, 0, 0x0B, 3, *cube.shape) + cube.astype(">i2").tobytes()
    (HERE / "i2.idx").write_bytes(idx)
    (HERE / "two-members.idx").write_bytes(gzip.compress(idx[:9], mtime=0) + gzip.compress(idx[9:], mtime=0))


if __name__ == "__main__":
    make_pictures()
    make_bicubic()
    make_arrays()
    save_file({name: tensor.contiguous() for name, tensor in expected.items()}, HERE / "expected.safetensors")
    (HERE / "expected.safetensors").chmod(0o644)
