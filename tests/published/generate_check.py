"""Downloads two published language models, and checks cudnnxx-generate's token ids and greedy tokens in float32.

`ninja -C build check-published-generate` runs it with python3, which needs torch and transformers. The downloads,
820 MB, go to Hugging Face's cache.

Usage: generate_check.py CUDNNXX_GENERATE [FOLDER...]
"""

import subprocess
import sys

import torch
import transformers
from huggingface_hub import snapshot_download

REPOSITORIES = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
TEXTS = [
    "The capital of France is",
    "Un caf\u00e9, un cafe\u0301 et na\u00efvet\u00e9 \u00e0 Z\u00fcrich",
    "日本語のテキスト、中文。한국어",
    "I love \U0001f469\u200d\U0001f467 and \U0001f600\U0001f600, don't YOU'LL",
    "def f(x):\r\n\n        return   x \t+  \n  ",
    "In 2024,   1234567 people paid  3.14 or \u00bd",
    "<|im_start|>user\nWhat is gravity?<|im_end|>\n<|im_start|>assistant\n",
    "The end.<|endoftext|> <|endoftext|>Once",
    "It was a dark and stormy night, and the rain fell in torrents. " * 25,
]


def check(program: str, folder: str) -> bool:
    # AutoTokenizer of transformers 5 puts GPT-2's steps in place of the file's, and so loses SmolLM2's rule for digits.
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    wrong = 0
    for text in TEXTS:
        prompt = tokenizer(text, return_tensors="pt")
        tokens = model.generate(
            prompt.input_ids, attention_mask=prompt.attention_mask, max_new_tokens=32, do_sample=False
        )
        expected = [part.tolist() for part in tokens[0].tensor_split([prompt.input_ids.size(1)])]
        command = [program, "--model", folder, "--prompt", text, "--tokens", "32", "--dtype", "float32", "--ids"]
        found = [list(map(int, line.split())) for line in subprocess.check_output(command).splitlines()]
        if found != expected:
            wrong += 1
            print(f"{text!r}: expected {expected}, got {found}")
    print(f"{folder}: {len(TEXTS) - wrong} of {len(TEXTS)} texts give transformers' ids and greedy tokens")
    return wrong == 0


if __name__ == "__main__":
    files = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
    folders = sys.argv[2:] or [snapshot_download(name, allow_patterns=files) for name in REPOSITORIES]
    results = [check(sys.argv[1], folder) for folder in folders]
    sys.exit(0 if all(results) else 1)
