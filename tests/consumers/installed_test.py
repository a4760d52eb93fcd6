"""Installs the project, and builds its examples against the installed copy with pkg-config alone.

Usage: installed_test.py SOURCE_DIR BUILD_DIR PREFIX COMPILER...
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import tap

SOURCE, BUILD, PREFIX = (Path(argument) for argument in sys.argv[1:4])
COMPILER = sys.argv[4:]
STAGE = tempfile.TemporaryDirectory()
INSTALLED = Path(STAGE.name, *PREFIX.parts[1:])


def output(*command, **variables):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(example, package):
    """Builds the example, and gives the environment that finds a shared library too."""
    description = next(INSTALLED.rglob(f"{package}.pc"))
    search = f"{description.parent}:{os.environ.get('PKG_CONFIG_PATH', '')}"
    flags = output("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=search)
    output(*COMPILER, "-std=c++20", SOURCE / example, *shlex.split(flags), "-o", "program")
    return {"LD_LIBRARY_PATH": f"{description.parent.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}"}


def test_the_project_installs():
    output("meson", "install", "--no-rebuild", "-C", BUILD, "--destdir", STAGE.name)
    descriptions = list(INSTALLED.rglob("*.pc"))
    assert descriptions and any((INSTALLED / "bin").glob("cudnnxx-*"))
    for description in descriptions:
        description.write_text(description.read_text().replace(f"prefix={PREFIX}\n", f"prefix={INSTALLED}\n", 1))


if (BUILD / "autograd").exists():

    def test_a_program_trains_with_the_installed_engine():
        environment = build("autograd/examples/train_step.cpp", "cudnnxx-autograd")
        assert output("./program", **environment).count("loss ") == 20


if (BUILD / "cudnnxx").exists():

    def test_a_program_builds_with_cudnnxx_alone():
        build("cudnnxx/examples/convolution.cpp", "cudnnxx")
        libraries = output("readelf", "-d", "program")
        assert "cudnn" in libraries and "blas" not in libraries and "libcuda.so" not in libraries

    def test_every_example_of_cudnnxx_runs():
        if "every GPU ran" not in output(BUILD / "cudnnxx/cudnnxx-info"):
            raise tap.NoGpu
        for example in (SOURCE / "cudnnxx/examples").glob("*.cpp"):
            assert output(BUILD / f"cudnnxx/example-{example.stem}"), example


if __name__ == "__main__":
    sys.exit(tap.run(globals()))
