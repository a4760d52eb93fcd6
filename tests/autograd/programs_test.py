"""Runs cudnnxx-train and the train_step example as a user would.

Arguments: CUDNNXX_TRAIN CUDNNXX_PREDICT TRAIN_STEP SAMPLE_FOLDER
"""

import contextlib
import csv
import gzip
import os
import pty
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from harness import ARGUMENTS, takes_long
from programs import TRAIN, accuracy, assert_refused, card_of, checkpoint_shapes, idx, make_data, train

EXAMPLE, SAMPLE = (Path(argument).resolve() for argument in ARGUMENTS[2:])
IMAGES = "train-images-idx3-ubyte"
LABELS = "train-labels-idx1-ubyte"


def test_with_no_gpu_and_no_data_it_says_so_and_learns_the_sample() -> None:
    takes_long()
    result = train(CUDA_VISIBLE_DEVICES="", CUDNNXX_FASHION_MNIST="absent")
    # After only 20 steps the running statistics lag, and rounding alone moves the accuracy between 41% and 50%.
    assert accuracy(result) > 30
    assert re.search(r"^device: cpu, as no GPU can be used: \w+", result.stdout, re.M), result.stdout
    assert "notice: Fashion-MNIST is not in absent, so this run uses a small sample" in result.stdout
    assert re.search(r"^epoch 1/1 100%  loss 1\.[0-8]\d{3}  \d+ images/s  0:00 left$", result.stdout, re.M)
    assert re.search(r"^training time: \d+\.\d\d s$", result.stdout, re.M)
    assert "\x1b" not in result.stdout
    shapes = checkpoint_shapes(Path("out/model.safetensors"))
    assert len(shapes) == 32 and shapes["14.weight"] == [128, 64, 3, 3] and shapes["19.bias"] == [10], shapes
    assert card_of("out/model.safetensors")["classes"][9] == "Ankle boot"


def test_on_a_gpu_it_learns_the_sample_in_ten_epochs() -> None:
    result = train("--data", SAMPLE, "--device", "cuda")
    assert accuracy(result) > 80
    assert "epoch 10/10 100%" in result.stdout and "bfloat16" in result.stdout


def test_on_a_gpu_it_learns_the_sample_in_float16_too() -> None:
    result = train("--data", SAMPLE, "--device", "cuda", "--dtype", "float16")
    assert accuracy(result) > 80 and ", in float16" in result.stdout


def test_it_learns_plain_files_of_another_size_and_number_of_classes() -> None:
    result = train("--data", make_data(300), "--device", "cpu", "--epochs", "8", "--out", "a/new folder")
    assert accuracy(result) > 95
    assert checkpoint_shapes(Path("a/new folder/model.safetensors"))["19.weight"] == [3, 128]
    files = ["checkpoint.safetensors", "curves.svg", "metrics.csv", "model.safetensors"]
    assert sorted(os.listdir("a/new folder")) == files

    rows = list(csv.DictReader(Path("a/new folder/metrics.csv").read_text().splitlines()))
    assert [int(row["epoch"]) for row in rows] == list(range(1, 9))
    assert abs(100 * float(rows[-1]["val_accuracy"]) - accuracy(result)) < 0.01
    assert float(rows[-1]["train_loss"]) < float(rows[0]["train_loss"]) and float(rows[-1]["train_accuracy"]) > 0.95
    curves = ElementTree.parse("a/new folder/curves.svg").findall(".//{*}polyline")
    assert [len(curve.attrib["points"].split()) for curve in curves] == [8] * 4


def test_it_learns_cifar_files_and_holds_some_out_if_there_is_no_test_file() -> None:
    folder = Path("data/cifar-10-batches-bin")
    folder.mkdir(parents=True)
    (folder / "data_batch_1.bin").write_bytes(b"".join(bytes([i % 2] + [50 + i % 2 * 150] * 3072) for i in range(40)))
    (folder / "batches.meta.txt").write_text("\n".join("abcdefghij") + "\n\n")
    result = train("--data", "data", "--device", "cpu", "--epochs", "6", "--batch-size", "6")
    assert accuracy(result, "validation") == 100
    assert "data: 36 training and 4 validation images in 10 classes" in result.stdout
    assert card_of("out/model.safetensors")["classes"] == list("abcdefghij")


def test_a_resnet_takes_grey_images_and_a_last_batch_of_one() -> None:
    accuracy(train("--data", make_data(9), "--device", "cpu", "--model", "resnet18", "--batch-size", "8"))
    assert checkpoint_shapes("out/model.safetensors")["fc.weight"] == [3, 512]


def test_a_run_that_diverges_says_so_and_saves_no_model() -> None:
    result = train("--data", make_data(), "--device", "cpu", "--epochs", "9", "--lr", "1e30")
    assert result.returncode == 1 and "training diverged" in result.stderr, result
    assert not Path("out/model.safetensors").exists()
    # The only step's loss is finite, and what it does to the weights is not.
    result = train("--data", "data", "--device", "cpu", "--batch-size", "129", "--lr", "1e38", "--out", "once")
    assert result.returncode == 1 and "training diverged" in result.stderr and not Path("once").exists(), result
    result = train("--data", "data", "--device", "cpu", "--epochs", "3", "--batch-size", "16", "--lr", "10")
    assert "notice: training diverged: the loss reached" in result.stdout, result


def test_a_seed_decides_the_weights_whether_or_not_the_files_are_gzipped() -> None:
    def weights(seed: str) -> bytes:
        accuracy(train("--data", "data", "--device", "cpu", "--epochs", "2", "--seed", seed, "--overwrite"))
        return Path("out/model.safetensors").read_bytes()

    images = make_data() / IMAGES
    first = weights("1")
    images.write_bytes(gzip.compress(images.read_bytes()))
    assert weights("1") == first
    assert weights("2") != first


def test_a_terminal_gets_a_bar_that_fits_its_width() -> None:
    ours, theirs = pty.openpty()
    command: list[str | Path] = [TRAIN, "--data", make_data(), "--device", "cpu"]
    output = b""
    with subprocess.Popen(command, stdout=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                output += piece
    bars = re.findall(r"\r(epoch 1/1 \[#+\.*\] .*?)\x1b\[K", output.decode())
    assert bars and all(len(bar) < 80 for bar in bars) and "#] 100%" in bars[-1], output
    assert output.splitlines()[-1].startswith(b"test accuracy: ")


def test_bad_flags_are_named() -> None:
    shown = train("--help")
    assert shown.returncode == 0
    assert all(flag in shown.stdout for flag in ("--data DIR", "--device", "--epochs", "--seed", "--out DIR"))
    assert re.fullmatch(r"cudnnxx-train \d+\.\d+\.\d+\n", train("--version").stdout)
    assert_refused(train("--epochs", "0"), 2, "--epochs: expected a whole number from 1")
    assert_refused(train("--epochs", "1.5"), 2, "got '1.5'")
    assert_refused(train("--seed", "-1"), 2, "--seed: expected a whole number")
    assert_refused(train("--device", "gpu"), 2, "expected auto, cpu, cuda or cuda:N")
    assert_refused(train("--data", ""), 2, "--data: expected a folder")
    assert_refused(train("--lr", "0"), 2, "--lr: expected a number above 0")
    assert_refused(train("--model", "vgg"), 2, "expected one of cnn, resnet18, resnet34")
    assert_refused(train("--resume", "--overwrite"), 2, "excludes")
    assert_refused(train("--data", make_data(), "--image-size", "32"), 1, "only a folder of pictures can be scaled")
    assert_refused(train("--speed"), 2, "--speed")
    assert_refused(train("--device", "cuda", CUDA_VISIBLE_DEVICES=""), 1, "no GPU can be used")


def test_a_bad_output_folder_is_found_before_training() -> None:
    flags = ("--device", "cpu", "--data", make_data())
    Path("file").touch()
    Path("taken/model.safetensors").mkdir(parents=True)
    assert_refused(train(*flags, "--out", "file/inside"), 1, "--out: cannot make the folder 'file/inside'")
    assert_refused(train(*flags, "--out", "taken"), 1, "cannot write 'taken/model.safetensors'")


def test_bad_data_is_named() -> None:
    good = (make_data() / IMAGES).read_bytes()
    packed = gzip.compress(good)
    for name, contents, reason in [
        (IMAGES, b"", "it is empty"),
        (IMAGES, good[:10], "cut short inside its header"),
        (IMAGES, good[:-1], "needs 10320 bytes and it has 10319"),
        (IMAGES, good + b"!", "more bytes than its shape"),
        (IMAGES, packed[:-20], "gzip data is cut short"),
        (IMAGES, packed[:-8] + bytes(8), "gzip data is damaged"),
        (IMAGES, idx((2**32 - 1,) * 3, b""), "more than the limit of 4 GiB"),
        (IMAGES, idx((0, 8, 8), b""), "holds nothing"),
        (IMAGES, idx((129, 8, 10), bytes(10320), kind=9), "expected unsigned bytes"),
        (IMAGES, idx((129,), bytes(129)), "are the images and the labels swapped?"),
        (IMAGES, idx((129, 4, 4), bytes(129 * 16)), "needs at least 8x8"),
        (IMAGES, idx((129, 8, 8), bytes(129 * 64)), "but the test images are 8x10"),
        (IMAGES, b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (IMAGES, b"<!DOCTYPE html>", "HTML page"),
        (IMAGES, b"PK\3\4....archive/data.pkl", "PyTorch pickle"),
        (LABELS, idx((5,), bytes(5)), "129 train images but 5 labels"),
    ]:
        (make_data() / name).write_bytes(contents)
        assert_refused(train("--device", "cpu", "--data", "data"), 1, reason)
    (make_data() / LABELS).unlink()
    assert_refused(train("--device", "cpu", "--data", "data"), 1, f"'data' has no {LABELS}")
    assert_refused(train("--device", "cpu", "--data", "nowhere"), 1, "'nowhere' is not a folder")
    Path("out").mkdir()
    assert_refused(train("--device", "cpu", "--data", "out"), 1, f"'out' has no {IMAGES}, no data_batch_1.bin and no")


def test_the_example_lowers_its_loss_and_saves_its_weights() -> None:
    output = subprocess.run([EXAMPLE], capture_output=True, text=True, check=True).stdout
    losses = [float(loss) for loss in re.findall(r"^loss (\S+)$", output, re.M)]
    assert len(losses) == 20 and losses[-1] < losses[0] - 0.1, output
    assert "\ntensor([" in output
    assert checkpoint_shapes(Path("model.safetensors"))["5.bias"] == [10]
