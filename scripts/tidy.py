"""Runs clang-tidy on each translation unit named, and skips those that passed with the same inputs.

Usage: tidy.py BUILD_DIR FILE...   A header is checked with the files that include it. Where all the sources of one of
the build's batches are named, the batch is checked in their place, which is several times as quick.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cudnnxx" / "tidy"
CLANG_TIDY = "clang-tidy-22" if shutil.which("clang-tidy-22") else "clang-tidy-19"
# Catch2's assertion macros expand to these.
NOT_IN_TESTS = "-bugprone-chained-comparison,-bugprone-unused-raii,-bugprone-throw-keyword-missing"
KEPT_FLAGS = ("-I", "-isystem", "-D", "-std=", "-fopenmp", "-pthread")
# Clang takes the std::stable_sort of g++ 12 for a use of a deprecated function. g++ itself reports the real ones.
WARNINGS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-deprecated-declarations"]


def sources_in(unit: Path) -> list[Path]:
    """The sources that a batch includes, or else the file itself."""
    if not unit.name.startswith("batch-"):
        return [unit]
    names = re.findall(r'^#include "(.*\.(?:cpp|cu))"', unit.read_text(), re.MULTILINE) if unit.exists() else []
    return [(unit.parent / name).resolve() for name in names]


def batched(sources: list[Path], build: Path) -> list[Path]:
    """The same sources, with whole batches in place of their parts. Those come first, since they take longest."""
    batches = []
    for batch in sorted([*build.rglob("batch-*.cpp"), *build.rglob("batch-*.cu")]):
        if set(parts := sources_in(batch)) <= set(sources):
            batches.append(batch)
            sources = [source for source in sources if source not in parts]
    return batches + sources


def recorded_flags(build: Path) -> dict[Path, list[str]]:
    """The flags that decide how each file of the build is parsed."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return {
        source: [w for w in shlex.split(entry["command"]) if w.startswith(KEPT_FLAGS)]
        for entry in entries
        for source in sources_in((build / entry["file"]).resolve())
    }


def flags_for(source: Path, recorded: dict[Path, list[str]]) -> list[str]:
    """A file that Meson does not compile as C++ (CUDA, compile-fail cases, consumers) gets every include folder."""
    if flags := recorded.get(sources_in(source)[0]):
        return flags
    folders = [w for flags in recorded.values() for w in flags if w.startswith(("-I", "-isystem"))]
    return ["-std=c++20", *dict.fromkeys(folders)]


def cuda_flags(flags: list[str]) -> list[str]:
    """What clang needs to parse CUDA 13, which is newer than it is."""
    toolkit = next(Path(w.removeprefix("-isystem")).parent for w in flags if is_toolkit_include(w))
    return [
        *("-x", "cuda", "--cuda-host-only", "--cuda-gpu-arch=sm_90", "-nocudalib"),
        *(f"--cuda-path={toolkit}", f"-isystem{toolkit}/include/cccl", f"-isystem{ROOT}/toolchain/clang"),
        "-Wno-unknown-cuda-version",
    ]


def is_toolkit_include(flag: str) -> bool:
    return flag.startswith("-isystem") and Path(flag.removeprefix("-isystem"), "cuda_runtime.h").exists()


def fingerprint(source: Path, flags: list[str], build: Path) -> str:
    """A hash of the file, the project's headers that it includes, and the configuration."""
    listing = subprocess.run(
        ["g++", "-x", "c++", "-MM", "-MG", *flags, str(source)], cwd=build, capture_output=True, text=True, check=False
    )
    included = [build / name for name in shlex.split(listing.stdout.replace("\\\n", " "))[1:]]
    digest = hashlib.sha256(" ".join(w for w in flags if w.startswith("-D")).replace(str(ROOT), "").encode())
    digest.update(CLANG_TIDY.encode())
    for path in [source, *included, ROOT / ".clang-tidy", Path(__file__)]:
        if path.exists():
            digest.update(path.read_bytes())
    return digest.hexdigest()


def check(source: Path, flags: list[str], build: Path) -> bool:
    stamp = PASSED / fingerprint(source, flags, build)
    if stamp.exists():
        return True
    language = cuda_flags(flags) if source.suffix == ".cu" else []
    options = [f"--config-file={ROOT}/.clang-tidy"]
    if sources_in(source)[0].is_relative_to(ROOT / "tests"):
        options.append(f"--checks={NOT_IN_TESTS}")
    command = [CLANG_TIDY, "--quiet", *options, str(source), "--", *language, *flags, *WARNINGS]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    recorded = recorded_flags(build)
    sources = [Path(name).resolve() for name in sys.argv[2:] if name.endswith((".cpp", ".cu"))]
    if not any(is_toolkit_include(w) for flags in recorded.values() for w in flags):
        sources = [source for source in sources if source in recorded]
        print("clang-tidy: this build has no CUDA, so GPU code is not checked")
    units = batched(sources, build)
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: check(source, flags_for(source, recorded), build), units))
    print(f"clang-tidy: {sum(results)} of {len(results)} translation units are clean, with {len(sources)} files")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
