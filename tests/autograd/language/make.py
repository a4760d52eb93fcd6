"""Writes three tiny made-up models as Hugging Face would publish them, and what transformers makes of them.

It needs the packages torch, transformers and tokenizers, so that the tests do not.
"""

import json
from pathlib import Path

import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers, processors

HERE = Path(__file__).parent
TEXTS = [
    "The cat's hat isn't THERE, we'LL see; they've   three  spaces \t and\r\n\r\n  lines \n",
    "caf\u00e9 cafe\u0301 na\u00efve \ufb01n \u0130 \u039f\u0394\u039f\u03a3 \u00a0\u2003x \u0085\u001c",
    "日本語のテキスト、中文。한국어 \U0001f469\u200d\U0001f467\U0001f600\U0001f600",
    "In 2024,  1234567 of 3.14 \u00bd \u0663\u0664 x2",
    "<|start|>the <|end|><|end|>  <mask>  the<|end<|end|>>x CAF\u00c9S cafe\u0301s",
    " aaaaaaaaaaa theeee zebra zebras",
]
PROMPT = "The cat, 12 caf\u00e9s"
LONG_PROMPT = "".join(TEXTS) * 2
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
VOCABULARY = 400


def trained() -> tokenizers.Tokenizer:
    """Its merges cross the ends of words, so a text that is cut in the wrong place gets other ids."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=390, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    tokenizer.train_from_iterator([text[i : i + 3] for text in TEXTS for i in range(len(text))], trainer)
    return tokenizer


def tokenizer_file(name: str) -> dict:
    file = json.loads(trained().to_str())
    file["model"]["vocab"]["Ġzebra"] = 390
    file["model"]["ignore_merges"] = name == "llama"
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens(["<|start|>", "<|end|>", "<|end|>>", AddedToken("<mask>", lstrip=True, rstrip=True)])
    tokenizer.add_tokens(["caf\u00e9s"])
    split = pre_tokenizers.Split(Regex(WORDS % (r"\p{N}{1,3}" if name == "llama" else r"\p{N}")), "isolated")
    first = pre_tokenizers.Digits(individual_digits=True) if name == "gpt2" else split
    letters = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=name == "gpt2")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first, letters])
    if name == "llama":
        template = processors.TemplateProcessing("<|start|> $A", special_tokens=[("<|start|>", 391)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    if name == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    file = json.loads(tokenizer.to_str())
    if name == "gpt2":
        file["model"]["merges"] = [" ".join(merge) for merge in file["model"]["merges"]]
    return file


def other_steps() -> list[dict]:
    """Changes to gpt2's tokenizer.json, for the steps that none of the three has."""
    letters = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    firsts = [
        {"type": "Digits", "individual_digits": False},
        {"type": "Split", "pattern": {"String": "."}, "behavior": "Removed", "invert": False},
        {"type": "Split", "pattern": {"Regex": r"\p{L}+"}, "behavior": "Removed", "invert": True},
    ]
    closing = processors.TemplateProcessing("$A <|end|>", special_tokens=[("<|end|>", 392)])
    return [
        {"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKD"}, {"type": "Lowercase"}]}},
        {"pre_tokenizer": letters | {"add_prefix_space": True, "use_regex": True}},
        {"post_processor": json.loads(closing.__getstate__())},
        *({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [first, letters]}} for first in firsts),
    ]


def model_of(name: str) -> transformers.PreTrainedModel:
    ids = {"vocab_size": VOCABULARY, "bos_token_id": 391, "eos_token_id": 392}
    sizes = ids | {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "max_position_embeddings": 1024}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2}
    rope = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    rope["original_max_position_embeddings"] = 32
    configs = {
        "llama": transformers.LlamaConfig(
            **sizes, head_dim=16, rope_parameters=rope, attention_bias=True, mlp_bias=True
        ),
        "qwen2": transformers.Qwen2Config(**sizes, tie_word_embeddings=True, rope_theta=100.0, rms_norm_eps=0.01),
        "gpt2": transformers.GPT2Config(**ids, n_embd=16, n_layer=2, n_head=2, n_positions=48),
    }
    model = transformers.AutoModelForCausalLM.from_config(configs[name]).eval()
    for key, parameter in model.named_parameters():
        is_gain = parameter.dim() == 1 and key.endswith("weight")
        parameter.normal_(float(is_gain), 0.5 if parameter.dim() == 2 else 0.2)
    model.to(torch.bfloat16).save_pretrained(HERE / name, max_shard_size="15KB" if name == "qwen2" else "1GB")
    return transformers.AutoModelForCausalLM.from_pretrained(HERE / name, dtype=torch.float32)


def greedy(model: transformers.PreTrainedModel, ids: list[int], **options: float) -> list[int]:
    result = model.generate(
        torch.tensor([ids]), max_new_tokens=24, output_scores=True, return_dict_in_generate=True, **options
    )
    # Rounding must not decide a choice.
    assert torch.cat(result.scores).topk(2).values.diff().abs().min() > 2e-4
    return result.sequences[0, len(ids) :].tolist()


def record(name: str) -> dict:
    torch.manual_seed(1)
    model, file = model_of(name), tokenizer_file(name)
    (HERE / name / "tokenizer.json").write_text(json.dumps(file, ensure_ascii=False) + "\n")
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(file))
    prompt = tokenizer.encode(PROMPT).ids
    tokens = greedy(model, prompt)
    expected = {
        "ids": [tokenizer.encode(text).ids for text in TEXTS],
        "greedy": tokens,
        # transformers reads an added token as if its letters stood for bytes. We print it as it is spelt.
        "text": tokenizer.decode(tokens, skip_special_tokens=False).replace("caf\ufffds", "caf\u00e9s"),
        "penalised": greedy(model, prompt, repetition_penalty=1.5),
    }
    if name == "llama":
        expected["after the long prompt"] = greedy(model, tokenizer.encode(LONG_PROMPT).ids)
        ids = torch.randint(VOCABULARY, (2, 20))
        logits = model(ids).logits[..., :32].contiguous()
        save_file({"ids": ids, "first logits": logits}, HERE / "llama.safetensors")
    if name == "gpt2":
        others = [(change, tokenizers.Tokenizer.from_str(json.dumps(file | change))) for change in other_steps()]
        expected["other steps"] = [(change, other.encode("".join(TEXTS)).ids) for change, other in others]
    return expected


if __name__ == "__main__":
    with torch.no_grad():
        results = {name: record(name) for name in ("llama", "qwen2", "gpt2")}
    results |= {"texts": TEXTS, "prompt": PROMPT, "long prompt": LONG_PROMPT}
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in results.items())
    (HERE / "expected.json").write_text(f"{{\n{lines}\n}}\n")
