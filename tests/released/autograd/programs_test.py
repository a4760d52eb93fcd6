"""Gives cudnnxx-train and cudnnxx-predict every flag that they had, and a run folder that the first one wrote.

run.tar.xz holds `data`, `pictures`, and `run`, which was stopped in its second epoch of three. Its `cnn` started from
weights that are zero but for four channels a layer, so that it packs small. expected.json has how the run ended.

Arguments: CUDNNXX_TRAIN CUDNNXX_PREDICT
"""

import csv
import json
import math
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ARGUMENTS

TRAIN, PREDICT = (Path(argument).resolve() for argument in ARGUMENTS)
HERE = Path(__file__).resolve().parent
EXPECTED = json.loads((HERE / "expected.json").read_text())


def output_of(program: Path, flags: str) -> str:
    result = subprocess.run([program, *flags.split()], capture_output=True, text=True, check=False)
    if "this build has no libpng" in result.stderr:
        pytest.skip("no libpng")
    assert result.returncode == 0, result.stderr
    return result.stdout


def check_prediction(weights: str, expected: list[dict]) -> None:
    output = output_of(PREDICT, f"--weights {weights} --device cpu --top 3 --json pictures/dark/0.PNG")
    for got, wanted in zip(json.loads(output)["top"], expected, strict=True):
        assert (got["class"], got["index"]) == (wanted["class"], wanted["index"]), output
        assert math.isclose(got["probability"], wanted["probability"], abs_tol=1e-3), output


def test_a_run_folder_predicts_and_resumes_to_the_recorded_values() -> None:
    shutil.unpack_archive(HERE / "run.tar.xz")
    output = output_of(TRAIN, "--resume --out run --data data --device cpu")
    assert output.splitlines()[-2:] == ["checkpoint: run/model.safetensors", EXPECTED["last_line"]], output
    rows = list(csv.DictReader(Path("run/metrics.csv").read_text().splitlines()))
    for row, wanted in zip(rows, EXPECTED["metrics"], strict=True):
        assert all(math.isclose(float(row[key]), value, abs_tol=1e-3) for key, value in wanted.items()), row
    check_prediction("run/model.safetensors", EXPECTED["at_the_end"])
    shutil.unpack_archive(HERE / "run.tar.xz")
    check_prediction("run/checkpoint.safetensors", EXPECTED["when_stopped"])


def test_the_programs_take_the_flags_that_they_had() -> None:
    shutil.unpack_archive(HERE / "run.tar.xz")
    Path("names").write_text("day\nnight\n")
    shutil.copy("run/checkpoint.safetensors", "start.safetensors")
    output = output_of(
        TRAIN,
        "--data pictures --model cnn --weights start.safetensors --classes names --epochs 2 --batch-size 4 --lr 0.01"
        " --image-size 8 --seed 1 --deterministic --device auto --workers 1 --out run --save-every 60 --overwrite",
    )
    assert output.splitlines()[-1].startswith("validation accuracy: "), output
    assert len(Path("run/metrics.csv").read_text().splitlines()) == 3 and Path("run/curves.svg").exists()

    Path("names").write_text("one\nother\n")
    flags = "--weights run --model cnn --classes names --image-size 8 --top 2 --device auto"
    file, *lines = output_of(PREDICT, f"{flags} pictures/dark/0.PNG").splitlines()
    assert file == "pictures/dark/0.PNG" and {line.split()[1] for line in lines} == {"one", "other"}, lines
    for program in (TRAIN, PREDICT):
        assert output_of(program, "--version").startswith(f"{program.name} ")
        assert subprocess.run([program, "--no-such-flag"], capture_output=True, check=False).returncode == 2
