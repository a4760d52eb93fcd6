"""Times one small recorded op of PyTorch's for `cudnnxx-bench kernels`, which holds a copy of this script.

It first prints its version. It then answers each line of input, a number of calls, with the milliseconds of one call.
"""

import sys
import time

try:
    import torch
except ImportError as error:
    sys.exit(f"op_torch: {error}")


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("op_torch: this PyTorch sees no GPU")
    a, b = torch.randn(16, device="cuda", requires_grad=True), torch.randn(16, device="cuda")
    print(f"PyTorch {torch.__version__}", flush=True)
    for calls in map(int, sys.stdin):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            _ = a * b
        torch.cuda.synchronize()
        print((time.perf_counter() - start) / calls * 1e3, flush=True)


if __name__ == "__main__":
    main()
