import torch
import torch.nn.functional as F
from recording import case, write


def record_losses() -> None:
    labels = torch.tensor([2, 0, 1, 4])
    case("cross_entropy", lambda x: F.cross_entropy(x, labels), (4, 5))
    case("cross_entropy smooth", lambda x: F.cross_entropy(x, labels, ignore_index=1, label_smoothing=0.2), (4, 5))
    case("cross_entropy sum", lambda x: F.cross_entropy(x, labels[0], reduction="sum"), (5,))
    case("cross_entropy pixels", lambda x: F.cross_entropy(x, labels.view(2, 2), reduction="none"), (2, 5, 2))


if __name__ == "__main__":
    write(__file__, record_losses)
