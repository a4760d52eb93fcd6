"""What pooling_test.cpp and image_layers_test.cpp compare with. Their loops run in the same order as these."""

from functools import partial
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from recording import keep, write
from torch import nn


def sweep(name, calls) -> None:
    """Keeps, end to end, the value and the gradient of each (length, function) on a line of that length."""
    results = []
    for length, function in calls:
        x = (torch.arange(length).double() * 2.4).sin().view(1, 1, -1).requires_grad_()
        y = function(x)
        y.backward(torch.arange(y.numel()).double().cos().view_as(y))
        results += [y.flatten(), x.grad.flatten()]
    keep(f"sweep/{name}", torch.cat(results))


def as_picture(line: torch.Tensor, **options: Any) -> torch.Tensor:
    """Interpolates the square of all products of a line's values."""
    return F.interpolate(line.unsqueeze(-1) * line.unsqueeze(-2), **options)


def record_sweeps() -> None:
    windows = [
        (length, {"kernel_size": size, "stride": stride, "padding": padding, "ceil_mode": ceil_mode})
        for length, size, stride, padding, ceil_mode in product((5, 6), (2, 3), (1, 2, 4), (0, 1), (False, True))
    ]
    sweep("max", [(n, partial(F.max_pool1d, **w, dilation=d)) for n, w in windows for d in (1, 2)])
    sweep("avg", [(n, partial(F.avg_pool1d, **w, count_include_pad=c)) for n, w in windows for c in (False, True)])
    sizes = list(product((1, 2, 5, 7), (1, 3, 5, 11)))
    sweep("adaptive max", [(n, partial(F.adaptive_max_pool1d, output_size=m)) for n, m in sizes])
    sweep("adaptive avg", [(n, partial(F.adaptive_avg_pool1d, output_size=m)) for n, m in sizes])
    for name, mode, corners in [
        ("nearest", "nearest", None),
        ("nearest exact", "nearest-exact", None),
        ("linear", "linear", False),
        ("linear corners", "linear", True),
        ("bicubic", "bicubic", False),
        ("bicubic corners", "bicubic", True),
    ]:
        resize = partial(as_picture if mode == "bicubic" else F.interpolate, mode=mode, align_corners=corners)
        scaled = [(n, partial(resize, scale_factor=scale)) for n, scale in product((4, 7), (0.3, 0.75, 1.6, 3))]
        sweep(name, [(n, partial(resize, size=m)) for n, m in sizes] + scaled)


def record_cumulative_average() -> None:
    norm = nn.BatchNorm1d(3, momentum=None).double()
    batches = torch.randn(4, 5, 3).double() * 2 + 1
    for batch in batches:
        norm(batch)
    keep("cumulative/batches", batches)
    keep("cumulative/running_mean", norm.running_mean)
    keep("cumulative/running_var", norm.running_var)


def record_gradient_penalty() -> None:
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(4),
        nn.Tanh(),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 2, 2, stride=2),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.Conv2d(2, 2, 2, padding="same", padding_mode="circular"),
        nn.Tanh(),
        nn.AvgPool2d(2),
    ).double()
    for key, value in model.state_dict().items():
        keep(f"penalty/state/{key}", value)
    x = torch.randn(3, 2, 4, 5, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    slope.square().sum().backward()
    keep("penalty/x", x)
    keep("penalty/dx", x.grad)
    for key, parameter in model.named_parameters():
        keep(f"penalty/grad/{key}", parameter.grad)


if __name__ == "__main__":
    write(__file__, record_sweeps, record_cumulative_average, record_gradient_penalty)
