"""What the tests of consumers share: the README's two programs, and what each must do."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = {"convolution": "cudnnxx/examples/convolution.cpp", "train_step": "autograd/examples/train_step.cpp"}


def run(*command, **variables):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, check=False)


def output(*command, **variables):
    result = run(*command, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def start_project(kind=None):
    """Makes the current folder a project of that kind, with the two programs."""
    if kind:
        shutil.copytree(ROOT / "tests/consumers" / kind, ".", dirs_exist_ok=True)
    for source in PROGRAMS.values():
        shutil.copy(ROOT / source, ".")


def check_train_step(program, **variables):
    assert output(program, **variables).count("loss ") == 20


def check_convolution(program, **variables):
    """It runs on a GPU. With none it must still load, and end with cudnnxx's own error."""
    needed = output("readelf", "-d", program)
    assert "blas" not in needed and "libcuda.so" not in needed, needed
    result = run(program, **variables)
    assert (result.returncode == 0 and result.stdout) or "finding the current GPU" in result.stderr, result
