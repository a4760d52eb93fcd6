"""Whole layers, for ../sequence_layers_test.cpp. GPT-2 needs the package transformers."""

import torch
from recording import keep, write
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

PADDING = torch.tensor([[0, 0, 0, 1], [0, 0, 1, 1]]).bool()
HIDDEN = torch.tensor([[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0]]).bool()


def record(name, layer, call, *shapes) -> None:
    """Keeps random weights, inputs, the results of `call` and the gradients of the sum of their squares."""
    layer.double()
    for key, parameter in layer.named_parameters():
        nn.init.normal_(parameter, std=0.5)
        keep(f"{name}/state/{key}", parameter)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    results = call(layer, *inputs)
    sum(y.square().sum() for y in results).backward()
    for i, x in enumerate(inputs):
        keep(f"{name}/x{i}", x)
    gradients = [x.grad.flatten() for x in (*inputs, *layer.parameters())]
    keep(f"{name}/gradients", torch.cat(gradients))
    for i, y in enumerate(results):
        keep(f"{name}/y{i}", y)


def record_attention() -> None:
    record("self-attention", nn.MultiheadAttention(4, 2), lambda m, x: m(x, x, x, PADDING), (4, 2, 4))
    record(
        "cross-attention",
        nn.MultiheadAttention(4, 2, bias=False, kdim=3, vdim=5, batch_first=True),
        lambda m, q, k, v, bias: m(q, k, v, attn_mask=bias, average_attn_weights=False),
        *((2, 3, 4), (2, 4, 3), (2, 4, 5), (4, 3, 4)),
    )
    record(
        "unbatched attention",
        nn.MultiheadAttention(4, 2),
        lambda m, q, k: m(q, k, k, None, True, HIDDEN),
        (3, 4),
        (4, 4),
    )


def record_transformers() -> None:
    causal = torch.ones(4, 4).triu(1).bool()
    layer = nn.TransformerEncoderLayer(4, 2, 6, 0, "gelu", batch_first=True, norm_first=True)
    encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(4), enable_nested_tensor=False)
    record("encoder", encoder, lambda m, x: [m(x, causal, PADDING, True)], (2, 4, 4))
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6, 0), 1)
    record("decoder", decoder, lambda m, x, y: [m(x, y, causal[:3, :3], HIDDEN, None, PADDING)], (3, 2, 4), (4, 2, 4))


def run_lstm(layer, x):
    y, (h, c) = layer(x)
    return y, h, c


def record_recurrent() -> None:
    record("deep lstm", nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True), run_lstm, (2, 4, 3))
    record("deep gru", nn.GRU(3, 2, 3), lambda m, x, h: m(x, h), (4, 3), (3, 2))
    # With every element dropped, the result does not depend on the generator.
    record("dropped gru", nn.GRU(3, 2, 2, dropout=1, bidirectional=True), lambda m, x: m(x), (3, 2, 3))


def record_gpt2() -> None:
    config = GPT2Config(vocab_size=11, n_positions=6, n_embd=8, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    ids = torch.tensor([[3, 1, 4, 1, 5], [9, 2, 6, 10, 0]])
    record("gpt2", GPT2LMHeadModel(config).eval(), lambda m: [m(ids).logits])


if __name__ == "__main__":
    write(__file__, record_attention, record_transformers, record_recurrent, record_gpt2)
