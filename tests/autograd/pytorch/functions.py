import torch
import torch.nn.functional as F
from recording import case, write

GRID = torch.tensor([[2, 0, 2, 1], [1, 1, 0, 2]])


def fill_rows(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    rows = torch.zeros_like(a)
    for i in range(3):
        rows[i].copy_((b if i == 0 else rows[i - 1].clone()) * a[i])
    return rows


def change_through_views(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    base = a * 1
    earlier = base.t()[1::2]
    base[1:3].mul_(b)
    base[:, 3].index_add_(0, GRID[0], b)
    return base + earlier.square().sum()


def record_elementwise() -> None:
    case("rounding", lambda a: a * (a.floor() + 2 * a.ceil() + 3 * (a * 4).round()), (8,))
    case("reciprocals", lambda a: (a.square() + 1).reciprocal() + (a.square() + 0.5).rsqrt(), (6,))
    case("expm1 log1p erf", lambda a: a.expm1() + a.abs().log1p() + 2 * a.erf(), (6,))
    case("cube", lambda a: a.pow(3) + (a.abs() + 1).pow(-0.5), (6,))
    case("remainder", lambda a, b: torch.remainder(a * 4, b * 2), (3, 4), (4,))
    case("floor_divide", lambda a: a * torch.floor_divide(a.detach(), -0.75), (8,))
    case("lerp", lambda a, b, c: torch.lerp(a, b, c) + a.lerp(b, 0.25), (3, 4), (4,), (3, 1))
    case("masked_fill", lambda a, b: a.masked_fill(a[0] > 0, 2) + a.masked_fill(a < 0, b), (3, 4), ())
    case(
        "more in place",
        lambda a, b: (a * 1).lerp_(b, 0.25).relu_().clone().pow_(2).masked_fill_(b > 0, 3),
        (3, 4),
        (4,),
    )
    case("rows written in turn", fill_rows, (3, 2), (2,))
    case("changes through views", change_through_views, (3, 4), (4,))
    case("clamp_", lambda a: (a * 2).clamp_(-1, 1), (8,))


def record_activations() -> None:
    case("leaky_relu", lambda a: F.leaky_relu(a) + F.leaky_relu(a, -0.5), (8,))
    case("elu", lambda a: F.elu(a, 1.5), (8,))
    case("gelu", lambda a: F.gelu(a * 2), (8,))
    case("gelu by tanh", lambda a: F.gelu(a * 2, approximate="tanh"), (8,))
    case("silu", lambda a: F.silu(a * 2), (8,))
    case("softplus", lambda a: F.softplus(a) + F.softplus(a, 2, 1), (8,))
    case("logsigmoid", lambda a: F.logsigmoid(a * 4), (8,))
    case("relu6 hardtanh", lambda a: F.relu6(a * 6) + F.hardtanh(a, -0.25, 0.5), (16,))
    # The gradient of F.hardsigmoid has its 1/6 in float32, even for float64.
    case("hardsigmoid hardswish", lambda a: F.relu6(a * 4 + 3) / 6 + F.hardswish(a * 4), (16,))
    case("mish", lambda a: F.mish(a * 2), (8,))


def record_reductions() -> None:
    case("var", lambda a: a.var((0, 2)) + a.var(correction=0), (2, 3, 4))
    case("std", lambda a: a.std(1, keepdim=True), (3, 5))
    case("norm", lambda a: a.norm() + a.norm(1, 0) + a.norm(3, 1, True), (3, 4))
    case("largest norm", lambda a: a.norm(torch.inf, -1), (3, 4))
    case("logsumexp", lambda a: a.logsumexp((0, 2)) + a.logsumexp(1, keepdim=True).sum(), (2, 3, 4))
    case("max min", lambda a: a.max(1).values * a.min(-1, keepdim=True).values, (3, 4))
    case("cumsum", lambda a: a.cumsum(1) * a.cumsum(-1), (2, 3, 4))
    case("sort", lambda a: a.sort(stable=True).values + 2 * a.sort(dim=0, descending=True, stable=True).values, (3, 4))
    case("topk", lambda a: a.topk(2).values * a.topk(1, 0, False).values[:, :2], (3, 5))
    case("normalize", lambda a: F.normalize(a) + F.normalize(a, 1, 0, 2), (3, 4))
    case("cosine_similarity", lambda a, b: F.cosine_similarity(a, b, -1), (2, 3, 4), (3, 4))


def record_rearrangements() -> None:
    case("slice", lambda a: a[-2:9, 1::2], (3, 6))
    case("split sizes", lambda a: a.split([1, 2, 2], -1)[1] * a.chunk(3, 1)[2], (2, 5))
    case("unbind", lambda a: a.unbind(1)[2].exp(), (2, 3, 2))
    case("unflatten movedim", lambda a: a.unflatten(1, (-1, 2)).movedim(0, 2).squeeze(), (2, 6, 1))
    case("repeat", lambda a: a.repeat(2, 1, 3), (2, 2))
    case("repeat_interleave", lambda a: a.repeat_interleave(2, 1), (2, 3, 2))
    case("roll", lambda a: a.roll(1, 0).roll(-6, 1), (3, 4))
    case("triangles", lambda a: a.tril() + 2 * a.triu(1) + 4 * a.tril(-1), (2, 3, 4))
    case("pad constant", lambda a: F.pad(a, (1, 2, -1, 1), value=0.5), (2, 3, 2))
    case("pad reflect", lambda a: F.pad(a, (2, 3, 1, -1), "reflect"), (1, 3, 4))
    case("pad replicate", lambda a: F.pad(a, (4, 1, 0, 2), "replicate"), (1, 2, 3))
    case("pad circular", lambda a: F.pad(a, (3, 1, 1, 0), "circular"), (1, 2, 3))


def record_indexing() -> None:
    case("gather", lambda a: a.gather(1, GRID).square(), (2, 3))
    case("gather from a part", lambda a: a.gather(0, GRID), (3, 5))
    case("scatter_add", lambda a, b: a.scatter_add(1, GRID, b).square(), (2, 3), (2, 4))
    case("scatter_add to a part", lambda a, b: a.scatter_add(0, GRID, b), (3, 5), (2, 4))
    case("scatter", lambda a, b: a.scatter(0, GRID, b) * a.scatter(1, GRID, 2), (3, 4), (2, 4))
    case("index_add", lambda a, b: a.index_add(1, GRID[0], b), (2, 3, 2), (2, 4, 2))
    case("index_copy_", lambda a, b: (a * 2).index_copy_(0, GRID[:, 0], b), (3, 2), (2, 2))


if __name__ == "__main__":
    write(__file__, record_elementwise, record_activations, record_reductions, record_rearrangements, record_indexing)
