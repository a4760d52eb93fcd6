"""Gives cudnnxx-train folders and class names in the shapes that people have them.

Arguments: CUDNNXX_TRAIN CUDNNXX_PREDICT
"""

import json
import re
import shutil
from pathlib import Path

from programs import (
    COLOURS,
    SMALL,
    Result,
    accuracy,
    assert_refused,
    card_of,
    make_data,
    make_pictures,
    predict,
    train,
    write_png,
    write_rows,
)

QUICK = (*SMALL, "--epochs", "1", "--out", "run", "--overwrite")
WEIGHTS = "run/model.safetensors"


def read_as(folders: str, *flags: str) -> tuple[str, str, str]:
    """Trains on two pictures in each of `folders`. Gives the classes, the sizes of the splits, and the notices."""
    shutil.rmtree("data", ignore_errors=True)
    for folder in folders.split():
        for number in range(2):
            write_png(Path("data", folder, f"{number}.png"), COLOURS["red"])
    result = train("--data", "data", *QUICK, *flags)
    assert result.returncode == 0, result.stderr
    sizes = re.search(r"^data: (\d+) training and (\d+ \w+)", result.stdout, re.M)
    assert sizes, result.stdout
    return " ".join(card_of(WEIGHTS)["classes"]), f"{sizes[1]} + {sizes[2]}", result.stdout[: sizes.start()]


def test_splits_are_found_by_their_shape() -> None:
    for folders, sizes, notice in [
        ("Train/a Train/b valid/b test", "4 + 2 validation", "2 left out"),
        ("train/a train/b eval/a eval/b", "4 + 4 validation", None),
        ("seg_train/seg_train/a seg_train/seg_train/b seg_test/seg_test/a seg_test/seg_test/b", "4 + 4 test", None),
        ("TestSet/a TestSet/b TestSet/b/c TrainSet/a TrainSet/b", "4 + 6 test", None),
        ("train/a train/b val/a test/a test/b", "4 + 2 validation", "4 left out"),
        ("train/a train/b", "2 + 2 validation", None),
        ("a b train/a train/b", "2 + 2 validation", "4 left out"),
        ("train/a train/b test", "2 + 2 validation", "2 left out"),
        ("archive/train/a archive/train/b archive/dev/a", "4 + 2 validation", "all the pictures are in 'archive'"),
        ("eins/a eins/b zwei/a zwei/a/c zwei/b neu", "6 + 4 validation", "'zwei' is taken as the training split"),
    ]:
        classes, found, notices = read_as(folders)
        assert (classes, found) == ("a b", sizes), (folders, classes, found)
        assert notice in notices if notice else "notice" not in notices, (folders, notices)


def test_classes_that_have_folders_of_their_own_are_not_splits() -> None:
    for folders, expected, is_doubtful in [
        ("car train", "car train", False),
        ("cat/lion cat/lynx dog/fox dog/wolf", "cat dog", False),
        ("bus car train/steam train/diesel", "bus car train", True),
        ("cat/train cat/test dog/train dog/test", "cat dog", True),
        ("a/in a/out b/in b/out c/in c/out d/in d/out", "a b c d", True),
    ]:
        classes, _, notices = read_as(folders)
        assert classes == expected and ("is taken as one class" in notices) == is_doubtful, (folders, classes, notices)


def test_a_split_among_the_classes_is_not_learnt_as_one() -> None:
    make_pictures("data/held", 2)
    assert_refused(train("--data", make_pictures("data", 2), *QUICK), 1, "'held' has the classes that lie beside it")


def test_flags_settle_what_a_shape_leaves_open() -> None:
    folders = "cat/in cat/out dog/in dog/out"
    assert read_as(folders, "--train-split", ".")[:2] == ("cat dog", "6 + 2 validation")
    assert read_as(folders, "--train-split", "dog", "--val-split", "cat")[:2] == ("in out", "4 + 4 validation")
    make_pictures("data/cat", 1, {"up": COLOURS["red"]})
    assert_refused(train("--data", "data", *QUICK, "--train-split", "dog", "--val-split", "cat"), 1, "'data/cat/up'")


def test_pictures_are_known_by_content_and_all_else_is_counted() -> None:
    folder = make_pictures("data", 2)
    for picture in folder.glob("blue/*"):
        picture.rename(picture.with_suffix(""))
    (folder / "empty").mkdir()
    (folder / "scans").mkdir()
    (folder / "scans/0.dcm").write_text("scan")
    result = train("--data", folder, *QUICK)
    assert "3 training and 3 validation images in 3 classes" in result.stdout
    assert re.search(r"^notice: 2 left out, .*'data/empty', 'data/scans/0.dcm'$", result.stdout, re.M), result.stdout


def name_classes(folders: str, lines: str) -> Result:
    shutil.rmtree("data", ignore_errors=True)
    make_pictures("data", 2, dict.fromkeys(folders.split(), COLOURS["red"]))
    Path("names").write_text(lines.replace("|", "\n"))
    return train("--data", "data", "--classes", "names", *QUICK)


def test_class_names_are_matched_by_name_or_by_number() -> None:
    for folders, lines, expected in [
        ("blue pale_green red", "Red|Blue|Pale green", "Blue|Pale green|Red"),
        ("1 10 2", "one|two|ten", "one|ten|two"),
        ("c10 c8 c9", "eight|nine|ten", "ten|eight|nine"),
        ("0 1 2", "2,two|0,zero|1,one", "zero|one|two"),
        ("blue green red", "0 red|1 blue|2 green", "blue|green|red"),
        ("1 2 3", "3 stars|1 star|2 stars", "1 star|2 stars|3 stars"),
        ("n01 n02 n03", "n03 shark|n01 tench, Tinca|n02 carp", "n01 tench, Tinca|n02 carp|n03 shark"),
        ("0 1 2", '"2","two"|;;|0.0;zero;;|1\t"one, only"', "zero|one, only|two"),
        ("cafe\u0301 the\u0301 vin", "Vin|Th\xe9|Caf\xe9", "Caf\xe9|Th\xe9|Vin"),
        ("A a b", "b|a|A", "A|a|b"),
    ]:
        result = name_classes(folders, lines)
        assert "|".join(card_of(WEIGHTS)["classes"]) == expected and "notice: the names" not in result.stdout, lines
    assert "from 'bleu' for 'blue' to 'rouge' for 'red'" in name_classes("blue red", "bleu|rouge").stdout
    assert_refused(name_classes("blue green red", "red|blue|vert"), 1, "'red' is a class, but stands in the place of")
    assert_refused(
        name_classes("0 1 2", "3,c|0,a|1,b"), 1, "its lines have numbers, which are not those of the classes"
    )

    Path("names").write_text("rouge\nbleu\n")
    answers = [predict("--weights", "run", "--json", *flags, "data/0/0.PNG") for flags in ((), ("--classes", "names"))]
    assert json.loads(answers[0].stdout) == json.loads(answers[1].stdout)


def test_names_are_not_guessed_from_a_path() -> None:
    accuracy(train("--data", make_data(classes=10).rename("fashion-mnist"), "--device", "cpu", "--out", "run"))
    assert card_of(WEIGHTS)["classes"] == list("0123456789")


def test_strokes_on_a_clear_ground_are_learnt_and_no_flip_tells_mirror_images_apart() -> None:
    for ink in (0, 255):
        for name, slope in ("slash", 1), ("backslash", -1):
            for shift in range(36):
                clear = [[255 * ((x + slope * y + shift) % 6 < 2) for x in range(14)] for y in range(14)]
                rows = [bytes(level for alpha in row for level in (ink, ink, ink, alpha)) for row in clear]
                write_rows(Path(f"{ink}/{name}/{shift}.png"), rows, channels=4)
        assert accuracy(train("--data", str(ink), *SMALL, "--no-flip", "--out", f"run{ink}"), "validation") == 100
        last = Path(f"run{ink}/metrics.csv").read_text().splitlines()[-1]
        assert float(last.split(",")[2]) > 0.9, last


def test_all_bad_pictures_are_reported_at_once_and_a_failed_start_leaves_no_folder() -> None:
    folder = make_pictures("data", 3)
    spoilt = sorted(folder.glob("*/[01].PNG"))
    for picture in spoilt:
        picture.write_bytes(picture.read_bytes()[:100])
    for flags in (), ("--out", "deep/er"):
        result = train("--data", folder, *SMALL, *flags)
        assert_refused(result, 1, "6 of 9 pictures cannot be read")
        assert re.findall(r"'(.*)': it is cut short", result.stderr) == list(map(str, spoilt))
        assert "saved" not in result.stderr and list(Path().iterdir()) == [folder]
