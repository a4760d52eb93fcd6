import torch
from recording import keep, write


def record_types() -> None:
    for dtype in ("bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"):
        keep(f"types/{dtype}", torch.tensor([[0, 1.7], [100.3, 3]], dtype=torch.float64).to(getattr(torch, dtype)))


if __name__ == "__main__":
    write(__file__, record_types)
