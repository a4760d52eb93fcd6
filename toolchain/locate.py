"""Finds the CUDA runtime and cuDNN 9, and prints what Meson needs as lines of NAME=VALUE.

Usage: locate.py [--cuda-root FOLDER] [--cudnn-root FOLDER] [--nvcc FILE] [--oldest-cuda MAJOR]

If one is missing, it prints where it looked and how to get it, and exits with 1. It runs none of NVIDIA's programs.
"""

import argparse
import os
import platform
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

MULTIARCH = f"{platform.machine()}-linux-gnu"
INCLUDE_FOLDERS = ["include", f"include/{MULTIARCH}", "targets/*/include"]
LIBRARY_FOLDERS = ["lib64", "lib", f"lib/{MULTIARCH}", "targets/*/lib"]


@dataclass(frozen=True)
class Package:
    name: str
    option: str
    header: str
    version_pattern: str  # in the header; its groups are the major and the minor version
    oldest: tuple[int, int]
    newest_major: int
    library: str  # without its major version
    advice: str


CUDA = Package(
    name="The CUDA runtime",
    option="-Dtoolkit_root",
    header="cuda_runtime_api.h",
    version_pattern=r"#define\s+CUDART_VERSION\s+(\d+)(\d\d)\d\b",
    oldest=(12, 4),
    newest_major=13,
    library="libcudart.so",
    advice="Install the CUDA Toolkit from https://developer.nvidia.com/cuda-downloads.",
)
CUDNN = Package(
    name="cuDNN",
    option="-Dcudnn_root",
    header="cudnn_version.h",
    version_pattern=r"#define\s+CUDNN_MAJOR\s+(\d+)\s+#define\s+CUDNN_MINOR\s+(\d+)",
    oldest=(9, 10),
    newest_major=9,
    library="libcudnn.so",
    advice="Install it with one of these, with 12 in place of 13 for CUDA 12:\n"
    "  pip install nvidia-cudnn-cu13\n"
    "  conda install -c conda-forge cudnn cuda-version=13\n"
    "  apt-get install libcudnn9-dev-cuda-13    (from NVIDIA's repository)",
)


@dataclass(frozen=True)
class Found:
    root: Path
    include: Path
    library: Path


class Missing(Exception):
    pass


def folder_with(root: Path, folders: Sequence[str], name: str) -> Path | None:
    return next((file.parent for folder in folders for file in root.glob(f"{folder}/{name}") if file.exists()), None)


def examine(package: Package, root: Path) -> Found | str:
    """The package under root, or why it is not there."""
    include = folder_with(root, INCLUDE_FOLDERS, package.header)
    if include is None:
        return f"no {package.header}"
    version = re.search(package.version_pattern, (include / package.header).read_text(errors="replace"))
    if version is None:
        return f"no version in {package.header}"
    major, minor = int(version[1]), int(version[2])
    if (major, minor) < package.oldest:
        return f"version {major}.{minor}, and the oldest that will do is {package.oldest[0]}.{package.oldest[1]}"
    if major > package.newest_major:
        return f"version {major}.{minor}, and the newest that will do is {package.newest_major}"
    library = f"{package.library}.{major}"
    libraries = folder_with(root, LIBRARY_FOLDERS, library)
    return Found(root, include, libraries / library) if libraries else f"no {library}"


def search(package: Package, chosen: str, usual: Sequence[Path]) -> Found:
    """A folder that the user chose is the only one tried, so that a slip is not hidden by another copy."""
    reasons = []
    for root in [Path(chosen).expanduser().absolute()] if chosen else dict.fromkeys(usual):
        result = examine(package, root)
        if isinstance(result, Found):
            return result
        reasons.append(f"  {root}: {result}")
    last = f"Or set {package.option} to the absolute path of the folder that holds its include and lib."
    raise Missing("\n".join([f"{package.name} was not found in:", *reasons, package.advice, last]))


def from_environment(*names: str) -> list[Path]:
    return [Path(os.environ[name]) for name in names if os.environ.get(name)]


def wheels(name: str) -> list[Path]:
    """The folders of one of NVIDIA's wheels that this Python sees."""
    return [root for entry in sys.path if (root := Path(entry, "nvidia", name)).is_dir()]


def beside_wheel(cuda: Found, *folders: str) -> list[Path]:
    """CUDA 12 comes as several wheels, where CUDA 13's share one folder."""
    is_wheel = cuda.root.name == "cuda_runtime"
    return [path for folder in folders if is_wheel and (path := cuda.root.parent / folder).is_dir()]


def locate(
    cuda_root: str, cudnn_root: str, nvcc: str, system: Path = Path("/"), runtime: Package = CUDA
) -> dict[str, str]:
    system_roots = [system / "usr/local", system / "usr"]
    conda = from_environment("CONDA_PREFIX")
    toolkits = [Path(nvcc).resolve().parents[1]] if nvcc else []
    toolkits += [*from_environment("CUDA_HOME", "CUDA_PATH"), system / "usr/local/cuda"]
    cuda = search(runtime, cuda_root, [*toolkits, *system_roots, *conda, *wheels("cu13"), *wheels("cuda_runtime")])
    cudnn = search(CUDNN, cudnn_root, [cuda.root, *system_roots, *conda, *wheels("cudnn")])

    # Naming the compiler's own folders would upset its order of search. cuDNN comes first, since the toolkit may hold
    # another copy.
    foreign = [found for found in (cudnn, cuda) if found.root != system / "usr"]
    includes = [found.include for found in foreign] + beside_wheel(cuda, "cuda_nvcc/include", "cuda_cccl/include")
    libraries = [found.library.parent for found in foreign] + beside_wheel(cuda, "cuda_nvrtc/lib")
    return {
        "nvcc": nvcc,
        "cuda_include": str(cuda.include),
        "cudnn_include": str(cudnn.include),
        "cudart": str(cuda.library),
        "cudnn": str(cudnn.library),
        "cuda_libraries": str(cuda.library.parent),
        "cudnn_libraries": str(cudnn.library.parent),
        "include_folders": ":".join(dict.fromkeys(map(str, includes))),
        "library_folders": ":".join(dict.fromkeys(map(str, libraries))),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda-root", default="")
    parser.add_argument("--cudnn-root", default="")
    parser.add_argument("--nvcc", default=shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc") or "")
    parser.add_argument("--oldest-cuda", type=int, default=0, help="a major version")
    arguments = parser.parse_args()
    runtime = replace(CUDA, oldest=max(CUDA.oldest, (arguments.oldest_cuda, 0)))
    try:
        values = locate(arguments.cuda_root, arguments.cudnn_root, arguments.nvcc, runtime=runtime)
    except Missing as missing:
        print(missing)
        return 1
    print("\n".join(f"{name}={value}" for name, value in values.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
