import torch
import torch.nn.functional as F
from recording import case, write

LABELS = torch.tensor([2, 0, 1, 4])
PIXELS = LABELS.view(2, 2)
WEIGHTS = torch.tensor([0.5, 2.0, 1.0, 0.25, 3.0], dtype=torch.float64)


def chances(x):
    return x * 0.125 + 0.5


def record_classes():
    loss = F.cross_entropy
    case("cross_entropy", lambda x: loss(x, LABELS), (4, 5))
    case("cross_entropy smooth", lambda x: loss(x, LABELS, ignore_index=1, label_smoothing=0.2), (4, 5))
    case("cross_entropy sum", lambda x: loss(x, LABELS[0], reduction="sum"), (5,))
    case("cross_entropy pixels", lambda x: loss(x, PIXELS, reduction="none"), (2, 5, 2))
    case("cross_entropy weighted", lambda x: loss(x, LABELS, WEIGHTS, ignore_index=0), (4, 5))
    case(
        "cross_entropy weighted smooth",
        lambda x: loss(x, PIXELS, WEIGHTS, ignore_index=1, label_smoothing=0.2),
        (2, 5, 2),
    )
    case("cross_entropy probabilities", lambda x, y: loss(x, chances(y)), (2, 5, 2), (2, 5, 2))
    case(
        "cross_entropy probabilities weighted",
        lambda x, y: loss(x, chances(y), WEIGHTS, reduction="none", label_smoothing=0.2),
        (3, 5),
        (3, 5),
    )
    case("nll_loss", lambda x: F.nll_loss(x, LABELS, WEIGHTS, ignore_index=1), (4, 5))
    case("nll_loss pixels", lambda x: F.nll_loss(x, PIXELS, reduction="none"), (2, 5, 2))


def record_elementwise():
    with_logits = F.binary_cross_entropy_with_logits
    for name, loss in {
        "mse_loss": F.mse_loss,
        "l1_loss": lambda x, y: F.l1_loss(x, y, reduction="sum"),
        "huber_loss": lambda x, y: F.huber_loss(x, y, reduction="none", delta=0.75),
        "smooth_l1_loss": lambda x, y: F.smooth_l1_loss(x, y, beta=1.5),
        "smooth_l1_loss sharp": lambda x, y: F.smooth_l1_loss(x, y, beta=0),
        "binary_cross_entropy": lambda x, y: F.binary_cross_entropy(chances(x), chances(y), WEIGHTS),
        "binary_cross_entropy_with_logits": lambda x, y: with_logits(x, chances(y)),
        "binary_cross_entropy_with_logits weighted": lambda x, y: with_logits(
            x, chances(y), WEIGHTS.flip(0), reduction="none", pos_weight=WEIGHTS
        ),
        "kl_div": lambda x, y: F.kl_div(x, chances(y), reduction="batchmean"),
        "kl_div log_target": lambda x, y: F.kl_div(x, y, log_target=True),
    }.items():
        case(name, loss, (3, 5), (3, 5))


def record_ctc():
    def ctc(targets, input_lengths, target_lengths, **options):
        integers = [torch.tensor(values) for values in (targets, input_lengths, target_lengths)]
        return lambda x: F.ctc_loss(x.log_softmax(-1), *integers, **options)

    case("ctc_loss", ctc([[1, 1, 3], [2, 3, 0], [0, 0, 0]], [6, 4, 3], [3, 2, 0]), (6, 3, 4))
    case(
        "ctc_loss end to end",
        ctc([0, 1, 0, 3, 3, 1], [5, 2, 6], [3, 2, 1], blank=2, reduction="none", zero_infinity=True),
        (6, 3, 4),
    )
    case("ctc_loss unbatched", ctc([2, 1], 4, 2, reduction="none"), (4, 3))


if __name__ == "__main__":
    write(__file__, record_classes, record_elementwise, record_ctc)
