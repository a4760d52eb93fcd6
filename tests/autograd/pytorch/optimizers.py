import math
from functools import partial

import torch
from recording import keep, write
from torch import nn, optim
from torch.optim import lr_scheduler as lr
from torch.optim import swa_utils


class Lion(optim.Optimizer):
    """Algorithm 2 of "Symbolic Discovery of Optimization Algorithms"."""

    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.0):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for weight in (w for w in group["params"] if w.grad is not None):
                average = self.state[weight].get("average", 0)
                blend = beta1 * average + (1 - beta1) * weight.grad
                weight -= group["lr"] * (blend.sign() + group["weight_decay"] * weight)
                self.state[weight]["average"] = beta2 * average + (1 - beta2) * weight.grad


def first_weights(dtype=torch.float64):
    return [torch.tensor(values, dtype=dtype, requires_grad=True) for values in ([1.0, -2.0, 0.5], [0.3, 4.0])]


def loss_of(weights):
    return sum((w * w.sin()).sum() for w in weights)


def record_optimizer(name, make, before_step=lambda weights: None, schedule=None):
    """Twenty steps. The second weight has a gradient only in every other one."""
    weights = first_weights()
    optimizer = make(weights)
    scheduler = schedule and schedule(optimizer)
    for step in range(20):
        optimizer.zero_grad()
        loss_of(weights[: 1 + step % 2]).backward()
        before_step(weights)
        optimizer.step()
        if scheduler:
            scheduler.step()
    keep(f"optimizer/{name}", torch.cat(weights))


def two_groups(weights):
    second = {"params": weights[1:], "lr": 0.02, "betas": (0.5, 0.9), "weight_decay": 0}
    return optim.AdamW([{"params": weights[:1], "lr": 0.1, "weight_decay": 0.2}, second])


def record_optimizers():
    adam = {"lr": 0.1, "betas": (0.8, 0.7), "eps": 1e-3, "weight_decay": 0.1}
    for name, make in {
        "SGD": optim.SGD,
        "SGD dampened": partial(optim.SGD, lr=0.05, momentum=0.8, dampening=0.3, weight_decay=0.1),
        "SGD nesterov": partial(optim.SGD, lr=0.05, momentum=0.9, nesterov=True, maximize=True),
        "Adam": optim.Adam,
        "Adam amsgrad": partial(optim.Adam, **adam, amsgrad=True),
        "AdamW": optim.AdamW,
        "AdamW maximize": partial(optim.AdamW, **adam, maximize=True),
        "AdamW groups": two_groups,
        "RMSprop": optim.RMSprop,
        "RMSprop centered": partial(optim.RMSprop, alpha=0.9, eps=1e-3, weight_decay=0.1, momentum=0.5, centered=True),
        "Adagrad": optim.Adagrad,
        "Adagrad decayed": partial(optim.Adagrad, lr=0.2, lr_decay=0.1, weight_decay=0.1, initial_accumulator_value=2),
        "Lion": Lion,
        "Lion decayed": partial(Lion, lr=0.1, betas=(0.8, 0.6), weight_decay=0.3),
    }.items():
        record_optimizer(name, make)
    record_optimizer("one cycle", two_groups, schedule=lambda o: lr.OneCycleLR(o, [0.1, 0.3], total_steps=20))

    sgd = partial(optim.SGD, lr=0.05, momentum=0.5)
    for order in (2, 1, 3, math.inf):
        record_optimizer(f"norm {order}", sgd, partial(nn.utils.clip_grad_norm_, max_norm=1.5, norm_type=order))
    record_optimizer("value", sgd, partial(nn.utils.clip_grad_value_, clip_value=0.7))


def record_schedules():
    for name, make in {
        "step": lambda o: lr.StepLR(o, 6),
        "multi-step": lambda o: lr.MultiStepLR(o, [9, 3, 9], gamma=0.5),
        "exponential": lambda o: lr.ExponentialLR(o, 0.9),
        "constant": lr.ConstantLR,
        "linear": lr.LinearLR,
        "linear to zero": lambda o: lr.LinearLR(o, 1, 0, 15),
        "cosine": lambda o: lr.CosineAnnealingLR(o, 6, eta_min=0.01),
        "lambda": lambda o: lr.LambdaLR(o, lambda step: 1 / math.sqrt(step + 2)),
        "one cycle": lambda o: lr.OneCycleLR(o, 0.2, total_steps=20),
        "three phases": lambda o: lr.OneCycleLR(
            o, [0.2, 0.5], total_steps=20, pct_start=0.25, anneal_strategy="linear", div_factor=10, three_phase=True
        ),
        "sequential": lambda o: lr.SequentialLR(
            o, [lr.LinearLR(o, 0.1, 1, 4), lr.CosineAnnealingLR(o, 10), lr.ConstantLR(o, 0.5, 3)], [4, 14]
        ),
        "chained": lambda o: lr.ChainedScheduler([lr.LinearLR(o, 0.1, 1, 4), lr.CosineAnnealingLR(o, 20, 0.001)]),
    }.items():
        optimizer = two_groups(first_weights())
        schedule = make(optimizer)
        rates = []
        for _ in range(20):
            rates += schedule.get_last_lr()
            optimizer.step()
            schedule.step()
        keep(f"schedule/{name}", torch.tensor(rates, dtype=torch.float64))


def record_average():
    model = nn.ParameterList(first_weights())
    average = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.8))
    optimizer = optim.SGD(model.parameters(), 0.1)
    for _ in range(20):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
        average.update_parameters(model)
    keep("optimizer/average", torch.cat(list(average.module)))


def record_scaler():
    """Steps 0, 7 and 8 overflow."""
    weights = first_weights(torch.float32)
    optimizer = optim.Adam(weights, 0.1, eps=0.1)
    scaler = torch.amp.GradScaler("cpu", growth_interval=4)
    scales = []
    for step in range(20):
        optimizer.zero_grad()
        scaler.scale(loss_of(weights) * {0: math.inf, 7: math.nan, 8: -math.inf}.get(step, 1)).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(weights, 1.5)
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    keep("scaler/weights", torch.cat(weights))
    keep("scaler/scales", torch.tensor(scales))


if __name__ == "__main__":
    write(__file__, record_optimizers, record_schedules, record_average, record_scaler)
