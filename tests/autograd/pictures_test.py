"""Trains on folders of pictures, fine-tunes and predicts, as a user would.

Arguments: CUDNNXX_TRAIN CUDNNXX_PREDICT
"""

import json
import re
from pathlib import Path

from programs import (
    COLOURS,
    SMALL,
    accuracy,
    assert_refused,
    card_of,
    make_pictures,
    predict,
    read_safetensors,
    train,
    with_metadata,
    write_png,
)

WEIGHTS = "out/model.safetensors"


def best_classes(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line)["top"][0]["class"] for line in result.stdout.splitlines()]


def probabilities(result):
    assert result.returncode == 0, result.stderr
    answers = map(json.loads, result.stdout.splitlines())
    return {(answer["file"], entry["class"]): entry["probability"] for answer in answers for entry in answer["top"]}


def test_it_learns_a_folder_and_predicts_with_no_other_flag():
    folder = make_pictures("data", 12)
    for stray in (".DS_Store", "red/notes.txt", "red/new.webp"):
        (folder / stray).write_text("stray")
    result = train("--data", folder, *SMALL)
    assert accuracy(result, "validation") == 100
    assert "data: 30 training and 6 validation images in 3 classes" in result.stdout
    assert re.search(r"^notice: 2 left out, .*red/new.webp' and others$", result.stdout, re.M), result.stdout

    # More than one batch.
    pictures = [write_png(Path(f'new/"{i}" {name}.png'), COLOURS[name]) for i in range(11) for name in COLOURS]
    for weights in (WEIGHTS, "out/checkpoint.safetensors", "out"):
        assert best_classes(predict("--weights", weights, "--json", *pictures)) == list(COLOURS) * 11
    answer = json.loads(predict("--weights", WEIGHTS, "--json", pictures[2]).stdout)
    assert answer["file"] == str(pictures[2]) and answer["top"][0]["index"] == 2
    assert abs(sum(entry["probability"] for entry in answer["top"]) - 1) < 1e-5

    result = predict("--weights", WEIGHTS, "--top", "2", "data/red/notes.txt", pictures[1])
    assert result.returncode == 1 and "'data/red/notes.txt': it is not a JPEG or PNG file" in result.stderr
    assert re.fullmatch(r'new/"0" café au lait.png\n +\d\d\.\d\d%  café au lait\n +\d+\.\d\d%  \w+\n', result.stdout)


def test_a_folder_that_cannot_be_learnt_is_refused():
    assert_refused(train("--data", make_pictures("one", 3, {"red": COLOURS["red"]})), 1, "has only the class 'red'")
    assert_refused(train("--data", make_pictures("few", 1)), 1, "one picture in each class")
    assert_refused(train("--data", "few/red/0.PNG"), 1, "is not a folder; if it is an archive, unpack it")


def test_an_unreadable_picture_is_named_and_loses_no_work():
    flags = ("--data", "data", *SMALL, "--epochs", "2")
    make_pictures("data/train", 8)
    picture = make_pictures("data/val", 2) / "red/1.PNG"
    accuracy(train(*flags, "--out", "whole"), "validation")
    good = picture.read_bytes()
    picture.write_bytes(good[:100])
    result = train(*flags)
    assert result.returncode == 1 and "'data/val/red/1.PNG': it is cut short\nThe run is saved" in result.stderr
    assert result.stderr.endswith(
        "give --resume --out out, or remove them and start again with --overwrite --out out\n"
    )
    picture.write_bytes(good)
    assert "after 0 epochs and 24 images" in train(*flags, "--resume").stdout
    assert Path(WEIGHTS).read_bytes() == Path("whole/model.safetensors").read_bytes()


def test_fine_tuning_keeps_the_body_and_replaces_the_head():
    quick = ("--device", "cpu", "--epochs", "1", "--image-size", "32")
    accuracy(train("--data", make_pictures("data", 3), *quick, "--seed", "1"), "validation")
    foreign = with_metadata(WEIGHTS, "foreign.safetensors", {})
    two = make_pictures("two", 3, {"black": (0, 0, 0), "white": (200, 200, 200)})

    def tensor(path, name):
        header, data = read_safetensors(path)
        return data[slice(*header[name]["data_offsets"])]

    # At this rate a step changes no bit.
    for data, weights, keeps_head in ((two, foreign, False), (two, WEIGHTS, False), ("data", WEIGHTS, True)):
        result = train("--data", data, "--weights", weights, *quick, "--lr", "1e-30", "--out", "new", "--overwrite")
        accuracy(result, "validation")
        assert "model: resnet18 on 32x32" in result.stdout and ("which are new" in result.stdout) != keeps_head
        assert tensor("new/model.safetensors", "layer4.1.conv2.weight") == tensor(WEIGHTS, "layer4.1.conv2.weight")
        assert (tensor("new/model.safetensors", "fc.weight") == tensor(WEIGHTS, "fc.weight")) == keeps_head

    assert_refused(train("--data", two, "--weights", foreign, "--model", "resnet34"), 1, "layer1.2.conv1.weight")
    assert best_classes(predict("--weights", foreign, "--json", "data/red/0.PNG"))[0] in ("0", "1", "2")


def test_on_a_gpu_a_resnet_learns_a_folder():
    flags = ("--device", "cuda", "--image-size", "64", "--lr", "0.01", "--epochs", "20")
    result = train("--data", make_pictures("data", 36), *flags)
    assert accuracy(result, "validation") == 100
    assert best_classes(predict("--weights", WEIGHTS, "--json", "data/red/0.PNG")) == ["red"]

    # More than one batch, of mixed colours too, of which the network is not sure.
    mixed = [write_png(Path(f"new/{i}.png"), (5 * i, 3 * min(i, 40 - i), 200 - 5 * i)) for i in range(35)]
    on_cpu, on_gpu = (
        probabilities(predict("--weights", WEIGHTS, "--json", *mixed, device=device)) for device in ("cpu", "cuda")
    )
    assert len(on_cpu) == 35 * 3 and on_gpu.keys() == on_cpu.keys()
    assert all(abs(on_gpu[key] - on_cpu[key]) < 1e-3 for key in on_cpu), (on_cpu, on_gpu)


def test_class_names_and_weights_come_as_people_have_them():
    accuracy(train("--data", make_pictures("data", 8), *SMALL), "validation")

    def named(contents):
        Path("names.txt").write_bytes(contents)
        return predict("--weights", WEIGHTS, "--classes", "names.txt", "--json", "data/blue/0.PNG", "data/red/0.PNG")

    for text in ("bleu, pâle\nbrun\nrouge", "\r\nbleu, pâle \r\n\r\nbrun\r\n\trouge\r\n", "bleu, pâle\rbrun\rrouge\r"):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            assert best_classes(named(text.encode(encoding))) == ["bleu, pâle", "rouge"]
    assert best_classes(named(b'"pale, blue"\nbrown\n"7"" red"\n')) == ["pale, blue", '7" red']
    assert best_classes(named(b'"a" or "b"\nb\n""')) == ['"a" or "b"', '""']
    assert best_classes(named(b"[UNK]\na, b\n[PAD]")) == ["[UNK]", "[PAD]"]
    for listed in (b'["a",\n"b",\n"c"]', b"{0: 'a',\n 1: 'b',\n 2: 'c'}\n", b'["a", "b", "c"]'):
        assert_refused(named(listed), 1, "it is a list in JSON or Python")
    assert_refused(named("a\npâle\nb".encode("cp1252")), 1, "line 2 is not UTF-8")
    assert_refused(named(b"name\na\nb\nc"), 1, "expected 3 lines with one name each and no heading, got 4")

    later = json.dumps(card_of(WEIGHTS) | {"version": 2})
    Path("pickle.pth").write_bytes(b"PK\3\4....archive/data.pkl")
    for weights, reason in (
        (with_metadata(WEIGHTS, "later", {"cudnnxx.classifier": later}), "from a later version"),
        (with_metadata(WEIGHTS, "deep", {"cudnnxx.classifier": "[" * 100_000}), "nested more than 8 deep"),
        (with_metadata(WEIGHTS, "bare", {}), "does not name its model"),
        ("pickle.pth", "it is a PyTorch pickle"),
        ("data", "'data/model.safetensors': No such file"),
    ):
        assert_refused(predict("--weights", weights, "data/red/0.PNG"), 1, reason)
    assert_refused(predict("data/red/0.PNG"), 2, "--weights is required")
