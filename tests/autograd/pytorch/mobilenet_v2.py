"""Writes the keys and shapes of torchvision's MobileNetV2, one a line, in mobilenet_v2.txt."""

from pathlib import Path

from torchvision.models import mobilenet_v2

if __name__ == "__main__":
    lines = [f"{key} {list(tensor.shape)}\n" for key, tensor in mobilenet_v2().state_dict().items()]
    Path(__file__).with_suffix(".txt").write_text("".join(lines))
