import torch
import torch.nn.functional as F
from recording import case, write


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


if __name__ == "__main__":
    write(__file__, record_elementwise, record_shapes)
