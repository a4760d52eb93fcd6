"""Runs several ranks on this machine, over shared memory and loopback alone, and reports in TAP.

Usage: mpirun_test.py MPIRUN DISTRIBUTED_TESTS CUDNNXX_TRAIN SAMPLE_FOLDER
"""

import os
import subprocess
import sys
from pathlib import Path

import tap

MPIRUN = sys.argv[1]
TESTS, TRAIN, SAMPLE = (Path(argument).resolve() for argument in sys.argv[2:])
ON_THE_CPU = "[group]~[gpu],[parallel]~[gpu],[several]"
ENVIRONMENT = {
    **os.environ,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    # Containers run their tests as root.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMP_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
}


def launch(ranks, *command):
    line = [MPIRUN, "-n", ranks, "--oversubscribe", "--bind-to", "none", *command]
    return subprocess.Popen(
        [str(word) for word in line], env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(job):
    """The job's output. Terminating mpirun ends its ranks too."""
    try:
        return job.communicate(timeout=240)[0]
    finally:
        job.terminate()


def succeed(ranks, *command):
    job = launch(ranks, *command)
    output = finish(job)
    assert job.returncode == 0, output
    return output


def test_two_ranks_pass_the_tests() -> None:
    assert succeed(2, TESTS, ON_THE_CPU).count("All tests passed") == 2


def test_three_ranks_pass_the_tests() -> None:
    assert succeed(3, TESTS, ON_THE_CPU).count("All tests passed") == 3


def test_two_ranks_that_share_a_gpu_pass_the_tests() -> None:
    output = succeed(2, TESTS, "[gpu]")
    if "skipped, not passed" in output:
        raise tap.NoGpu
    assert output.count("All tests passed") == 2, output


def test_a_rank_that_leaves_early_gives_the_others_an_error() -> None:
    assert succeed(3, TESTS, "[leaves]").count("All tests passed") == 3


def test_a_stuck_rank_ends_the_job() -> None:
    job = launch(2, TESTS, "[stuck]")
    output = " ".join(finish(job).split())
    assert job.returncode != 0 and "rank 0 waited 2 s for the others" in output, output


if __name__ == "__main__":
    sys.exit(tap.run(globals()))
