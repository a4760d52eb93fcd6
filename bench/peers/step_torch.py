"""PyTorch on the workloads of `cudnnxx-bench step`. It prints one JSON object.

step_torch.py WORKLOAD DTYPE time STEPS   torch.compile, a fused optimizer and the whole step in one CUDA graph
step_torch.py WORKLOAD DTYPE curve FILE   stores the weights and the batch in FILE, and trains eagerly for 50 steps
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch._inductor.config
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, CONTEXT = 768, 12, 1024
HEAD_SIZE, ROOM = 64, 512
DECODERS = {"decode": (49152, 576, 1536, 30, 3), "decode-1b": (128256, 2048, 8192, 16, 8)}
BATCHES = {"resnet50": 256, "resnet50-b32": 32, "mobilenet-v2": 128, "convnext-t": 64}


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
        return functional.linear(self.ln(x), self.tok.weight)


class LlamaBlock(nn.Module):
    def __init__(self, width: int, inner: int, key_width: int) -> None:
        super().__init__()
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        sizes = {"q": width, "k": key_width, "v": key_width, "o": width}
        self.self_attn = nn.ModuleDict({f"{key}_proj": nn.Linear(width, n, bias=False) for key, n in sizes.items()})
        shapes = {"gate": (width, inner), "up": (width, inner), "down": (inner, width)}
        self.mlp = nn.ModuleDict({f"{key}_proj": nn.Linear(*shape, bias=False) for key, shape in shapes.items()})

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        def rotated(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return heads * cos + torch.cat([-second, first], -1) * sin

        h = self.input_layernorm(x)
        q, k, v = (self.self_attn[f"{key}_proj"](h).unflatten(2, (-1, HEAD_SIZE)) for key in "qkv")
        attended = attend(*(heads.transpose(1, 2) for heads in (rotated(q), rotated(k), v)))
        x = x + self.self_attn["o_proj"](attended.transpose(1, 2).flatten(2))
        h = self.post_attention_layernorm(x)
        return x + self.mlp["down_proj"](functional.silu(self.mlp["gate_proj"](h)) * self.mlp["up_proj"](h))


def attend_to_cache(cache: tuple[Tensor, Tensor], positions: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    keys, values = cache[0].index_copy_(2, positions, k), cache[1].index_copy_(2, positions, v)
    visible = torch.arange(ROOM, device="cuda") <= positions[:, None]
    return functional.scaled_dot_product_attention(q, keys, values, attn_mask=visible, enable_gqa=True)


class Llama(nn.Module):
    def __init__(self, vocabulary: int, width: int, inner: int, depth: int, key_heads: int) -> None:
        super().__init__()
        self.model = nn.Module()
        self.model.embed_tokens, self.model.norm = nn.Embedding(vocabulary, width), nn.RMSNorm(width, 1e-6)
        self.model.layers = nn.ModuleList(LlamaBlock(width, inner, key_heads * HEAD_SIZE) for _ in range(depth))
        self.lm_head = nn.Linear(width, vocabulary, bias=False)
        self.register_buffer("frequencies", 10000 ** (-torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE), persistent=False)
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(
        self, ids: Tensor, positions: Tensor | None = None, caches: Sequence[tuple[Tensor, Tensor]] = ()
    ) -> Tensor:
        x = self.model.embed_tokens(ids)
        places = torch.arange(ids.shape[1], device="cuda") if positions is None else positions
        angles = (places.view(-1, 1, 1) * self.frequencies.float()).repeat(1, 1, 2)
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        causal = partial(functional.scaled_dot_product_attention, is_causal=True, enable_gqa=True)
        for i, layer in enumerate(self.model.layers):
            x = layer(x, cos, sin, partial(attend_to_cache, caches[i], places) if caches else causal)
        return self.lm_head(self.model.norm(x))


def small_cnn() -> nn.Module:
    def unit(before: int, after: int) -> nn.Module:
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))

    body = unit(1, 32), unit(32, 32), nn.MaxPool2d(2), unit(32, 64), unit(64, 64), nn.MaxPool2d(2), unit(64, 128)
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))


def classifier(workload: str, drops: bool = True) -> nn.Module:
    from torchvision import models

    if workload == "mobilenet-v2":
        return models.mobilenet_v2(dropout=0.2 * drops)
    if workload == "convnext-t":
        return models.convnext_tiny(stochastic_depth_prob=0.1 * drops)
    return small_cnn() if workload == "small" else models.resnet50()


def images(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda").contiguous(memory_format=torch.channels_last)


class Training:
    def __init__(self, workload: str, dtype: torch.dtype, drops: bool = True) -> None:
        self.dtype = dtype
        if workload in ("gpt2", "llama"):
            with torch.device("cuda"):
                self.model = Gpt2() if workload == "gpt2" else Llama(32000, 2048, 8192, 4, 8)
                self.inputs = torch.randint(*((50257, (16, CONTEXT)) if workload == "gpt2" else (32000, (4, 2048))))
            self.labels = self.inputs.roll(1, 1).flatten()
        else:
            small = workload == "small"
            self.model = classifier(workload, drops).to("cuda", memory_format=torch.channels_last)
            self.inputs = images(128, 1, 28, 28) if small else images(BATCHES[workload], 3, 224, 224)
            self.labels = torch.randint(10 if small else 1000, self.inputs.shape[:1], device="cuda")
        self.optimizer = (
            torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True, capturable=True)
            if workload in ("gpt2", "llama", "convnext-t")
            else torch.optim.SGD(self.model.parameters(), 0.01, momentum=0.9, fused=True)
        )

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast("cuda", self.dtype, cache_enabled=False):
            return functional.cross_entropy(self.model(inputs).flatten(0, -2), labels)

    def step(self, loss_of: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        self.optimizer.zero_grad()
        loss = loss_of(self.inputs, self.labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def decoding_step(workload: str, dtype: torch.dtype) -> Callable[[], Tensor]:
    *_, depth, key_heads = DECODERS[workload]
    with torch.device("cuda"):
        model = Llama(*DECODERS[workload]).to(dtype)
        token, position = torch.zeros(1, 1, dtype=torch.long), torch.zeros(1, dtype=torch.long)
        empty = torch.zeros(1, key_heads, ROOM, HEAD_SIZE, dtype=dtype)
    model.lm_head.weight = model.model.embed_tokens.weight
    caches = [(empty.clone(), empty.clone()) for _ in range(depth)]

    def step() -> Tensor:
        token.copy_(model(token, position, caches).argmax(-1))
        position.copy_((position + 1) % ROOM)
        return token

    torch.set_grad_enabled(False)
    compiled: Callable[[], Tensor] = torch.compile(step)
    return compiled


def compiled_step(workload: str, dtype: torch.dtype) -> Callable[[], Tensor]:
    if workload in DECODERS:
        return decoding_step(workload, dtype)
    if workload != "infer":
        training = Training(workload, dtype)
        loss_of = torch.compile(training.loss)
        return lambda: training.step(loss_of)
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model = torch.compile(classifier(workload).to("cuda", dtype, memory_format=torch.channels_last).eval())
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
        result = step()

    def replay() -> None:
        graph.replay()
        if workload in DECODERS:
            result.item()

    samples = [seconds_of(replay, steps) for _ in range(9)]
    return {
        "ms": statistics.median(samples[2:]) * 1e3,
        "first_step_s": first,
        "peak_gib": peak / 2**30,
        "version": f"{torch.__version__} with cuDNN {torch.backends.cudnn.version()}",
    }


def record_curve(workload: str, dtype: torch.dtype, file: str) -> dict[str, object]:
    from safetensors.torch import save_file

    training = Training(workload, dtype, drops=False)
    start = training.model.state_dict() | {"inputs": training.inputs, "labels": training.labels}
    save_file({name: tensor.contiguous() for name, tensor in start.items()}, file)
    return {"losses": [training.step(training.loss).item() for _ in range(50)]}


def main() -> None:
    workload, dtype, mode, detail = sys.argv[1:]
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = mode == "time"
    torch.backends.cuda.matmul.allow_tf32 = True
    half = getattr(torch, dtype)
    figures = time_steps(workload, half, int(detail)) if mode == "time" else record_curve(workload, half, detail)
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
