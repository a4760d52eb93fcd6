"""Downloads three published models, and checks that each loads as it is and gives PyTorch's logits in float32.

It also loads what we save back into PyTorch, strictly. `ninja -C build check-published` runs it with python3, which
needs torch, timm and transformers. The downloads, 700 MB, go to Hugging Face's cache.

Usage: check.py PUBLISHED_LOGITS
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

TOLERANCE = 1e-3
MODELS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k", "gpt2": "openai-community/gpt2"}


def reference(name, repository):
    """An input, PyTorch's logits for it, and the module that has the file's keys."""
    torch.manual_seed(0)
    if name == "gpt2":
        model = transformers.GPT2LMHeadModel.from_pretrained(repository, dtype=torch.float32).eval()
        tokens = torch.randint(model.config.vocab_size, (2, 48))
        return tokens, model(tokens).logits, model.transformer
    model = timm.create_model(f"hf-hub:{repository}", pretrained=True).eval()
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 28, 28), size=224, mode="bicubic")
    return images, model(images), model


def check(program, name, repository, folder):
    inputs, expected, module = reference(name, repository)
    paths = [folder / file for file in ("input.npy", "logits.npy", "saved.safetensors")]
    np.save(paths[0], inputs.numpy())
    device = subprocess.check_output(
        [program, name, hf_hub_download(repository, "model.safetensors"), *paths], text=True
    )
    error = float((torch.from_numpy(np.load(paths[1])) - expected).abs().max() / expected.abs().max())

    published = {key: value.clone() for key, value in module.state_dict().items()}
    module.load_state_dict(load_file(paths[2]), strict=True)
    same = all(torch.equal(value, published[key]) for key, value in module.state_dict().items())
    print(f"{repository} on {device}: largest error {error:.1e} of the largest logit; saved again the same: {same}")
    return error < TOLERANCE and same


if __name__ == "__main__":
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        results = [check(Path(sys.argv[1]).resolve(), *model, Path(scratch)) for model in MODELS.items()]
    sys.exit(0 if all(results) else 1)
