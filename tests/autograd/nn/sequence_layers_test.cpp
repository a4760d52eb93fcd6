// Attention, transformer and recurrent layers and GPT-2, against pytorch/sequence_layers.py.
#include <algorithm>
#include <cmath>

#include "helpers.hpp"

namespace {

using Tensors = std::vector<Tensor>;
using ag::models::GPT2;

constexpr ag::models::GPT2Config tiny{.vocab_size = 11, .n_positions = 6, .n_embd = 8, .n_layer = 2, .n_head = 2};

Tensor padding(ag::Device device) { return ag::tensor({0, 0, 0, 1, 0, 0, 1, 1}, {ag::boolean, device}).view({2, 4}); }

Tensor hidden(ag::Device device) {
  return ag::tensor({0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0}, {ag::boolean, device}).view({3, 4});
}

Tensor sentences(ag::Device device) {
  return ag::tensor({3, 1, 4, 1, 5, 9, 2, 6, 10, 0}, {.device = device}).view({2, 5});
}

Tensors both(const std::pair<Tensor, Tensor>& pair) { return {pair.first, pair.second}; }

/// The gradients are stored end to end, so this also checks the order of the parameters.
template <class Layer, class Call>
void check_recorded(const std::string& name, Layer layer, ag::Device device, const Call& call) {
  INFO(name);
  const ag::StateDict stored = pytorch_under(name + "/");
  layer.to(ag::float64);
  layer.to(device);
  layer.load_state_dict(pytorch_under(name + "/state/"));
  Tensors inputs;
  while (stored.contains(fmt::format("x{}", inputs.size()))) {
    inputs.push_back(stored.at(fmt::format("x{}", inputs.size())).to(device).detach().requires_grad_());
  }

  const Tensors results = call(layer, inputs);
  Tensor loss = ag::zeros({}, {ag::float64, device});
  for (std::size_t i = 0; i < results.size(); ++i) {
    CHECK(error_between(results[i], stored.at(fmt::format("y{}", i))) < 1e-12);
    loss = loss + results[i].square().sum();
  }
  loss.backward();
  Tensors gradients;
  for (const Tensor& input : inputs) gradients.push_back(input.grad().flatten());
  for (const Tensor& parameter : layer.parameters()) gradients.push_back(parameter.grad().flatten());
  CHECK(error_between(ag::cat(gradients), stored.at("gradients")) < 1e-12);
}

double deviation(const Tensor& x) { return x.detach().std().item<double>(); }

}  // namespace

DEVICE_TEST_CASE("multi-head attention is PyTorch's", "[attention]") {
  check_recorded("self-attention", nn::MultiheadAttention{4, 2}, device,
                 [&](const auto& layer, const Tensors& x) { return both(layer(x[0], x[0], x[0], {padding(device)})); });
  check_recorded("cross-attention",
                 nn::MultiheadAttention{4, 2, {.bias = false, .kdim = 3, .vdim = 5, .batch_first = true}}, device,
                 [](const auto& layer, const Tensors& x) {
                   return both(layer(x[0], x[1], x[2], {.attn_mask = x[3], .average_attn_weights = false}));
                 });
  check_recorded("unbatched attention", nn::MultiheadAttention{4, 2}, device, [&](const auto& layer, const Tensors& x) {
    return both(layer(x[0], x[1], x[1], {.attn_mask = hidden(device)}));
  });
}

DEVICE_TEST_CASE("transformer encoders and decoders are PyTorch's", "[transformer]") {
  const nn::TransformerEncoderLayer first{4,
                                          2,
                                          {.dim_feedforward = 6,
                                           .dropout = 0,
                                           .activation = [](const Tensor& x) { return gelu(x); },
                                           .batch_first = true,
                                           .norm_first = true}};
  check_recorded("encoder", nn::TransformerEncoder{first, 2, {.norm = nn::LayerNorm{4}}}, device,
                 [&](const auto& encoder, const Tensors& x) {
                   return Tensors{encoder(x[0], {.src_key_padding_mask = padding(device), .is_causal = true})};
                 });
  check_recorded("decoder", nn::TransformerDecoder{nn::TransformerDecoderLayer{4, 2, {6, 0}}, 1}, device,
                 [&](const auto& decoder, const Tensors& x) {
                   return Tensors{decoder(x[0], x[1],
                                          {.tgt_mask = nn::generate_square_subsequent_mask(3, {.device = device}),
                                           .memory_mask = hidden(device),
                                           .memory_key_padding_mask = padding(device)})};
                 });
}

TEST_CASE("a stack's layers start alike, share nothing, and drop only in training", "[transformer]") {
  const nn::TransformerEncoderLayer layer{8, 2, {.dim_feedforward = 16}};
  nn::TransformerEncoder encoder{layer, 3};
  CHECK(encoder.parameters().size() == 3 * layer.parameters().size());
  CHECK(equal(encoder.layers[2].linear1.weight, layer.linear1.weight));

  const Tensor x = ag::randn({5, 2, 8});
  CHECK_FALSE(equal(encoder(x), encoder(x)));
  encoder.eval();
  CHECK(equal(encoder(x), encoder(x)));
  CHECK(layer.is_training());
}

DEVICE_TEST_CASE("stacked and bidirectional recurrent layers are PyTorch's", "[rnn]") {
  check_recorded("deep lstm", nn::LSTM{3, 2, {.num_layers = 2, .batch_first = true, .bidirectional = true}}, device,
                 [](const auto& layer, const Tensors& x) {
                   const auto [y, state] = layer(x[0]);
                   return Tensors{y, state.h, state.c};
                 });
  check_recorded("deep gru", nn::GRU{3, 2, {.num_layers = 3}}, device,
                 [](const auto& layer, const Tensors& x) { return both(layer(x[0], x[1])); });
  check_recorded("dropped gru", nn::GRU{3, 2, {.num_layers = 2, .dropout = 1, .bidirectional = true}}, device,
                 [](const auto& layer, const Tensors& x) { return both(layer(x[0])); });
}

DEVICE_TEST_CASE("a recurrent layer gives the same without gradients, and twice through a retained graph", "[rnn]") {
  nn::LSTM lstm{16, 24, {.num_layers = 2}};
  const Tensor x = ag::randn({7, 5, 16});
  const Tensor expected = lstm(x).first;
  lstm.to(device);
  const Tensor input = x.to(device).detach().requires_grad_();
  {
    const ag::NoGradGuard no_grad;
    CHECK(error_between(lstm(input).first, expected) < 1e-5);
    const ag::AutocastGuard autocast{device, {.dtype = ag::float16}};
    const Tensor narrow = lstm(input).first;
    CHECK(narrow.dtype() == ag::float16);
    CHECK(error_between(narrow, expected) < 5e-3);
  }
  lstm.requires_grad_(false);
  const Tensor loss = lstm(input).second.c.sum();
  const Tensor first = ag::grad({loss}, {input}, {.retain_graph = true})[0];
  CHECK(equal(ag::grad({loss}, {input})[0], first));
  CHECK(lstm(ag::zeros({7, 0, 16}, {.device = device})).first.shape() == Shape{7, 0, 24});
}

DEVICE_TEST_CASE("GPT-2 is that of transformers", "[gpt2]") {
  GPT2 model{tiny};
  model.eval();
  check_recorded("gpt2", model, device,
                 [&](const GPT2& gpt2, const Tensors& /*x*/) { return Tensors{gpt2(sentences(device))}; });
}

DEVICE_TEST_CASE("GPT-2 gives the same logits through its cache", "[gpt2]") {
  GPT2 model{tiny};
  model.to(device);
  model.eval();
  model.load_state_dict(pytorch_under("gpt2/state/"));
  ag::models::KVCache cache;
  Tensors logits;
  for (const Tensor& ids : sentences(device).split({2, 1, 2}, 1)) logits.push_back(model(ids, cache));
  CHECK(error_between(ag::cat(logits, 1), pytorch().at("gpt2/y0")) < 1e-5);
  CHECK_REFUSED(model(sentences(device), cache), "GPT2: expected ids (batch, length) with a length of at most 1");
  CHECK(cache.length() == 5);
}

TEST_CASE("GPT-2 loads the extra keys of published files, but not an untied output layer", "[gpt2]") {
  GPT2 model{tiny};
  ag::StateDict state = GPT2{tiny}.state_dict();
  state.insert_or_assign("h.0.attn.bias", ag::ones({1, 1, 6, 6}));
  state.insert_or_assign("lm_head.weight", state.at("wte.weight").clone());
  model.load_state_dict(state);
  CHECK(equal(model.state_dict().at("h.1.attn.c_attn.weight"), state.at("h.1.attn.c_attn.weight")));
  state.at("lm_head.weight").zero_();
  CHECK_REFUSED(model.load_state_dict(state), "lm_head.weight");
}

TEST_CASE("sequence layers start as PyTorch's do", "[init]") {
  ag::manual_seed(1);
  const nn::Embedding table{200, 50, {.padding_idx = -1}};
  CHECK(deviation(table.weight) == Approx(1).epsilon(0.03));
  CHECK(reals(table.weight[199]) == Reals(50, 0));

  const nn::MultiheadAttention attention{64, 4};
  CHECK(deviation(attention.in_proj_weight) == Approx(std::sqrt(2.0 / (64 + 192))).epsilon(0.03));
  CHECK(reals(ag::cat({attention.in_proj_bias, attention.out_proj.bias})) == Reals(256, 0));
  CHECK(deviation(nn::GRU{100, 25}.all_weights[0].weight_ih) == Approx(0.2 / std::sqrt(3.0)).epsilon(0.03));

  const ag::StateDict state =
      GPT2{{.vocab_size = 100, .n_positions = 8, .n_embd = 64, .n_layer = 2, .n_head = 2}}.state_dict();
  CHECK(deviation(state.at("wte.weight")) == Approx(0.02).epsilon(0.03));
  CHECK(deviation(state.at("h.0.mlp.c_proj.weight")) == Approx(0.01).epsilon(0.03));
}

TEST_CASE("norm and softmax layers are their functions", "[norm]") {
  const Tensor x = ag::randn({2, 4, 3});
  const nn::LayerNorm unbiased{{4, 3}, {.eps = 0.1, .bias = false}};
  CHECK(unbiased.parameters().size() == 1);
  CHECK(equal(unbiased(x), layer_norm(x, {4, 3}, {.eps = 0.1})));
  CHECK(equal(nn::RMSNorm{3}(x), rms_norm(x, 3)));
  CHECK(equal(nn::GroupNorm{2, 4, {.eps = 0.1}}(x), group_norm(x, 2, {.eps = 0.1})));
  CHECK(equal(nn::Softmax{1}(x), x.softmax(1)));
  CHECK(equal(nn::LogSoftmax{0}(x), x.log_softmax(0)));
}

TEST_CASE("sequence functions and layers say what they expected", "[errors]") {
  const Tensor x = ag::zeros({2, 4, 6});
  const Tensor ids = ag::tensor({1, 2});
  CHECK_REFUSED(bmm(x, x[0]), "bmm: expected two batches of as many matrices, got shapes [2, 4, 6] and [4, 6]");
  CHECK_REFUSED(mm(x[0], x[0]), "mm: shapes [4, 6] and [4, 6] cannot be multiplied");
  CHECK_REFUSED(softmax(ids, 0), "softmax: expected a floating-point type, got int64");
  CHECK_REFUSED(layer_norm(x, 4), "layer_norm: expected an input whose last sizes are [4], got [2, 4, 6]");
  CHECK_REFUSED(rms_norm(x, 6, {ag::ones({4})}), "rms_norm: expected a weight of shape [6], got [4]");
  CHECK_REFUSED(layer_norm(x, 6, {.bias = ag::ones({6}, {ag::float64})}),
                "expected a float32 bias on cpu, got float64");
  CHECK_REFUSED(group_norm(x, 3), "group_norm: expected a number of groups that divides 4 channels, got 3");
  CHECK_REFUSED(dropout(x, {.p = 1.5}), "dropout: expected a dropout probability in [0, 1], got 1.5");
  CHECK_REFUSED(nn::Dropout{NAN}, "Dropout: expected a dropout probability");
  CHECK_REFUSED(embedding(x, x[0]), "embedding: expected int64 or int32 indices, got float32");
  CHECK_REFUSED(embedding(ids, x[0], {.padding_idx = 4}), "embedding: expected a padding_idx in [-4, 4), got 4");

  using ag::scaled_dot_product_attention;
  CHECK_REFUSED(scaled_dot_product_attention(x, x.transpose(1, 2), x), "got a query [2, 4, 6], a key [2, 6, 4]");
  CHECK_REFUSED(scaled_dot_product_attention(x, x, x.to(ag::float64)),
                "one floating-point type, got float32 and float64");
  CHECK_REFUSED(scaled_dot_product_attention(x, x, x, {ag::zeros({3, 1, 4, 4})}), "mask that broadcasts to [2, 4, 4]");
  CHECK_REFUSED(scaled_dot_product_attention(x, x, x, {ag::zeros({4}), 0, true}), "attn_mask or is_causal, got both");
  CHECK_REFUSED(scaled_dot_product_attention(x.repeat({2, 1, 1}), x, x), "scaled_dot_product_attention: ");

  const nn::MultiheadAttention attention{6, 2};
  CHECK_REFUSED((nn::MultiheadAttention{6, 4}), "expected a number of heads that divides embed_dim 6, got 4");
  CHECK_REFUSED(attention(x, x, x.narrow(2, 0, 5)), "MultiheadAttention: expected a value with 6 features");
  CHECK_REFUSED(attention(x, x, x, {ag::zeros({2, 4})}), "expected a key_padding_mask of shape [4, 2], got [2, 4]");
  CHECK_REFUSED((nn::LSTM{5, 3}(x)), "LSTM: expected an input (L, N, 5) or (L, 5)");
  CHECK_REFUSED((nn::GRU{6, 3}(x, ag::zeros({1, 2, 3}))), "GRU: expected a state of shape [1, 4, 3], got [1, 2, 3]");
  CHECK_REFUSED((nn::GRU{6, 3}(x.to(ag::float64))), "GRU: expected a float32 input on cpu, as the weights are");
}
