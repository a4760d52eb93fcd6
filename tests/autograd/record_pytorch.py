"""Records PyTorch's results in pytorch_results.safetensors, so that the tests need no PyTorch.

Usage: record_pytorch.py   It needs the packages torch and safetensors. Each case has a twin in cases.cpp.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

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


def record_elementwise() -> None:
    case("arithmetic", lambda a, b, c: (a + b) * c - a / (b * b + 1), (2, 1, 4), (3, 1), ())
    case("numbers", lambda a: (2 - a) * 3 + 1 / (a * a + 2) - (-a) / 4, (5,))
    case("exp log sqrt", lambda a: a.exp() + (a.abs() + 1).log() * (a * a + 1).sqrt(), (6,))
    case("waves", lambda a: a.sin() + 2 * a.cos() + 3 * a.tanh() + 4 * a.sigmoid() + a.sign(), (6,))
    case("pow", lambda a, b: (a.abs() + 1).pow(b) + a.pow(2) + a.pow(0) + torch.pow(2, b), (2, 3), (3,))
    case("relu", lambda a: a.relu(), (3, 4))
    case("extremes", lambda a, b: torch.maximum(a, b) + 2 * torch.minimum(a, b), (3, 4), (4,))
    case("clamp", lambda a: a.clamp(-0.5, 0.7) + a.clamp(min=0.1) + a.clamp(max=-0.2), (12,))
    case("where", lambda a, b: torch.where(a > 0, a, b) + torch.where(b <= 0, 2, a), (3, 4), (4,))
    case("in place", lambda a, b: (a * 1).mul_(b).add_(a).div_(b * b + 1).sub_(2), (3, 4), (4,))
    case("copy_", lambda a, b: (a * 1).copy_(b) + (a * 1).fill_(3) + a, (3, 4), (4,))


def record_shapes() -> None:
    case("reshape", lambda a: a.permute(2, 0, 1).reshape(4, -1).unsqueeze(1), (2, 3, 4))
    case("expand", lambda a: a.expand(2, 3, -1) * 1, (1, 4))
    case("narrow", lambda a: a.narrow(1, 1, 2).select(2, -1).t(), (2, 4, 3))
    case("cat", lambda a, b: torch.cat([a, b, a], -2), (2, 1, 3), (2, 2, 3))
    case("stack split", lambda a: torch.stack(a.split(2, 1), 1), (3, 4))
    case("flip", lambda a: a.flip(0, 2), (2, 3, 4))
    case("index_select", lambda a: a.index_select(1, torch.tensor([2, 0, 2, 1, 2])), (2, 4, 3))
    case("sum", lambda a: a.sum((0, 2)) + a.sum(), (2, 3, 4))
    case("mean", lambda a: a.mean(-2, keepdim=True) + a.mean(), (2, 3, 4))
    case("amax amin", lambda a: a.amax((1, 2)) + 2 * a.amin(2).sum(1) + a.max(), (2, 3, 4))
    case("matmul", torch.matmul, (3, 4), (4, 5))
    case("matmul batched", torch.matmul, (2, 1, 3, 4), (3, 4, 2))
    case("matmul vectors", lambda a, b, c: (a @ b) @ c + c @ c, (3,), (2, 3, 4), (4,))
    case("linear", F.linear, (2, 3, 4), (5, 4), (5,))


def record_layers() -> None:
    mean, variance = torch.tensor([0.5, -1, 0]).double(), torch.tensor([0.25, 2, 1]).double()
    labels = torch.tensor([2, 0, 1, 4])
    case("conv2d", lambda x, w, b: F.conv2d(x, w, b, padding=1), (2, 2, 4, 5), (3, 2, 3, 3), (3,))
    case("conv2d strided", lambda x, w: F.conv2d(x, w, None, (2, 1), (0, 2), (1, 2), 2), (2, 4, 6, 4), (4, 2, 3, 2))
    case("conv2d unbatched", F.conv2d, (1, 3, 3), (2, 1, 1, 1))
    case("batch_norm", lambda x, w, b: F.batch_norm(x, None, None, w, b, True), (3, 2, 2, 3), (2,), (2,))
    case("batch_norm rows", lambda x: F.batch_norm(x, None, None, training=True, eps=0.1), (5, 3))
    case("batch_norm eval", lambda x, w, b: F.batch_norm(x, mean, variance, w, b), (2, 3, 4), (3,), (3,))
    case("max_pool2d", lambda x: F.max_pool2d(x, 2), (2, 2, 5, 4))
    case("max_pool2d overlapping", lambda x: F.max_pool2d(x, (3, 2), 2, 1, (1, 2), ceil_mode=True), (1, 2, 6, 6))
    case("global pool", lambda x: F.adaptive_avg_pool2d(x, 1), (2, 3, 2, 3))
    case("adaptive pool", lambda x: F.adaptive_avg_pool2d(x, (3, 2)), (1, 2, 5, 4))
    case("cross_entropy", lambda x: F.cross_entropy(x, labels), (4, 5))
    case("cross_entropy smooth", lambda x: F.cross_entropy(x, labels, ignore_index=1, label_smoothing=0.2), (4, 5))
    case("cross_entropy sum", lambda x: F.cross_entropy(x, labels[0], reduction="sum"), (5,))
    case("cross_entropy pixels", lambda x: F.cross_entropy(x, labels.view(2, 2), reduction="none"), (2, 5, 2))


def record_sgd(name: str, **options: Any) -> None:
    weight = torch.tensor([1.0, -2.0, 0.5], dtype=torch.float64, requires_grad=True)
    sgd = torch.optim.SGD([weight], lr=0.05, **options)
    for _ in range(20):
        sgd.zero_grad()
        (weight * weight.sin()).sum().backward()
        sgd.step()
    keep(f"sgd/{name}", weight)


def record_schedule(name: str, **options: Any) -> None:
    sgd = torch.optim.SGD([torch.zeros(1, requires_grad=True)])
    schedule = torch.optim.lr_scheduler.OneCycleLR(sgd, 0.2, total_steps=20, **options)
    rates = []
    for _ in range(20):
        rates.append(sgd.param_groups[0]["lr"])
        sgd.step()
        schedule.step()
    keep(f"schedule/{name}", torch.tensor(rates, dtype=torch.float64))


def record_training() -> None:
    """Ten steps of a network with every layer, from stored weights to stored weights."""
    layers = [nn.Conv2d(1, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    model = nn.Sequential(*layers, nn.Conv2d(4, 4, 1), head).double()
    images, labels = torch.randn(6, 1, 6, 6, dtype=torch.float64), torch.randint(3, (6,))
    keep("training/images", images)
    keep("training/labels", labels)
    for key, tensor in model.state_dict().items():
        keep(f"training/before/{key}", tensor)
    sgd = torch.optim.SGD(model.parameters(), 0.2, momentum=0.9, nesterov=True, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(sgd, 0.2, total_steps=10)
    for _ in range(10):
        sgd.zero_grad()
        F.cross_entropy(model(images), labels, label_smoothing=0.1).backward()
        sgd.step()
        schedule.step()
    for key, tensor in model.state_dict().items():
        keep(f"training/after/{key}", tensor)
    keep("training/logits", model.eval()(images))


def main() -> None:
    torch.manual_seed(0)
    record_elementwise()
    record_shapes()
    record_layers()
    record_sgd("plain")
    record_sgd("dampened", momentum=0.8, dampening=0.3, weight_decay=0.1)
    record_sgd("nesterov", momentum=0.9, nesterov=True)
    record_schedule("default")
    record_schedule("linear", pct_start=0.25, anneal_strategy="linear", div_factor=10, three_phase=True)
    record_training()
    for dtype in ("bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"):
        keep(f"types/{dtype}", torch.tensor([[0, 1.7], [100.3, 3]], dtype=torch.float64).to(getattr(torch, dtype)))
    save_file(RESULTS, Path(__file__).with_name("pytorch_results.safetensors"), {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
