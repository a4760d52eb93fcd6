"""Times PyTorch's cuDNN attention for `cudnnxx-bench attention`, which holds a copy of this script and starts it.

Usage: attention_torch.py BATCH HEADS LENGTH HEAD_SIZE

The attention is causal, in bfloat16. The script first prints its versions. It then answers each line of input, such as
"heads-first forward" or "packed backward", with the milliseconds of one run. About a millisecond of runs make one CUDA
graph, so none of PyTorch's work on the host is timed.
"""

import statistics
import sys
from collections.abc import Callable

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
            if request not in replays:
                work = make_work((batch, heads, length, head_size), *request.split())
                replays[request] = Replay(work, runs=max(1, int(1 / Replay(work, runs=1).time())))
            print(replays[request].time(), flush=True)


if __name__ == "__main__":
    main()
