#include "cases.hpp"

namespace {

using ag::scaled_dot_product_attention;

Tensor ids(const Tensor& like) { return ag::tensor({3, 0, 3, 1, 4, 3}, {.device = like.device()}).view({2, 3}); }

/// (3, 4), with a second query that may look nowhere.
Tensor allowed(const Tensor& like) {
  return ag::tensor({1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0}, {ag::boolean, like.device()}).view({3, 4});
}

Tensor packed_attention(In x) {
  std::vector<Tensor> parts = x[0].split({16, 8, 8}, 2);
  for (Tensor& part : parts) part = part.reshape({2, 3, -1, 8}).transpose(1, 2);
  return scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true, .enable_gqa = true});
}

/// The output and the last states as one vector, from (input, each state, each weight).
template <class Layer>
Tensor recur(Layer layer, In x) {
  constexpr bool is_lstm = std::is_same_v<Layer, ag::nn::LSTM>;
  auto next = x.begin() + (is_lstm ? 3 : 2);
  for (auto& weights : layer.all_weights) {
    for (Tensor* weight : {&weights.weight_ih, &weights.weight_hh, &weights.bias_ih, &weights.bias_hh}) {
      if (weight->defined()) *weight = *next++;
    }
  }
  if constexpr (is_lstm) {
    const auto [y, state] = layer(x[0], {x[1], x[2]});
    return ag::cat({y.flatten(), state.h.flatten(), state.c.flatten()});
  } else {
    const auto [y, h] = layer(x[0], x[1]);
    return ag::cat({y.flatten(), h.flatten()});
  }
}

// A compiled step runs on one device, so a case cannot make a layer, whose weights are drawn on the CPU.
const ag::nn::LSTM lstm{3, 2};
const ag::nn::GRU gru{3, 2, {.bias = false, .batch_first = true, .bidirectional = true}};

const Cases registered{{
    {"linear rows", [](In x) { return linear(x[0], x[1], x[2]); }},
    {"linear to one", [](In x) { return linear(x[0], x[1], x[2]); }},
    {"mm", [](In x) { return mm(x[0], x[1]); }},
    {"bmm", [](In x) { return bmm(x[0], x[1]); }},
    {"softmax", [](In x) { return x[0].softmax(-1); }},
    {"softmax inner", [](In x) { return softmax(x[0], 1); }},
    {"softmax scalar", [](In x) { return softmax(x[0], 0); }},
    {"log_softmax", [](In x) { return x[0].log_softmax(1); }},
    {"log_softmax outer", [](In x) { return log_softmax(x[0], 0); }},
    {"layer_norm", [](In x) { return layer_norm(x[0], 8, {x[1], x[2]}); }},
    {"layer_norm planes", [](In x) { return layer_norm(x[0], {2, 3}, {.bias = x[1], .eps = 0.1}); }},
    {"rms_norm", [](In x) { return rms_norm(x[0], 12, {x[1], 1e-3}); }},
    {"group_norm", [](In x) { return group_norm(x[0], 2, {x[1], x[2]}); }},
    {"group_norm rows", [](In x) { return group_norm(x[0], 1, {.eps = 0.1}); }},
    {"embedding", [](In x) { return embedding(ids(x[0]), x[0]); }},
    {"attention", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.scale = 0.3}); }},
    {"attention causal", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true}); }},
    {"attention masked", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {allowed(x[0])}); }},
    {"attention biased", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {x[3]}); }},
    {"attention broadcast", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {allowed(x[0])}); }},
    {"attention grouped", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.enable_gqa = true}); }},
    {"attention packed", packed_attention},
    {"lstm", [](In x) { return recur(lstm, x); }},
    {"gru", [](In x) { return recur(gru, x); }},
}};

}  // namespace
