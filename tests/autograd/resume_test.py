"""Kills, interrupts and resumes cudnnxx-train.

Arguments: CUDNNXX_TRAIN CUDNNXX_PREDICT STUCK_BLAS
"""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

from harness import ARGUMENTS, takes_long
from programs import TRAIN, accuracy, assert_refused, make_data, make_pictures, read_safetensors, results, start, train

STUCK_BLAS = Path(ARGUMENTS[2]).resolve()


def wait_for_checkpoint(process):
    def written():
        return [file.stat().st_mtime_ns for file in Path("killed").glob("checkpoint.safetensors")]

    before = written()
    while process.poll() is None and written() == before:
        time.sleep(0.001)


def check_kills(kills, split, *flags):
    """With a checkpoint after every step, most of the time goes to saving, and so do most of the kills."""
    flags = (*flags, "--deterministic", "--batch-size", "16")
    accuracy(train(*flags, "--out", "whole"), split)
    flags = (*flags, "--out", "killed", "--resume")
    moments = random.Random(0)
    while kills > 0:
        with start(*flags, "--save-every", "0") as process:
            if kills % 2 == 1:
                wait_for_checkpoint(process)
            time.sleep(moments.uniform(0, 0.06))
            process.kill()
        if process.returncode == 0:
            assert results("killed") == results("whole")
            shutil.rmtree("killed")
            continue
        assert process.returncode == -signal.SIGKILL
        kills -= 1
        for file in Path("killed").glob("*.safetensors"):
            read_safetensors(file)
    result = train(*flags)
    accuracy(result, split)
    assert "resumed: killed/checkpoint.safetensors" in result.stdout
    assert results("killed") == results("whole")
    assert sorted(os.listdir("killed")) == sorted(os.listdir("whole"))


def test_killed_fifty_times_it_ends_with_the_bits_of_a_whole_run():
    takes_long()
    check_kills(50, "test", "--data", make_data(), "--device", "cpu", "--epochs", "30")


def test_so_it_does_with_pictures_and_workers():
    flags = ("--device", "cpu", "--model", "cnn", "--image-size", "12", "--epochs", "20", "--workers", "3")
    check_kills(8, "validation", "--data", make_pictures("data", 14), *flags)


def test_so_it_does_on_a_gpu():
    check_kills(3, "test", "--data", make_data(), "--device", "cuda", "--epochs", "30")


def test_so_does_a_resnet_with_pictures_on_a_gpu():
    flags = ("--device", "cuda", "--image-size", "64", "--epochs", "8")
    check_kills(2, "validation", "--data", make_pictures("data", 18), *flags)


def test_ctrl_c_and_sigterm_save_first_and_resume_needs_no_other_flag():
    flags = ("--data", make_data(300), "--device", "cpu", "--epochs", "12", "--seed", "3", "--lr", "0.05")
    accuracy(train(*flags))
    for number, folder in ((signal.SIGINT, "out/2"), (signal.SIGTERM, "out/3")):
        with start(*flags) as process:
            process.send_signal(number)
            assert process.stdout.read().endswith(f"stopped and saved; to go on, give --resume --out {folder}\n")
        assert process.returncode == -number and not Path(folder, "model.safetensors").exists()
        result = train("--resume", "--device", "cpu")
        assert accuracy(result) > 0 and f"resumed: {folder}/checkpoint.safetensors" in result.stdout
        assert results(folder) == results("out")


def test_sigterm_ends_a_run_that_is_stuck() -> None:
    command: list[str | Path] = [TRAIN, "--data", make_data(), "--device", "cpu"]
    variables = os.environ | {"LD_PRELOAD": str(STUCK_BLAS), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            assert "stuck\n" in (process.stdout or ())
            process.terminate()
            assert process.wait(60) == -signal.SIGTERM and not Path("out").exists()
        finally:
            process.kill()


def test_a_float16_run_resumes_with_its_loss_scale_and_the_type_may_change() -> None:
    takes_long()
    flags = ("--data", make_data(), "--device", "cpu", "--epochs", "12", "--batch-size", "16")
    assert accuracy(train(*flags, "--dtype", "float16", "--out", "whole")) > 95
    assert "scaler/scale" in read_safetensors("whole/checkpoint.safetensors")[0]
    for first, second in ("float16", "float16"), ("float32", "float16"), ("float16", "bfloat16"):
        with start(*flags, "--dtype", first, "--out", first + second) as process:
            process.terminate()
        assert accuracy(train(*flags, "--dtype", second, "--out", first + second, "--resume")) > 95
    assert results("float16float16") == results("whole") != results("float32float16")


def test_another_runs_results_are_replaced_only_when_asked():
    flags = ("--data", make_data(), "--device", "cpu", "--out", "mine")
    accuracy(train(*flags))
    first = results("mine")
    assert_refused(train(*flags, "--seed", "1"), 1, "'mine' has the results of another run; give --resume")
    assert_refused(train(*flags, "--seed", "1", "--resume"), 1, "has --seed '0', which cannot become '1'")
    assert_refused(train(*flags, "--overwrite", "--weights", "absent"), 1, "'absent': No such file")
    accuracy(train(*flags, "--resume"))
    assert results("mine") == first
    accuracy(train(*flags, "--seed", "1", "--overwrite"))
    assert results("mine") != first
    Path("mine/checkpoint.safetensors").unlink()
    assert_refused(train(*flags, "--resume"), 1, "has the results of another run; give --overwrite")


def test_two_runs_never_share_a_folder():
    flags = ("--data", make_data(), "--device", "cpu")
    with start(*flags, "--epochs", "10000") as process:
        process.send_signal(signal.SIGSTOP)
        refused, beside = train(*flags, "--overwrite", "--out", "out"), train(*flags)
        process.kill()
    assert_refused(refused, 1, "another run is writing to 'out'")
    assert "checkpoint: out/2/model.safetensors" in beside.stdout


def test_the_data_may_move_and_may_not_change():
    accuracy(train("--data", make_data().rename("données 100%"), "--device", "cpu"))
    accuracy(train("--resume"))
    accuracy(train("--resume", "--data", Path("données 100%").rename("moved")))
    assert_refused(
        train("--resume", "--data", make_data(99)), 1, "had 0 (43), 1 (43), 2 (43) where the data has 0 (33)"
    )


def test_a_checkpoint_keeps_the_names_that_version_1_gave_it():
    accuracy(train("--data", make_data(), "--device", "cpu"))
    header, _ = read_safetensors("out/checkpoint.safetensors")
    assert header["__metadata__"] == {
        "format": "pt",
        "autograd.checkpoint.version": "1",
        "autograd.checkpoint.parts": "random/data/model/optimizer/schedule/metrics/",
        "cudnnxx.classifier": '{"background":128,"channels":1,"classes":["0","1","2"],"crop_fraction":1.0,"height":8,'
        '"mean":[0.286],"model":"cnn","std":[0.353],"version":1,"width":10}',
        "cudnnxx.train.data": str(Path("data").absolute()),
        "cudnnxx.train.model": "cnn",
        "cudnnxx.train.epochs": "1",
        "cudnnxx.train.batch-size": "128",
        "cudnnxx.train.lr": "0.2",
        "cudnnxx.train.seed": "0",
        "cudnnxx.train.deterministic": "false",
        "cudnnxx.train.no-flip": "false",
        "cudnnxx.train.census": "0 (43)/1 (43)/2 (43)/",
    }
    shapes = {name: entry["shape"] for name, entry in header.items() if name.startswith("metrics/")}
    assert shapes == {"metrics/epochs": [1, 6], "metrics/seconds": [], "metrics/totals": [2]}
    assert {"optimizer/state.0.momentum_buffer", "optimizer/param_groups.0.lr", "schedule/last_epoch"} < header.keys()
