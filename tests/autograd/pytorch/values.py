"""Results that are not differentiable cases: types, special values, whole numbers and orders."""

import itertools

import torch
import torch.nn.functional as F
from recording import keep, write

# In the order of autograd::DType.
TYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.float32, torch.float64]
INF, NAN = torch.inf, torch.nan


def record_promotion() -> None:
    operands = [torch.ones(shape, dtype=dtype) for shape in [(1,), ()] for dtype in TYPES]
    pairs = list(itertools.product(operands, [*operands, True, 2, 2.5]))
    keep("promotion/mul", torch.tensor([TYPES.index((a * b).dtype) for a, b in pairs], dtype=torch.uint8))
    keep("promotion/div", torch.tensor([TYPES.index((a / b).dtype) for a, b in pairs], dtype=torch.uint8))


def record_special_values() -> None:
    x = torch.tensor([-INF, -1e4, -90, -2.5, -1, -0.5, -1e-10, 0, 1e-10, 0.5, 1, 1.5, 25, 90, 1e4, INF, NAN])
    keep("special/x", x)
    names = "abs floor ceil round square reciprocal exp expm1 log log1p sqrt rsqrt sin cos tanh erf sigmoid relu"
    for name in names.split():
        keep(f"special/{name}", getattr(torch, name)(x))
    for name in ["isnan", "isinf", "isfinite"]:
        keep(f"special/{name}", getattr(torch, name)(x))
    for name in ["leaky_relu", "elu", "silu", "softplus", "logsigmoid"]:
        keep(f"special/{name}", getattr(F, name)(x))
    for name in ["pow", "remainder", "floor_divide", "maximum", "minimum"]:
        keep(f"special/{name}", getattr(torch, name)(x[:, None], torch.tensor([-INF, -2, -0.5, 0, 1, 3, INF, NAN])))


def record_whole_numbers() -> None:
    a, b = torch.arange(-7, 8)[:, None], torch.tensor([-3, -1, 1, 2, 5])
    keep("whole/floor_divide", a // b)
    keep("whole/remainder", a % b)


def record_orders() -> None:
    x = torch.randint(-4, 5, (3, 150)).float()
    x[0, 5], x[0, 99], x[1, 7], x[1, 140], x[2, 3] = NAN, NAN, INF, -INF, -0.0
    keep("orders/x", x)
    keep("orders/ascending", x.argsort(stable=True).to(torch.uint8))
    keep("orders/descending", x.argsort(descending=True, stable=True).to(torch.uint8))


if __name__ == "__main__":
    write(__file__, record_promotion, record_special_values, record_whole_numbers, record_orders)
