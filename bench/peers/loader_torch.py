"""Times PyTorch's DataLoader for `cudnnxx-bench loader`, which holds a copy of this script and starts it.

Usage: loader_torch.py FOLDER DEVICE WORKERS BATCH_SIZE COUNT

The script first prints its versions. It then answers each line of input, such as "random Pillow" or
"centre torchvision.io", with the milliseconds of one epoch. It is set up for speed: the workers persist and are warm,
batches travel as pinned uint8, and flipping and normalising are done on the device.
"""

import functools
import sys
import time
import warnings
from typing import Any

try:
    import torch
    import torchvision
    from torchvision.transforms import v2
except ImportError as error:
    sys.exit(f"loader_torch: {error}")

folder, device = sys.argv[1:3]
workers, batch_size, count = map(int, sys.argv[3:])


def run_epoch(loader: Any, flips: bool) -> None:
    mean = torch.tensor([0.485, 0.456, 0.406], device=device).view(3, 1, 1) * 255
    std = torch.tensor([0.229, 0.224, 0.225], device=device).view(3, 1, 1) * 255
    for images, labels in loader:
        images = images.to(device, non_blocking=True)
        labels.to(device, non_blocking=True)
        if flips:
            images = torch.where(torch.rand(len(images), 1, 1, 1, device=device) < 0.5, images.flip(3), images)
        images.float().sub_(mean).div_(std)
    if device != "cpu":
        torch.cuda.synchronize()


@functools.lru_cache(maxsize=1)
def warm_loader(crop: str, decoder: str) -> Any:
    steps = [v2.RandomResizedCrop(224)] if crop == "random" else [v2.Resize(256), v2.CenterCrop(224)]
    if decoder == "Pillow":
        pictures = torchvision.datasets.ImageFolder(folder, v2.Compose([*steps, v2.PILToTensor()]))
    else:
        read = functools.partial(torchvision.io.decode_image, mode="RGB")
        pictures = torchvision.datasets.ImageFolder(folder, v2.Compose(steps), loader=read)
    loader = torch.utils.data.DataLoader(
        torch.utils.data.Subset(pictures, [i * len(pictures) // count for i in range(count)]),
        batch_size,
        shuffle=True,
        num_workers=workers,
        pin_memory=device != "cpu",
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    run_epoch(loader, crop == "random")
    return loader


def main() -> None:
    if device != "cpu" and not torch.cuda.is_available():
        sys.exit("loader_torch: this PyTorch cannot use the GPU")
    warnings.filterwarnings("ignore", "This DataLoader will create")
    print(f"PyTorch {torch.__version__} and torchvision {torchvision.__version__}", flush=True)
    for line in sys.stdin:
        crop, decoder = line.split()
        loader = warm_loader(crop, decoder)
        start = time.perf_counter()
        run_epoch(loader, crop == "random")
        print(1000 * (time.perf_counter() - start), flush=True)


main()
