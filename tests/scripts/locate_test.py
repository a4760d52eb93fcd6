"""Tests the search for the CUDA runtime and cuDNN, on folders laid out as each way of installing them does it,
and the choice of architectures.
"""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "toolchain"))
import locate  # noqa: E402


def put(include, header, text, libraries, library):
    for folder, name, content in (include, header, text), (libraries, library, ""):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(content)


def put_cuda(root, include="include", libraries="lib64", version=13000):
    put(
        f"{root}/{include}",
        "cuda_runtime_api.h",
        f"#define CUDART_VERSION  {version}",
        f"{root}/{libraries}",
        f"libcudart.so.{version // 1000}",
    )


def put_cudnn(root, include="include", libraries="lib", major=9, minor=19):
    put(
        f"{root}/{include}",
        "cudnn_version.h",
        f"#define CUDNN_MAJOR {major}\n#define CUDNN_MINOR {minor}",
        f"{root}/{libraries}",
        f"libcudnn.so.{major}",
    )


def search(cudnn_root="", nvcc=""):
    """Searches with the current folder as the whole machine, and gives paths relative to it."""
    here = Path.cwd()
    with mock.patch.dict(os.environ, {"CONDA_PREFIX": str(here / "conda")}, clear=True):  # noqa: SIM117
        with mock.patch.object(sys, "path", [str(here / "site")]):
            try:
                found = locate.locate("", cudnn_root, nvcc, system=here)
            except locate.Missing as missing:
                return str(missing).replace(f"{here}/", "")
    return {name: value.replace(f"{here}/", "") for name, value in found.items()}


def test_cudnn_is_found_in_each_place_and_in_the_documented_order():
    put_cuda("usr/local/cuda")
    for root, include, libraries in [
        ("site/nvidia/cudnn", "include", "lib"),
        ("conda", "include", "lib"),
        ("usr", f"include/{locate.MULTIARCH}", f"lib/{locate.MULTIARCH}"),
        ("usr/local/cuda", "include", "lib64"),
    ]:
        put_cudnn(root, include, libraries)
        assert search()["cudnn_libraries"] == f"{root}/{libraries}"
    put_cudnn("mine")
    assert search("mine")["include_folders"] == "mine/include:usr/local/cuda/include"


def test_the_runtime_is_found_in_a_wheel_in_conda_and_beside_nvcc():
    put_cudnn("usr")
    put_cuda("site/nvidia/cu13", libraries="lib")
    assert search()["library_folders"] == "site/nvidia/cu13/lib"
    put_cuda("conda", "targets/x86_64-linux/include", "lib")
    assert search()["include_folders"] == "conda/targets/x86_64-linux/include"
    put_cuda("opt/cuda")
    assert search(nvcc="opt/cuda/bin/nvcc")["cuda_libraries"] == "opt/cuda/lib64"


def test_a_missing_cudnn_gets_each_place_with_its_reason_and_how_to_install_it():
    put_cuda("usr/local/cuda")
    put_cudnn("usr", major=8)
    put_cudnn("conda", libraries="elsewhere")
    message = search()
    for part in "usr/local/cuda: no cudnn_version.h", "usr: version 8", "conda: no libcudnn.so.9", "pip install":
        assert part in message, message


def test_what_is_too_old_is_refused_and_cuda_12_is_found_in_its_wheels():
    put_cuda("usr/local/cuda", version=12030)
    assert "version 12.3, and the oldest that will do is 12.4" in search()
    put_cuda("site/nvidia/cuda_runtime", libraries="lib", version=12040)
    put_cudnn("usr", minor=9)
    assert "version 9.9, and the oldest that will do is 9.10" in search()
    put_cudnn("usr", minor=10)
    Path("site/nvidia/cuda_nvrtc/lib").mkdir(parents=True)
    assert search()["cudart"] == "site/nvidia/cuda_runtime/lib/libcudart.so.12"
    assert search()["library_folders"] == "site/nvidia/cuda_runtime/lib:site/nvidia/cuda_nvrtc/lib"


def test_a_wrong_cudnn_root_is_not_hidden_by_another_copy():
    put_cuda("usr/local/cuda")
    put_cudnn("usr")
    assert "slip: no cudnn_version.h" in search("slip")


def test_the_build_is_for_the_cards_that_nvcc_can_serve() -> None:
    def architectures(cards: str, status: int = 0) -> tuple[str, bool]:
        for name, text, code in ("nvidia-smi", cards, status), ("nvcc", "sm_75 sm_80 sm_86 sm_90 sm_120", 0):
            Path(name).write_text(f"#!/bin/sh\nprintf '%s\\n' {text}\nexit {code}\n")
            Path(name).chmod(0o755)
        command = [sys.executable, str(ROOT / "toolchain/cards.py"), "nvcc"]
        result = subprocess.run(command, env={"PATH": Path.cwd()}, capture_output=True, text=True, check=True)
        return result.stdout.strip(), "6.1 is too old" in result.stderr

    assert architectures("8.6 6.1 7.5 8.6") == ("75 86", True)
    assert architectures("6.1") == ("90", True)
    assert architectures("'[N/A]' 13.0") == ("120", False)
    assert architectures("8.0", status=9) == ("90", False)


def test_meson_stops_with_that_message_when_a_folder_was_named():
    command = ["meson", "setup", f"-Dtoolkit_root={Path.cwd()}", "build", ROOT]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and f"{Path.cwd()}: no cuda_runtime_api.h" in result.stdout, result.stdout
