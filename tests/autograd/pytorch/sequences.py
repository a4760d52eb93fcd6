import torch
import torch.nn.functional as F
from recording import case, write
from torch import nn
from torch.func import functional_call

attend = F.scaled_dot_product_attention


def record_layers() -> None:
    ids = torch.tensor([[3, 0, 3], [1, 4, 3]])
    case("linear rows", F.linear, (2, 3, 8), (4, 8), (4,))
    case("linear to one", F.linear, (3, 2), (1, 2), (1,))
    case("mm", torch.mm, (2, 3), (3, 4))
    case("bmm", torch.bmm, (2, 2, 3), (2, 3, 2))
    case("softmax", lambda x: x.softmax(-1), (3, 8))
    case("softmax inner", lambda x: x.softmax(1), (2, 3, 2, 2))
    case("softmax scalar", lambda x: x.softmax(0), ())
    case("log_softmax", lambda x: x.log_softmax(1), (3, 5))
    case("log_softmax outer", lambda x: x.log_softmax(0), (4, 3))
    case("layer_norm", lambda x, w, b: F.layer_norm(x, (8,), w, b), (2, 2, 8), (8,), (8,))
    case("layer_norm planes", lambda x, b: F.layer_norm(x, (2, 3), None, b, 0.1), (3, 2, 3), (2, 3))
    case("rms_norm", lambda x, w: F.rms_norm(x, (12,), w, 1e-3), (2, 12), (12,))
    case("group_norm", lambda x, w, b: F.group_norm(x, 2, w, b), (2, 4, 2, 2), (4,), (4,))
    case("group_norm rows", lambda x: F.group_norm(x, 1, eps=0.1), (3, 5))
    case("embedding", lambda w: F.embedding(ids, w), (6, 4))


def packed_attention(x):
    q, k, v = (part.view(2, 3, -1, 8).transpose(1, 2) for part in x.split([16, 8, 8], 2))
    return attend(q, k, v, is_causal=True, enable_gqa=True)


def record_attention() -> None:
    allowed = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]]).bool()
    case("attention", lambda *x: attend(*x, scale=0.3), (2, 2, 3, 2), (2, 2, 4, 2), (2, 2, 4, 3))
    case("attention causal", lambda *x: attend(*x, is_causal=True), (3, 2), (4, 2), (4, 2))
    case("attention masked", lambda *x: attend(*x, allowed), (2, 3, 2), (2, 4, 2), (2, 4, 2))
    case("attention biased", attend, (2, 3, 2), (2, 4, 2), (2, 4, 2), (3, 4))
    case("attention broadcast", lambda *x: attend(*x, allowed), (2, 1, 3, 2), (2, 4, 2), (4, 2))
    case("attention grouped", lambda *x: attend(*x, enable_gqa=True), (4, 2, 2), (2, 3, 2), (1, 3, 2))
    case("attention packed", packed_attention, (2, 3, 32))


def recurrent_case(name, layer, input_shape, *state_shapes) -> None:
    weights = dict(layer.double().named_parameters())

    def run(x, *rest):
        states, values = rest[: len(state_shapes)], rest[len(state_shapes) :]
        given = dict(zip(weights, values, strict=True))
        y, last = functional_call(layer, given, (x, states if len(states) == 2 else states[0]))
        return torch.cat([part.flatten() for part in (y, *last)])

    case(name, run, input_shape, *state_shapes, *(w.shape for w in weights.values()))


def record_recurrent() -> None:
    recurrent_case("lstm", nn.LSTM(3, 2), (3, 2, 3), (1, 2, 2), (1, 2, 2))
    recurrent_case("gru", nn.GRU(3, 2, bias=False, batch_first=True, bidirectional=True), (2, 3, 3), (2, 2, 2))


if __name__ == "__main__":
    write(__file__, record_layers, record_attention, record_recurrent)
