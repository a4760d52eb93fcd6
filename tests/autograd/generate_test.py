"""Runs cudnnxx-generate on the folders in language/, against what transformers gave for them.

Arguments: CUDNNXX_GENERATE
"""

import json
import math
import re
import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import ARGUMENTS

PROGRAM = Path(ARGUMENTS[0]).resolve()
FOLDERS = Path(__file__).resolve().parent / "language"
EXPECTED = json.loads((FOLDERS / "expected.json").read_text())
MODELS = ("llama", "qwen2", "gpt2")
Result = subprocess.CompletedProcess[bytes]


def generate(model: str | Path, flags: str = "", prompt: str = EXPECTED["prompt"], **options: object) -> Result:
    """`model` is one of MODELS, or a whole path."""
    chosen = {"device": "cpu", "dtype": "float32", "tokens": 24} | options
    command = [PROGRAM, "--model", FOLDERS / model, "--prompt", prompt, *flags.split()]
    command += [f"--{name}={value}" for name, value in chosen.items()]
    result = subprocess.run(command, capture_output=True, check=False)
    if b"no GPU can be used" in result.stderr:
        pytest.skip("no GPU")
    return result


def ids(model: str | Path, flags: str = "", **options) -> list[int]:
    """The new tokens, or the prompt's if none are asked for."""
    result = generate(model, f"--ids {flags}", **options)
    assert result.returncode == 0, result.stderr
    return [int(word) for word in result.stdout.splitlines()[-1].split()]


def edited(model: str, file: str, /, **changes: object) -> Path:
    folder = Path("edited").resolve()
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(FOLDERS / model, folder)
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_bytes()) | changes))
    return folder


def assert_refused(result: Result, text: str, status: int = 1) -> None:
    assert (result.returncode, result.stdout) == (status, b"") and text in result.stderr.decode(), (text, result)


def test_text_gets_the_recorded_ids() -> None:
    for model in MODELS:
        for text, expected in zip(EXPECTED["texts"], EXPECTED[model]["ids"], strict=True):
            assert ids(edited(model, "config.json", n_positions=999), prompt=text, tokens=0) == expected, (model, text)
    for change, expected in EXPECTED["gpt2"]["other steps"]:
        folder = edited("gpt2", "tokenizer.json", **change)
        shutil.copy(FOLDERS / "llama/config.json", folder)
        assert ids(folder, prompt="".join(EXPECTED["texts"]), tokens=0) == expected, change


def check_greedy(device: str) -> None:
    for model in MODELS:
        assert ids(model, device=device) == EXPECTED[model]["greedy"], model
        assert ids(model, "--repetition-penalty 1.5", device=device) == EXPECTED[model]["penalised"], model
    assert ids("llama", prompt=EXPECTED["long prompt"], device=device) == EXPECTED["llama"]["after the long prompt"]
    # This token leads by far more than the half types round.
    for dtype in ("auto", "float16"):
        assert ids("qwen2", dtype=dtype, device=device)[0] == EXPECTED["qwen2"]["greedy"][0]


def test_greedy_tokens_are_the_recorded_ones_on_the_cpu() -> None:
    check_greedy("cpu")


def test_greedy_tokens_are_the_recorded_ones_on_the_gpu() -> None:
    check_greedy("cuda")


def test_only_whole_characters_go_to_standard_output_and_the_speed_to_standard_error() -> None:
    for model in MODELS:
        result = generate(model)
        assert result.stdout.decode() == EXPECTED[model]["text"]
        assert re.fullmatch(rb"\d+ \+ 24 tokens on cpu: the first after \S+ s, then \S+ tokens/s\n", result.stderr)

    # The first tokens are respelt as the bytes of one character, and then of half another.
    greedy = EXPECTED["llama"]["greedy"][:5]
    assert len(set(greedy)) == 5
    file = json.loads((FOLDERS / "llama/tokenizer.json").read_bytes())
    model = file["model"] | {"merges": []}
    model["vocab"] = {token: id for token, id in model["vocab"].items() if id not in greedy}
    added = [file["added_tokens"][0] | {"id": id, "content": f"<{id}>"} for id in ids("llama", tokens=0)[1:]]
    model["vocab"] |= dict(zip(["xâ", "Ĥ", "¬y", "zð", "Ł"], greedy, strict=True))
    folder = edited("llama", "tokenizer.json", model=model, added_tokens=added)
    prompt = "".join(token["content"] for token in added)
    assert generate(folder, prompt=prompt, tokens=5).stdout.decode() == "x€yz\ufffd"


def check_sampling(device: str) -> None:
    greedy = EXPECTED["llama"]["greedy"]
    for flags in ("--top-k 1 --temperature 5", "--top-p 0", "--temperature 1e-40"):
        assert ids("llama", flags, device=device) == greedy, flags
    for flags in ("--temperature 1", "--top-k 5 --top-p 0.9"):
        first, again, other = (ids("llama", flags, seed=seed, device=device) for seed in (1, 1, 2))
        assert first == again and first not in (other, greedy)


def test_sampling_follows_its_seed_on_the_cpu() -> None:
    check_sampling("cpu")


def test_sampling_follows_its_seed_on_the_gpu() -> None:
    check_sampling("cuda")


def test_tokens_are_drawn_as_often_as_they_are_likely() -> None:
    """With no gain in its last norm and a bias of (1, 0, ...), GPT-2's logits are its embeddings' first column."""
    folder = edited("gpt2", "config.json", n_positions=2000)
    contents = (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    header, data = json.loads(contents[8:start]), b""
    del header["__metadata__"]
    header["transformer.wpe.weight"]["shape"][0] = 2000
    logits = [-99.0] * 400
    logits[5:9] = [2 * math.log(chance) for chance in (0.1, 0.2, 0.3, 0.4)]
    for name, entry in header.items():
        values = [0.0] * math.prod(entry["shape"])
        values[::16] = {"transformer.wte.weight": logits, "transformer.ln_f.bias": [1.0]}.get(name, values[::16])
        entry |= {"dtype": "F32", "data_offsets": [len(data), len(data) + 4 * len(values)]}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)

    for flags, weights in {"": (1, 2, 3, 4), "--top-k 3": (0, 2, 3, 4), "--top-p 0.6": (0, 0, 3, 4)}.items():
        counts = Counter(ids(folder, f"--temperature 2 {flags}", tokens=1900))
        shares = {5 + i: weight / sum(weights) for i, weight in enumerate(weights) if weight}
        assert counts.keys() == shares.keys(), counts
        assert all(abs(counts[token] / 1900 - share) < 0.04 for token, share in shares.items()), counts


def test_an_end_token_or_the_context_ends_the_text() -> None:
    greedy = EXPECTED["llama"]["greedy"]
    assert ids(edited("llama", "generation_config.json", eos_token_id=[1, greedy[3]])) == greedy[:4]
    folder = edited("llama", "config.json", eos_token_id=greedy[3])
    (folder / "generation_config.json").unlink()
    assert generate(folder).stdout == generate("llama", tokens=3).stdout

    assert len(ids("gpt2", prompt="1" * 46)) == 3
    assert b"context of 48" in generate("gpt2", prompt="1" * 48).stderr
    assert_refused(generate("gpt2", prompt="1" * 49), "the prompt has 49 tokens, and the model's context is 48")


def test_other_spellings_of_the_settings_give_the_same() -> None:
    rope = json.loads((FOLDERS / "llama/config.json").read_text())["rope_parameters"]
    folder = edited("llama", "config.json", rope_parameters=None, rope_theta=rope.pop("rope_theta"), rope_scaling=rope)
    config = folder / "config.json"
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b", ", b",\r\n"))
    assert ids(folder) == EXPECTED["llama"]["greedy"]
    assert ids(edited("qwen2", "generation_config.json", repetition_penalty=1.5)) == EXPECTED["qwen2"]["penalised"]


def test_what_is_not_supported_is_refused_by_name() -> None:
    for model, file, key, value, name in [
        ("llama", "config", "model_type", "gemma", "gemma"),
        ("llama", "config", "architectures", ["LlamaForSequenceClassification"], "LlamaForSequenceClassification"),
        ("llama", "config", "rope_scaling", {"type": "yarn", "factor": 4}, "yarn"),
        ("llama", "config", "rope_scaling", {"rope_type": "llama3", "factor": 4}, "low_freq_factor"),
        ("llama", "config", "hidden_act", "gelu", "hidden_act"),
        ("llama", "config", "quantization_config", {"bits": 4}, "quantization_config"),
        ("llama", "config", "num_attention_heads", 0, "num_attention_heads"),
        ("llama", "config", "hidden_size", "16", "hidden_size"),
        ("llama", "config", "vocab_size", 300, "vocab_size is 300"),
        ("llama", "config", "num_hidden_layers", 3, "missing key 'model.layers.2"),
        ("llama", "config", "tie_word_embeddings", True, "lm_head.weight differs"),
        ("qwen2", "config", "use_sliding_window", True, "use_sliding_window"),
        ("gpt2", "config", "scale_attn_by_inverse_layer_idx", True, "scale_attn_by_inverse_layer_idx"),
        ("gpt2", "generation_config", "no_repeat_ngram_size", 2, "no_repeat_ngram_size"),
        ("gpt2", "tokenizer", "normalizer", {"type": "Prepend"}, "Prepend"),
        ("gpt2", "tokenizer", "pre_tokenizer", {"type": "Metaspace"}, "Metaspace"),
        ("gpt2", "tokenizer", "pre_tokenizer", None, "ByteLevel"),
        ("gpt2", "tokenizer", "post_processor", {"type": "BertProcessing"}, "BertProcessing"),
        ("gpt2", "tokenizer", "decoder", {"type": "WordPiece"}, "WordPiece"),
        ("gpt2", "tokenizer", "model", {"type": "Unigram"}, "Unigram"),
    ]:
        assert_refused(generate(edited(model, f"{file}.json", **{key: value})), name)


def test_bad_input_is_named() -> None:
    assert_refused(generate("nowhere"), "nowhere/config.json': No such file")
    assert_refused(generate("gpt2", prompt=""), "no tokens")
    assert_refused(generate("gpt2", prompt="caf\udce9"), "byte 4 of the text is not UTF-8")
    for flags in ("--top-p 1.5", "--temperature nan", "--top-k -1"):
        assert_refused(generate("gpt2", flags), flags.split()[0], status=2)

    folder = edited("qwen2", "config.json")
    shard = max(folder.glob("*.safetensors"))
    shard.unlink()
    assert_refused(generate(folder), shard.name)

    weights = edited("llama", "config.json") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-32] + b"\xff" * 32)
    assert_refused(generate(weights.parent), "NaN")
