"""Runs cudnnxx-bench and cudnnxx-info as a user would.

Arguments: CUDNNXX_BENCH CUDNNXX_INFO STALE_LIBRARY
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import ARGUMENTS

BENCH, INFO, STALE_LIBRARY = (Path(argument).resolve() for argument in ARGUMENTS)
HEADER = "n,c,h,w,k,r,s,pad_h,pad_w,stride_h,stride_w\n"


def run(*command, **variables):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, check=False)


def need_gpu():
    if re.search(r"^GPU +none", run(INFO).stdout, re.M):
        pytest.skip("no GPU")


def rows(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_with_no_gpu_the_benchmarks_say_so_and_measure_the_host():
    result = run(BENCH, "--json", CUDA_VISIBLE_DEVICES="")
    assert "There is no GPU" in result.stderr and "conv: left out" in result.stderr
    assert [(row["suite"], row["ms"] > 0, row["baseline_ms"] > 0) for row in rows(result)] == [("overhead", True, True)]


def test_the_built_in_networks_list_as_csv_that_reads_back():
    for network, layers in ("resnet50", 23), ("alexnet", 5):
        listed = run(BENCH, "--list", "--network", network).stdout
        assert listed.startswith(HEADER) and len(set(listed.splitlines())) == 1 + layers
        Path("layers.csv").write_text(listed)
        assert run(BENCH, "--list", "--problems", "layers.csv").stdout == listed


KINDS = (
    HEADER.strip()
    + """,groups,dilation_h,dilation_w,d,t,pad_d,stride_d,dilation_d,dtype,format
4,32,12,10,32,3,3,1,1,1,1,32,1,1,1,1,0,1,1,fp16,nhwc
4,32,12,10,16,3,3,1,1,2,2,4,1,1,1,1,0,1,1,fp32,nchw
4,16,12,10,8,3,3,2,3,1,1,1,2,3,1,1,0,1,1,,
2,16,12,10,8,3,1,1,0,1,1,1,1,1,9,3,1,2,1,tf32,ncdhw
2,16,12,10,16,3,3,1,1,1,1,2,1,1,7,3,2,1,2,bf16,ndhwc
"""
)


def test_every_kind_of_layer_is_listed_and_a_column_that_is_not_used_is_named() -> None:
    Path("mine.csv").write_text(KINDS.replace("format\n", "format,bias\n"))
    result = run(BENCH, "--list", "--problems", "mine.csv")
    assert (result.stdout, result.stderr) == (KINDS, 'notice: mine.csv: not used: the column "bias"\n')


def test_every_kind_of_layer_runs_in_its_own_type_and_format() -> None:
    need_gpu()
    Path("mine.csv").write_text(KINDS)
    flags = "--json", "--workspace", "256", "--dtype", "fp16", "--format", "nchw", "--problems", "mine.csv"
    assert [row["name"] for row in rows(run(BENCH, "conv", *flags))][::3] == [
        "4x32x12x10>32 3x3/1 groups 32 fp16 nhwc fwd",
        "4x32x12x10>16 3x3/2 groups 4 fp32 nchw fwd",
        "4x16x12x10>8 3x3/1 dilation 2x3 fp16 nchw fwd",
        "2x16x9x12x10>8 3x3x1/2x1x1 tf32 ncdhw fwd",
        "2x16x7x12x10>16 3x3x3/1 dilation 2x1x1 groups 2 bf16 ndhwc fwd",
    ]


def test_bad_arguments_are_named():
    Path("bad.csv").write_text(HEADER + "1,2,x,4,5,1,1,0,0,1,1\n")
    for arguments, message in [
        (["--problems", "bad.csv"], 'bad.csv: line 2: h is "x"'),
        (["--problems", "absent.csv"], "absent.csv: No such file"),
        (["--problems", "."], "it is a folder"),
        (["convs"], "convs not in"),
    ]:
        result = run(BENCH, *arguments)
        assert result.returncode != 0 and message in result.stderr, result.stderr


def test_a_second_process_with_a_warm_cache_times_nothing():
    need_gpu()
    Path("mine.csv").write_text("name," + HEADER + "stem,4,16,12,10,8,3,1,1,0,2,1\n")
    command = BENCH, "conv", "microbatch", "--json", "--dtype", "fp16", "--problems", "mine.csv", "--cache", "plans"
    cold, warm = run(*command), run(*command)
    assert [row["name"].split()[-1] for row in rows(cold)] == ["fwd", "dgrad", "wgrad", "fwd"]
    assert [row["engine"] for row in rows(warm)] == [row["engine"] for row in rows(cold)]
    assert "plan cache: 0 problems" in warm.stderr and "plan cache: 0 problems" not in cold.stderr


def test_info_says_what_is_wrong_with_no_gpu():
    result = run(INFO, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 0, result.stdout
    assert re.search(r"^cuDNN +compiled against 9\.\d+\.\d+, loaded 9\.", result.stdout, re.M)
    assert re.search(r"^problem .*no GPU", result.stdout, re.M)


def test_info_runs_a_convolution_on_each_gpu():
    need_gpu()
    assert "every GPU ran a convolution" in run(INFO).stdout


def test_a_sublibrary_of_another_version_is_named_with_both_versions():
    # cuDNN looks for the name with the full version first, so one of that name shadows the real library.
    loaded = re.search(r"^cuDNN .*loaded (\S+)", run(INFO).stdout, re.M)[1]
    Path(f"libcudnn_ops.so.{loaded}").symlink_to(STALE_LIBRARY)
    path = f"{Path.cwd()}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    for command in [INFO], [BENCH, "overhead"]:
        result = run(*command, LD_LIBRARY_PATH=path)
        assert result.returncode == 1, result
        assert f"is version 9.1.2, but libcudnn is {loaded}" in result.stdout + result.stderr, result
