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


def record_other_ranks() -> None:
    case("conv1d same", lambda x, w, b: F.conv1d(x, w, b, padding="same", dilation=3), (2, 2, 6), (3, 2, 2), (3,))
    case(
        "conv3d",
        lambda x, w, b: F.conv3d(x, w, b, (2, 1, 1), (1, 0, 1), (1, 2, 1), 2),
        (2, 2, 3, 4, 2),
        (4, 1, 2, 2, 3),
        (4,),
    )
    case("conv_transpose1d", lambda x, w: F.conv_transpose1d(x, w, None, 2, 0, 2, 1, 3), (2, 4), (2, 3, 2))
    case(
        "conv_transpose2d",
        lambda x, w, b: F.conv_transpose2d(x, w, b, 2, (1, 0), (1, 0), 2),
        (2, 4, 2, 3),
        (4, 1, 3, 2),
        (2,),
    )
    case(
        "conv_transpose3d",
        lambda x, w: F.conv_transpose3d(x, w, None, (2, 1, 2), (0, 1, 0)),
        (1, 2, 2, 3, 2),
        (2, 2, 2, 2, 1),
    )
    case("batch_norm volumes", lambda x, w, b: F.batch_norm(x, None, None, w, b, True), (2, 2, 2, 1, 3), (2,), (2,))
    case("max_pool1d", lambda x: F.max_pool1d(x, 3, 1), (2, 6))
    case("max_pool3d", lambda x: F.max_pool3d(x, (2, 3, 2), (1, 2, 2), (0, 1, 1), (2, 1, 1)), (2, 1, 4, 3, 3))
    case("avg_pool1d", lambda x: F.avg_pool1d(x, 2), (5, 2, 5))
    case("avg_pool2d", lambda x: F.avg_pool2d(x, 3, (2, 1), 1, ceil_mode=True), (2, 2, 4, 3))
    case("avg_pool2d divisor", lambda x: F.avg_pool2d(x, (2, 3), divisor_override=5), (2, 4, 4))
    case("avg_pool3d", lambda x: F.avg_pool3d(x, (3, 2, 2), 2, 1, count_include_pad=False), (1, 2, 3, 2, 3))
    case("adaptive max_pool2d", lambda x: F.adaptive_max_pool2d(x, (3, 2)), (2, 2, 5, 4))
    case("adaptive max_pool3d", lambda x: F.adaptive_max_pool3d(x, (2, 1, 4)), (2, 3, 2, 3))
    case("adaptive avg_pool3d", lambda x: F.adaptive_avg_pool3d(x, (2, 3, 1)), (1, 2, 3, 2, 3))
    case("global pool channels-last", lambda x: F.adaptive_avg_pool2d(x, 1), (2, 8, 2, 2))


def record_interpolation() -> None:
    case("interpolate nearest", lambda x: F.interpolate(x, scale_factor=(2, 1.5)), (2, 2, 2, 3))
    case("interpolate bilinear", lambda x: F.interpolate(x, (5, 3), mode="bilinear"), (2, 2, 3, 4))
    case("interpolate bilinear corners", lambda x: F.interpolate(x, None, 2, "bilinear", True), (1, 2, 3, 2))
    case("interpolate trilinear", lambda x: F.interpolate(x, None, 1.7, "trilinear", False, True), (1, 1, 2, 3, 2))
    case("interpolate area", lambda x: F.interpolate(x, 2, mode="area"), (1, 2, 3, 5))
    case("interpolate bicubic", lambda x: F.interpolate(x, (7, 3), mode="bicubic"), (1, 2, 3, 5))
    case("interpolate bicubic corners", lambda x: F.interpolate(x, None, (1.1, 2), "bicubic", True), (2, 1, 2, 5))


if __name__ == "__main__":
    write(__file__, record_layers, record_other_ranks, record_interpolation)
