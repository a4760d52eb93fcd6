"""Installs the project, moves the installed copy, and builds the README's programs against it.

Arguments: BUILD_DIR COMPILER...
"""

import json
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
from consumer import ROOT, check_convolution, check_train_step, output, run, start_project
from harness import ARGUMENTS

BUILD, COMPILER = Path(ARGUMENTS[0]), ARGUMENTS[1:]
OPTIONS = {o["name"]: o["value"] for o in json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())}
VERSION = json.loads((BUILD / "meson-info/intro-projectinfo.json").read_text())["version"]
STAGE = tempfile.TemporaryDirectory()
PREFIX = Path(STAGE.name, *Path(OPTIONS["prefix"]).parts[1:])
LIBDIR = PREFIX / OPTIONS["libdir"]
SHARED = OPTIONS["default_library"] != "static"
WITH_CUDA, WITH_AUTOGRAD = (BUILD / "cudnnxx").exists(), (BUILD / "autograd").exists()
# Each library's program, with its pkg-config name and its check.
CONSUMERS = [("convolution", "cudnnxx", check_convolution)] * WITH_CUDA
CONSUMERS += [("train_step", "cudnnxx-autograd", check_train_step)] * WITH_AUTOGRAD


def in_front(name, folder):
    return {name: f"{folder}:{os.environ.get(name, '')}"}


def test_the_project_installs_and_its_programs_start():
    output("meson", "install", "--no-rebuild", "-C", BUILD, "--destdir", STAGE.name)
    with_icu = (BUILD / "autograd/programs/cudnnxx-generate").exists()
    expected = sorted(["bench", "info"] * WITH_CUDA + ["predict", "train"] * WITH_AUTOGRAD + ["generate"] * with_icu)
    assert sorted(path.name for path in (PREFIX / "bin").iterdir()) == [f"cudnnxx-{name}" for name in expected]
    for program in (PREFIX / "bin").iterdir():
        assert output(program, "--help")
        assert str(BUILD) not in output("ldd", program)


def test_pkg_config_builds_the_programs():
    start_project()
    for name, package, check in CONSUMERS:
        flags = output("pkg-config", "--cflags", "--libs", package, **in_front("PKG_CONFIG_PATH", LIBDIR / "pkgconfig"))
        assert str(ROOT) not in flags
        output(*COMPILER, "-std=c++20", f"{name}.cpp", *shlex.split(flags), "-o", name)
        check(f"./{name}", **in_front("LD_LIBRARY_PATH", LIBDIR))


def configure_with_cmake():
    if not shutil.which("cmake"):
        pytest.skip("no cmake")
    return run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}", CXX=shlex.join(COMPILER))


if SHARED:

    def test_the_libraries_have_versioned_names():
        for _, package, _ in CONSUMERS:
            assert (LIBDIR / f"lib{package}.so").resolve().name == f"lib{package}.so.{VERSION}"
            name = f"lib{package}.so.{VERSION.rpartition('.')[0]}"
            assert f"soname: [{name}]" in output("readelf", "-d", LIBDIR / name)

    def test_cmake_builds_the_programs():
        start_project("cmake")
        result = configure_with_cmake()
        assert result.returncode == 0, result.stderr
        output("cmake", "--build", "build")
        for name, _, check in CONSUMERS:
            check(f"build/{name}")

    def test_cmake_refuses_a_newer_version_and_an_unknown_component():
        for request, reason in ("99", f"version: {VERSION}"), ("COMPONENTS kernels", "component kernels"):
            lines = (
                "cmake_minimum_required(VERSION 3.20)",
                "project(p CXX)",
                f"find_package(cudnnxx {request} REQUIRED)",
            )
            Path("CMakeLists.txt").write_text("\n".join(lines))
            result = configure_with_cmake()
            assert result.returncode != 0 and reason in " ".join(result.stderr.split()), result.stderr


if WITH_CUDA:

    def test_every_example_of_cudnnxx_runs():
        if "every GPU ran" not in output(BUILD / "cudnnxx/cudnnxx-info"):
            pytest.skip("no GPU")
        examples = [path for path in (BUILD / "cudnnxx").glob("example-*") if path.is_file()]
        assert len(examples) >= len(list((ROOT / "cudnnxx/examples").glob("*.cpp")))
        for example in examples:
            assert output(example), example
