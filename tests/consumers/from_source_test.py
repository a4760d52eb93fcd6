"""Builds the last commit as others would get it: as a Meson wrap from a git URL, and from the archive of `meson dist`.

Arguments: BUILD_DIR

It builds the libraries again and needs CUDA, so `.ci/run` calls it and `./run test` does not.
"""

import os
import shlex
import shutil
import sys
import tarfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

from consumer import ROOT, check_convolution, check_train_step, output, start_project
from harness import ARGUMENTS

BUILD = Path(ARGUMENTS[0]).resolve()
JOBS = str(len(os.sched_getaffinity(0)))


def build_as_a_wrap(*options, **variables):
    """Unoptimised, which is quick. The place of the sources is the same each time, so ccache serves later runs."""
    start_project("meson")
    Path("subprojects").mkdir()
    Path("subprojects/cudnnxx.wrap").write_text(
        f"[wrap-git]\nurl = {ROOT.as_uri()}\nrevision = {output('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}\n"
        "[provide]\ndependency_names = cudnnxx, cudnnxx-autograd\n"
    )
    variables |= {"CCACHE_BASEDIR": os.getcwd()}
    output("meson", "setup", "--buildtype=plain", "--force-fallback-for=cudnnxx", *options, "build", **variables)
    output("ninja", "-C", "build", "-j", JOBS, **variables)


def test_a_wrap_builds_both_programs():
    build_as_a_wrap()
    check_convolution("build/convolution")
    check_train_step("build/train_step")


def test_cudnnxx_alone_needs_no_nvcc_and_no_library_but_fmt():
    """The CUDA runtime and cuDNN are laid out as NVIDIA's wheels do it, and pkg-config knows of fmt alone."""
    lines = output(sys.executable, ROOT / "toolchain/locate.py", "--nvcc", shutil.which("nvcc") or "").splitlines()
    found = dict(line.split("=", 1) for line in lines)
    wheels = Path("site/nvidia").absolute()
    for wheel, libraries, pattern in ("cu13", "cuda", "libcudart.so.13"), ("cudnn", "cudnn", "libcudnn*.so.9"):
        (wheels / wheel / "lib").mkdir(parents=True)
        (wheels / wheel / "include").symlink_to(found[f"{libraries}_include"])
        for library in Path(found[f"{libraries}_libraries"]).glob(pattern):
            (wheels / wheel / "lib" / library.name).symlink_to(library)
    Path("pkgconfig").mkdir()
    shutil.copy(Path(output("pkg-config", "--variable=pcfiledir", "fmt").strip(), "fmt.pc"), "pkgconfig")

    options = "autograd=disabled", f"toolkit_root={wheels / 'cu13'}", f"cudnn_root={wheels / 'cudnn'}"
    bare = {"PKG_CONFIG_LIBDIR": str(Path("pkgconfig").absolute()), "CMAKE": "false"}
    output("meson", "setup", *(f"-D{option}" for option in options), "alone", ROOT, **bare)
    assert "cudnnxx-bench" not in Path("alone/build.ninja").read_text()
    build_as_a_wrap(*(f"-Dcudnnxx:{option}" for option in options), **bare)
    assert "bin/nvcc" not in Path("build/build.ninja").read_text() and not Path("build/train_step").exists()
    assert str(wheels / "cudnn/lib/libcudnn.so.9") in output("ldd", "build/convolution", LD_LIBRARY_PATH="")
    check_convolution("build/convolution")


def test_cmake_takes_the_sources_in_both_ways():
    """scripts/toolchains also builds the library, which would take minutes here."""
    start_project("cmake_source")
    for fetches in "ON", "OFF":
        output("cmake", "-B", fetches, "-G", "Ninja", f"-DCUDNNXX={ROOT}", f"-DBY_FETCH_CONTENT={fetches}")
    output("ninja", "-C", "OFF", "CMakeFiles/convolution.dir/convolution.cpp.o")


def test_the_archive_builds_installs_and_trains_with_its_sources_gone():
    output("meson", "dist", "-C", BUILD, "--no-tests", "--allow-dirty", "--formats=gztar")
    with tarfile.open(max((BUILD / "meson-dist").glob("*.tar.gz"), key=os.path.getmtime)) as archive:
        archive.extractall()
    (source,) = Path.cwd().iterdir()
    prefix = Path("installed").absolute()
    # With the options of BUILD_DIR, ccache has most of it.
    options = [*shlex.split(os.environ.get("CUDNNXX_MESON_ARGS", "")), "-Dtests=false", f"--prefix={prefix}"]
    output("meson", "setup", *options, source / "build", source, CCACHE_BASEDIR=str(source))
    output("ninja", "-C", source / "build", "-j", JOBS, "install", CCACHE_BASEDIR=str(source))
    shutil.rmtree(source)

    assert str(ROOT).encode() not in b"".join(path.read_bytes() for path in prefix.rglob("*") if path.is_file())
    # With no Fashion-MNIST to find, it falls back on the sample that was installed.
    log = output(prefix / "bin/cudnnxx-train", "--epochs", "1", "--out", "run", CUDNNXX_FASHION_MNIST="/nowhere")
    assert "accuracy" in log and Path("run/model.safetensors").exists(), log
