import torch
import torch.nn.functional as F
from recording import keep, write
from torch import nn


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


if __name__ == "__main__":
    write(__file__, record_training)
