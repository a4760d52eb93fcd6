"""torchvision's ResNets: their keys and shapes, and what shallow ones compute from weights that a formula gives."""

import torch
from recording import keep, write
from torchvision.models import resnet


def formula(shape, salt):
    """Scattered values in [-1, 1), as resnet_test.cpp makes them."""
    i = torch.arange(torch.Size(shape).numel()) + salt
    return (i * i % 10007 * i % 10007).double().view(shape) / 5003.5 - 1


def record_keys() -> None:
    for depth in (18, 34, 50):
        state = getattr(resnet, f"resnet{depth}")().state_dict()
        text = "\n".join(sorted(f"{key} {list(value.shape)}" for key, value in state.items()))
        keep(f"resnet/keys{depth}", torch.tensor(list(text.encode()), dtype=torch.uint8))


def record_results() -> None:
    for name, model in {
        "basic": resnet.ResNet(resnet.BasicBlock, [2, 1, 1, 1], num_classes=5),
        "bottleneck": resnet.ResNet(resnet.Bottleneck, [1, 2, 1, 1], num_classes=5, groups=2, width_per_group=4),
    }.items():
        model.double()
        for key, parameter in model.named_parameters():
            parameter.data = formula(parameter.shape, sum(key.encode()))
        images = formula((3, 3, 40, 33), 0)
        logits = model(images)
        logits.backward(formula(logits.shape, 100))
        keep(f"resnet/{name}/logits", logits)
        keep(f"resnet/{name}/first filter's gradient", model.conv1.weight.grad[0])
        keep(f"resnet/{name}/eval logits", model.eval()(images))


if __name__ == "__main__":
    write(__file__, record_keys, record_results)
