"""Runs several ranks on this machine, over shared memory and loopback alone.

Arguments: CUDNNXX_TRAIN CUDNNXX_PREDICT DISTRIBUTED_TESTS MPIRUN
"""

import csv
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import ARGUMENTS
from programs import TRAIN, accuracy, make_data, read_safetensors, train

TESTS, MPIRUN = Path(ARGUMENTS[2]).resolve(), ARGUMENTS[3]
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
        pytest.skip("no GPU")
    assert output.count("All tests passed") == 2, output


def test_a_rank_that_leaves_early_gives_the_others_an_error() -> None:
    assert succeed(3, TESTS, "[leaves]").count("All tests passed") == 3


def test_a_stuck_rank_ends_the_job() -> None:
    job = launch(2, TESTS, "[stuck]")
    output = " ".join(finish(job).split())
    assert job.returncode != 0 and "rank 0 waited 2 s for the others" in output, output


def metrics(folder):
    with Path(folder, "metrics.csv").open() as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def check_training(ranks, device):
    """With 129 examples, the last batch of each epoch leaves all ranks but one with none."""
    output = succeed(ranks, TRAIN, "--data", make_data(), "--device", device, "--epochs", "6", "--batch-size", "16")
    assert output.count(f"ranks: {ranks},") == output.count("test accuracy:") == 1, output
    assert sorted(os.listdir("out")) == ["checkpoint.safetensors", "curves.svg", "metrics.csv", "model.safetensors"]
    last = metrics("out")[-1]
    assert 0.7 < last["train_accuracy"] <= 1 and 0.9 < last["val_accuracy"] <= 1, last

    # One process finds the same loss for the saved weights, which so small a rate leaves as they are.
    flags = ("--weights", "out/model.safetensors", "--lr", "1e-30", "--epochs", "1", "--batch-size", "129")
    accuracy(train("--data", "data", "--device", device, *flags, "--out", "again"))
    assert abs(metrics("again")[0]["val_loss"] - last["val_loss"]) < 0.05


def test_three_ranks_train_and_only_the_first_prints_and_saves() -> None:
    check_training(3, "cpu")


def test_two_ranks_train_on_one_gpu() -> None:
    accuracy(train("--data", make_data(), "--device", "cuda", "--epochs", "1", "--out", "alone"))
    check_training(2, "cuda")


def test_a_resnet_passes_over_a_last_slice_of_one_example() -> None:
    flags = ("--model", "resnet18", "--device", "cpu", "--epochs", "1", "--batch-size", "8")
    assert "test accuracy:" in succeed(2, TRAIN, "--data", make_data(11), *flags)


def interrupt_a_rank(number):
    """Sends a signal to the second of two ranks once they have saved, and resumes with three. Returns their output."""
    flags = ("--data", make_data(), "--device", "cpu", "--epochs", "12", "--batch-size", "16", "--out", "run")
    job = launch(
        2, "sh", "-c", 'echo $$ > pid$OMPI_COMM_WORLD_RANK; exec "$@"', "sh", TRAIN, *flags, "--save-every", "0"
    )
    while job.poll() is None and not Path("run/checkpoint.safetensors").exists():
        time.sleep(0.005)
    os.kill(int(Path("pid1").read_text()), number)
    output = finish(job)
    assert job.returncode != 0 and not Path("run/model.safetensors").exists(), output
    read_safetensors("run/checkpoint.safetensors")

    resumed = succeed(3, TRAIN, *flags, "--resume")
    assert "resumed: run/checkpoint.safetensors" in resumed, resumed
    rows = metrics("run")
    assert len(rows) == 12 and rows[-1]["val_accuracy"] > 0.9 and all(row["train_accuracy"] <= 1 for row in rows), rows
    return output


def test_killing_a_rank_ends_the_job_with_a_message_and_a_checkpoint_that_more_ranks_resume() -> None:
    output = interrupt_a_rank(signal.SIGKILL)
    assert re.search(r"rank 1 with PID.*signal 9", " ".join(output.split())), output


def test_a_signal_to_one_rank_stops_and_saves_all() -> None:
    output = interrupt_a_rank(signal.SIGTERM)
    assert "stopped and saved" in output, output
