"""Trains with PEFT as the lora example does, from its first adapters, and writes the results to lora.json.

It also checks that PEFT loads what the example saves. It needs the packages torch, transformers and peft.
Usage: make_lora.py LORA [MODEL_FOLDER STEPS]; with a folder, it only compares.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers

HERE = Path(__file__).parent
# Two batches, told apart by their padded widths.
SHORT = ["The cat", "caf\u00e9s, 12", "a zebra's hat", "\u65e5\u672c"]
LONG = [f"In {2020 + i}, we'll see why {'quick brown elms jump over foxes, ' * (4 + i % 2)}or {i}." for i in range(4)]
LINES = [line for pair in zip(SHORT, LONG, strict=True) for line in pair]


def run_example(folder: Path, output: Path, steps: int) -> list[tuple[int, float]]:
    """The width and the loss of each step."""
    text = output.with_suffix(".txt")
    text.write_text("\n".join(LINES), encoding="utf-8")
    printed = subprocess.check_output([sys.argv[1], folder, text, output, str(steps)], text=True)
    return [(int(width), float(loss)) for width, loss in re.findall(r"x(\d+) tokens, loss (\S+)", printed)]


def load(folder: Path, adapters: Path) -> peft.PeftModel:
    base = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return peft.PeftModel.from_pretrained(base, adapters, is_trainable=True)


def loss_of(model: peft.PeftModel, folder: Path, width: int) -> torch.Tensor:
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    end = model.generation_config.eos_token_id
    rows = [torch.tensor([*tokenizer.encode(line), end]) for line in (SHORT if width == 32 else LONG)]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    return model(input_ids=labels.clamp(min=0), attention_mask=labels >= 0, labels=labels).loss


def compare(folder: Path, steps: int, scratch: Path) -> dict[str, object]:
    run_example(folder, scratch / "first", 0)
    run_example(folder, scratch / "last", steps)
    *ours, (next_width, next_loss) = run_example(folder, scratch / "further", steps + 1)
    loaded = loss_of(load(folder, scratch / "last"), folder, next_width).item()
    print(f"from the saved adapters: {next_loss:.5f}, PEFT {loaded:.5f}")
    assert abs(loaded - next_loss) < 1e-4

    model = load(folder, scratch / "first")
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    adamw = torch.optim.AdamW(trained, lr=3e-4)
    losses = []
    for width, our_loss in ours:
        loss = loss_of(model, folder, width)
        adamw.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        adamw.step()
        losses.append(round(loss.item(), 6))
        print(f"width {width}: {our_loss:.5f}, PEFT {losses[-1]:.5f}")
    weights = peft.get_peft_model_state_dict(model)
    norms = {key: [list(value.shape), round(value.norm().item(), 6)] for key, value in weights.items()}
    return {"lines": LINES, "losses": losses, "adapters": norms}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        if len(sys.argv) > 2:
            compare(Path(sys.argv[2]), int(sys.argv[3]), Path(temporary))
        else:
            (HERE / "lora.json").write_text(json.dumps(compare(HERE / "llama", 24, Path(temporary))) + "\n")
