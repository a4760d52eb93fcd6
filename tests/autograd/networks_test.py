"""Runs the unet and mobilenet_v2 examples as a user would. They take the GPU if there is one.

Arguments: UNET MOBILENET_V2
"""

import re
import subprocess
from pathlib import Path

from harness import ARGUMENTS, takes_long
from programs import checkpoint_shapes

UNET, MOBILENET_V2 = (Path(argument).resolve() for argument in ARGUMENTS)


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_unet_learns_to_tell_discs_from_squares() -> None:
    takes_long()
    output = output_of(UNET)
    scores = [float(score) for score in re.findall(r"IoU of \w+: (\S+)", output)]
    # Finding every shape exactly, and guessing its kind, would give 0.33.
    assert len(scores) == 3 and min(scores) > 0.7, output


def test_mobilenet_v2_has_the_keys_of_torchvision_and_learns() -> None:
    output = output_of(MOBILENET_V2, "24")
    assert "3,504,872 trainable and 0 frozen" in output, output
    saved = {f"{key} {shape}" for key, shape in checkpoint_shapes("mobilenet_v2.safetensors").items()}
    assert saved == set((Path(__file__).parent / "pytorch/mobilenet_v2.txt").read_text().splitlines())
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    # Knowing only which two of the 1000 classes occur would give 0.69.
    assert losses[0] > 6 and min(losses[-3:]) < 0.3, output
