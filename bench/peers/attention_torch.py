"""Times PyTorch's cuDNN attention for `cudnnxx-bench attention`, which holds a copy of this script and starts it.

Usage: attention_torch.py BATCH HEADS LENGTH HEAD_SIZE

The attention is causal, in bfloat16. The script first prints its versions. It then answers each line of input, such as
"heads-first forward" or "packed backward", with the milliseconds of one run. About a millisecond of runs make one CUDA
graph, so none of PyTorch's work on the host is timed.

"has-frontend" is answered with 1 if cudnn-frontend's package is installed. "frontend plan SHAPE" then gives the
milliseconds that it takes to plan an inference, and "frontend run SHAPE" those of one run. SHAPE is batch, heads, key
heads, queries, keys, head size and page size, which is 0 for no paging.
"""

import importlib
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

try:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
except ImportError as error:
    sys.exit(f"attention_torch: {error}")

Shape = tuple[int, int, int, int]


def uniform(*shape: int) -> torch.Tensor:
    return torch.empty(shape, device="cuda", dtype=torch.bfloat16).uniform_(-1, 1)


def make_work(shape: Shape, layout: str, direction: str) -> Callable[[], object]:
    batch, heads, length, head_size = shape
    if layout == "packed":
        inputs = list(uniform(batch, length, 3, heads, head_size).permute(2, 0, 3, 1, 4))
    else:
        inputs = [uniform(*shape) for _ in range(3)]
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]

    def forward() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)

    if direction == "forward":
        return forward
    y = forward()
    dy = torch.empty_like(y).uniform_(-1, 1)
    return lambda: torch.autograd.grad(y, inputs, dy, retain_graph=True)


class Frontend:
    """A causal inference planned by cudnn-frontend, tokens first, with every sequence at its full length."""

    def __init__(self, batch: int, heads: int, kv_heads: int, queries: int, keys: int, size: int, page: int) -> None:
        cudnn = importlib.import_module("cudnn")
        pages = -(-keys // page) if page else 0
        kv = (batch * pages, page) if page else (batch, keys)
        q, y = (uniform(batch, queries, heads, size).transpose(1, 2) for _ in range(2))
        k, v = (uniform(*kv, kv_heads, size).transpose(1, 2) for _ in range(2))
        paging: dict[str, torch.Tensor] = {}
        if page:
            table = torch.randperm(batch * pages, device="cuda", dtype=torch.int32).view(batch, 1, pages, 1)
            paging = {"paged_attention_k_table": table, "paged_attention_v_table": table}
            for name, length in ("seq_len_q", queries), ("seq_len_kv", keys):
                paging[name] = torch.full((batch, 1, 1, 1), length, device="cuda", dtype=torch.int32)
        self.handle = cudnn.create_handle()
        cudnn.set_stream(handle=self.handle, stream=torch.cuda.current_stream().cuda_stream)
        torch.cuda.synchronize()

        start = time.perf_counter()
        wide = cudnn.data_type.FLOAT
        self.graph = cudnn.pygraph(intermediate_data_type=wide, compute_data_type=wide, handle=self.handle)
        self.memory: dict[Any, torch.Tensor] = {}
        options: dict[str, Any] = {name: self.bind(tensor) for name, tensor in paging.items()}
        if page:
            options.update(use_padding_mask=True, paged_attention_max_seq_len_kv=keys)
        if queries > 1:
            options["use_causal_mask" if queries == keys else "use_causal_mask_bottom_right"] = True
        result, _ = self.graph.sdpa(*map(self.bind, (q, k, v)), generate_stats=False, attn_scale=size**-0.5, **options)
        result.set_output(True).set_dim(y.shape).set_stride(y.stride()).set_data_type(cudnn.data_type.BFLOAT16)
        self.memory[result] = y
        self.graph.build([cudnn.heur_mode.A])
        self.planning = 1000 * (time.perf_counter() - start)
        self.workspace = torch.empty(self.graph.get_workspace_size() + 1, device="cuda", dtype=torch.uint8)

    def bind(self, tensor: torch.Tensor) -> object:
        described = self.graph.tensor(dim=list(tensor.shape), stride=list(tensor.stride()), data_type=tensor.dtype)
        self.memory[described] = tensor
        return described

    def __call__(self) -> None:
        self.graph.execute(self.memory, self.workspace, handle=self.handle)


class Replay:
    """Several runs in one CUDA graph. It keeps the work, whose tensors the graph reads."""

    def __init__(self, work: Callable[[], object], runs: int) -> None:
        self.work, self.runs = work, runs
        work()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
            for _ in range(runs):
                work()

    def sample(self) -> float:
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.graph.replay()  # keeps the GPU busy while the timed replay is enqueued
        start.record()
        self.graph.replay()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / self.runs

    def time(self) -> float:
        """As the benchmark program times its own work: a warm-up, then the median of seven samples."""
        self.sample()
        return statistics.median(self.sample() for _ in range(7))


def main() -> None:
    batch, heads, length, head_size = map(int, sys.argv[1:])
    if not torch.cuda.is_available():
        sys.exit("attention_torch: this PyTorch sees no GPU")
    cudnn = torch.backends.cudnn.version()
    print(f"PyTorch {torch.__version__} with cuDNN {cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}", flush=True)

    replays: dict[str, Replay] = {}
    with torch.cuda.stream(torch.cuda.Stream()):
        for request in sys.stdin:
            words = request.split()
            if words == ["has-frontend"]:
                print(int(importlib.util.find_spec("cudnn") is not None), flush=True)
                continue
            if words[:2] == ["frontend", "plan"]:
                print(Frontend(*map(int, words[2:])).planning, flush=True)
                continue
            if request not in replays:
                work: Callable[[], object]
                if words[0] == "frontend":
                    work = Frontend(*map(int, words[2:]))
                else:
                    work = make_work((batch, heads, length, head_size), *words)
                replays[request] = Replay(work, runs=max(1, int(1 / Replay(work, runs=1).time())))
            print(replays[request].time(), flush=True)


if __name__ == "__main__":
    main()
