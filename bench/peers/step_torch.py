"""PyTorch on the workloads of `cudnnxx-bench step`. It prints one JSON object.

step_torch.py WORKLOAD DTYPE time STEPS   torch.compile, a fused optimizer and the whole step in one CUDA graph
step_torch.py WORKLOAD DTYPE curve FILE   stores the weights and the batch in FILE, and trains eagerly for 50 steps
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch._inductor.config
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, CONTEXT = 768, 12, 1024


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.proj = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.ln1(x)).split(WIDTH, 2)
        query, key, value = (part.view(*x.shape[:2], HEADS, -1).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.proj(attended.transpose(1, 2).reshape(x.shape))
        return x + self.down(functional.gelu(self.up(self.ln2(x)), approximate="tanh"))


class Gpt2(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tok, self.pos = nn.Embedding(50304, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(12)))
        self.ln = nn.LayerNorm(WIDTH)
        nn.init.normal_(self.tok.weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.blocks(self.tok(ids) + self.pos.weight[: ids.shape[1]])
        return functional.linear(self.ln(x), self.tok.weight).flatten(0, 1)


def small_cnn() -> nn.Module:
    def unit(before: int, after: int) -> nn.Module:
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))

    body = unit(1, 32), unit(32, 32), nn.MaxPool2d(2), unit(32, 64), unit(64, 64), nn.MaxPool2d(2), unit(64, 128)
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))


def resnet50() -> nn.Module:
    import torchvision

    return torchvision.models.resnet50()


def images(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda").contiguous(memory_format=torch.channels_last)


class Training:
    def __init__(self, workload: str, dtype: torch.dtype) -> None:
        self.dtype = dtype
        if workload == "gpt2":
            self.model = Gpt2().cuda()
            self.inputs = torch.randint(50257, (16, CONTEXT), device="cuda")
            self.labels = self.inputs.roll(1, 1).flatten()
            self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True, capturable=True)
            return
        small = workload == "small"
        self.model = (small_cnn() if small else resnet50()).to("cuda", memory_format=torch.channels_last)
        self.inputs = images(128, 1, 28, 28) if small else images(256 if workload == "resnet50" else 32, 3, 224, 224)
        self.labels = torch.randint(10 if small else 1000, self.inputs.shape[:1], device="cuda")
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.01, momentum=0.9, fused=True)

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast("cuda", self.dtype, cache_enabled=False):
            return functional.cross_entropy(self.model(inputs), labels)

    def step(self, loss_of: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        self.optimizer.zero_grad()
        loss = loss_of(self.inputs, self.labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def compiled_step(workload: str, dtype: torch.dtype) -> Callable[[], Tensor]:
    if workload != "infer":
        training = Training(workload, dtype)
        loss_of = torch.compile(training.loss)
        return lambda: training.step(loss_of)
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model = torch.compile(resnet50().to("cuda", dtype, memory_format=torch.channels_last).eval())
    image = images(1, 3, 224, 224).to(dtype)
    return lambda: model(image)


def seconds_of(call: Callable[[], object], count: int = 1) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def time_steps(workload: str, dtype: torch.dtype, steps: int) -> dict[str, object]:
    step = compiled_step(workload, dtype)
    with torch.cuda.stream(torch.cuda.Stream()):
        first = seconds_of(step)
        torch.cuda.reset_peak_memory_stats()
        seconds_of(step, 2)
    peak = torch.cuda.max_memory_allocated()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    samples = [seconds_of(graph.replay, steps) for _ in range(9)]
    return {
        "ms": statistics.median(samples[2:]) * 1e3,
        "first_step_s": first,
        "peak_gib": peak / 2**30,
        "version": f"{torch.__version__} with cuDNN {torch.backends.cudnn.version()}",
    }


def record_curve(workload: str, dtype: torch.dtype, file: str) -> dict[str, object]:
    from safetensors.torch import save_file

    training = Training(workload, dtype)
    start = training.model.state_dict() | {"inputs": training.inputs, "labels": training.labels}
    save_file({name: tensor.contiguous() for name, tensor in start.items()}, file)
    return {"losses": [training.step(training.loss).item() for _ in range(50)]}


def main() -> None:
    workload, dtype, mode, detail = sys.argv[1:]
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    half = getattr(torch, dtype)
    figures = time_steps(workload, half, int(detail)) if mode == "time" else record_curve(workload, half, detail)
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
