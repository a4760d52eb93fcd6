"""Runs the lora example on language/llama, against what PEFT gave for it.

Arguments: LORA
"""

import array
import json
import math
import os
import re
import subprocess
from pathlib import Path

from harness import ARGUMENTS

EXAMPLE = Path(ARGUMENTS[0]).resolve()
FOLDERS = Path(__file__).resolve().parent / "language"
PEFT = json.loads((FOLDERS / "lora.json").read_text())
TEXT = "\n".join(PEFT["lines"]).encode()
Result = subprocess.CompletedProcess[str]


def run(text: bytes, steps: object, output: str = "out", model: str = "llama", on_cpu: bool = True) -> Result:
    Path("text").write_bytes(text)
    variables = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {})
    command = [str(EXAMPLE), str(FOLDERS / model), "text", output, str(steps)]
    return subprocess.run(command, capture_output=True, text=True, env=variables, check=False)


def losses(result: Result) -> list[float]:
    assert result.returncode == 0, result.stderr
    return [float(loss) for loss in re.findall(r"loss (\S+)", result.stdout)]


def train_as_peft(on_cpu: bool, loss_tolerance: float, norm_tolerance: float) -> None:
    ours = losses(run(TEXT, len(PEFT["losses"]), on_cpu=on_cpu))
    assert max(abs(a - b) for a, b in zip(ours, PEFT["losses"], strict=True)) < loss_tolerance, ours
    contents = Path("out/adapter_model.safetensors").read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8:start])
    assert header.keys() - {"__metadata__"} == PEFT["adapters"].keys()
    for key, (shape, norm) in PEFT["adapters"].items():
        values = array.array("f", contents[start:][slice(*header[key]["data_offsets"])])
        assert header[key]["shape"] == shape and math.isclose(math.hypot(*values), norm, rel_tol=norm_tolerance), key


def test_it_follows_the_losses_of_peft_and_saves_its_adapters() -> None:
    train_as_peft(True, 1e-4, 1e-3)
    config = json.loads(Path("out/adapter_config.json").read_text())
    assert (config["peft_type"], config["r"], config["lora_alpha"]) == ("LORA", 8, 16)
    assert set(config["target_modules"]) == {key.split(".")[-3] for key in PEFT["adapters"]}


def test_it_does_so_on_the_default_device_which_may_use_bfloat16() -> None:
    train_as_peft(False, 0.05, 0.1)


def test_a_byte_order_mark_line_ends_and_blank_lines_change_nothing() -> None:
    clean = losses(run(TEXT, 2))
    for name, end in {"windows": b"\r\n \r\n", "mac": b"\r"}.items():
        assert losses(run(b"\xef\xbb\xbf" + TEXT.replace(b"\n", end) + end, 2, name)) == clean


def test_a_long_line_makes_several_examples() -> None:
    assert "2x512 tokens" in run(b"x7" * 300, 1).stdout


def test_it_refuses_what_it_cannot_use_and_keeps_earlier_adapters() -> None:
    assert len(losses(run(TEXT, 1, "earlier"))) == 1
    for result, reason in [
        (run(b" \n", 1), "text is not a readable file with some text"),
        (run(b"fine\ncaf\xe9", 1), "text, line 2"),
        (run(TEXT.decode().encode("utf-16"), 1), "UTF-8"),
        (run(TEXT, "-1"), "usage"),
        (run(TEXT, 1, model="gpt2"), "is not of Llama's family"),
        (run(TEXT, 1, "earlier"), "earlier already has adapters"),
    ]:
        assert result.returncode == 1 and reason in result.stderr, result.stderr
