"""Records PyTorch's results, so that the tests need no PyTorch.

Each other script here writes the safetensors file of its own name, and needs the packages torch and safetensors. Each
`case` has a twin of the same name in ../cases.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

RESULTS: dict[str, Tensor] = {}
Shape = tuple[int, ...]


def keep(name: str, tensor: Tensor) -> None:
    RESULTS[name] = tensor.detach().clone(memory_format=torch.contiguous_format)


def case(name: str, function: Callable[..., Tensor], *shapes: Shape) -> None:
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    output = function(*inputs)
    incoming = torch.randn(output.shape, dtype=torch.float64)
    output.backward(incoming)
    keep(f"{name}/y", output)
    keep(f"{name}/dy", incoming)
    for i, x in enumerate(inputs):
        assert x.grad is not None
        keep(f"{name}/x{i}", x)
        keep(f"{name}/dx{i}", x.grad)


def write(script: str, *recorders: Callable[[], None]) -> None:
    """Runs each recorder from the same seed, and stores what they kept beside `script`."""
    for record in recorders:
        torch.manual_seed(0)
        record()
    save_file(RESULTS, Path(script).with_suffix(".safetensors"), {"torch": str(torch.__version__)})
