import torch
import torch.nn.functional as F
from recording import case, write


def record_layers() -> None:
    mean, variance = torch.tensor([0.5, -1, 0]).double(), torch.tensor([0.25, 2, 1]).double()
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


if __name__ == "__main__":
    write(__file__, record_layers)
