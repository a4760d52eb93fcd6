"""Tests which run cudnnxx-train takes for --resume and --overwrite, and what it refuses. Reports in TAP.

Arguments: CUDNNXX_TRAIN CUDNNXX_PREDICT
"""

import json
import signal
from pathlib import Path

from programs import (
    SMALL,
    accuracy,
    assert_refused,
    card_of,
    idx,
    make_data,
    make_pictures,
    read_safetensors,
    results,
    start,
    train,
    with_metadata,
    write_png,
)

CHECKPOINT = "out/checkpoint.safetensors"


def test_overwrite_takes_no_run_that_was_not_named_but_a_lone_one_of_the_same_data() -> None:
    flags = ("--device", "cpu", "--data", make_data().rename("first"))
    other = ("--device", "cpu", "--data", make_data())
    accuracy(train(*flags))
    first = results("out")
    assert_refused(train(*other, "--overwrite"), 1, "the run in 'out' may be of other data")
    assert results("out") == first
    accuracy(train(*flags, "--overwrite", "--seed", "1"))
    assert results("out") != first and not Path("out/2").exists()
    accuracy(train(*flags))
    assert_refused(train(*flags, "--overwrite"), 1, "'out' has 2 runs. Name the folder to replace with --out")


def test_resume_passes_over_folders_that_hold_no_run() -> None:
    accuracy(train("--device", "cpu", "--data", make_data()))
    assert_refused(train("--device", "cpu", "--data", "mistyped"), 1, "is not a folder")
    assert not Path("out/2").exists()
    Path("out/7").mkdir()
    assert f"resumed: {CHECKPOINT}" in train("--resume").stdout


def test_resume_refuses_other_classes_sizes_and_flags() -> None:
    folder = make_pictures("data", 3)
    accuracy(train("--data", folder, *SMALL, "--epochs", "1", "--out", "base"), "validation")
    accuracy(train("--data", folder, "--device", "cpu", "--epochs", "1", "--weights", "base"), "validation")
    saved = Path(CHECKPOINT).read_bytes()
    assert_refused(train("--resume", "--image-size", "16"), 1, "is for images of 3x12x12, not 3x16x16")
    assert_refused(train("--resume", "--no-flip"), 1, "has --no-flip 'false', which cannot become 'true'")
    Path("names").write_text("a\nb\nc")
    assert_refused(train("--resume", "--classes", "names"), 1, "has other class names than 'names'")
    for old, new, reason in [
        ("blue", "sky", "it had blue (3) where the data has sky (3)"),
        ("blue/0.PNG", "red/3.PNG", "it had blue (3), red (3) where the data has blue (2), red (4)"),
    ]:
        (folder / old).rename(folder / new)
        assert_refused(train("--resume"), 1, reason)
        (folder / new).rename(folder / old)
    accuracy(train("--resume", "--image-size", "12"), "validation")
    assert Path(CHECKPOINT).read_bytes() == saved

    accuracy(train("--data", make_data(), "--device", "cpu"))
    for split in "train", "t10k":
        Path(f"data/{split}-images-idx3-ubyte").write_bytes(idx((129, 10, 8), bytes(129 * 80)))
    assert_refused(train("--resume"), 1, "is for images of 1x8x10, not 1x10x8")


def test_a_run_of_the_first_release_goes_on_with_the_examples_that_it_had() -> None:
    """That release took splits of other names for classes, and knew pictures by their extensions."""
    for split in "data/seg_test", "data/seg_train":
        make_pictures(split, 4)
    flags = ("--data", "data", "--train-split", ".", *SMALL, "--epochs", "40")
    accuracy(train(*flags, "--out", "whole"), "validation")
    with start(*flags) as process:
        process.send_signal(signal.SIGINT)
    metadata = read_safetensors(CHECKPOINT)[0]["__metadata__"]
    for key in "census", "no-flip", "train-split", "val-split":
        del metadata[f"cudnnxx.train.{key}"]
    card = {key: value for key, value in card_of(CHECKPOINT).items() if key != "background"}
    with_metadata(CHECKPOINT, CHECKPOINT, metadata | {"cudnnxx.classifier": json.dumps(card)})
    write_png(Path("data/seg_test/red/no extension"), (200, 0, 0))

    Path("data/seg_test").rename("data/z")
    assert_refused(train("--resume"), 1, "has the class 'seg_test' where the data has 'seg_train'")
    Path("data/z").rename("data/seg_test")
    for _ in range(2):
        accuracy(train("--resume", "--device", "cpu"), "validation")
        assert results("out")[1] == results("whole")[1]
    assert read_safetensors("out/model.safetensors")[1] == read_safetensors("whole/model.safetensors")[1]
    assert card_of("out/model.safetensors")["background"] is None


def test_a_model_is_saved_through_a_link() -> None:
    Path("run").mkdir()
    Path("run/model.safetensors").symlink_to("../kept")
    for _ in range(2):
        accuracy(train("--data", make_data(), "--device", "cpu", "--out", "run", "--overwrite"))
        assert Path("run/model.safetensors").is_symlink() and card_of("kept")["model"] == "cnn"
