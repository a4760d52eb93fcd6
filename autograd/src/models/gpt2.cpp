#include "autograd/models/gpt2.hpp"

#include <cmath>

#include "autograd/creation.hpp"
#include "autograd/functional/activations.hpp"
#include "autograd/functional/attention.hpp"
#include "autograd/functional/dropout.hpp"
#include "autograd/functional/linear.hpp"
#include "autograd/math.hpp"
#include "models/static_cache.hpp"

namespace autograd::models {
namespace {

GPT2Config checked(const GPT2Config& config) {
  detail::require(config.n_layer > 0 && config.n_head > 0 && config.n_embd % config.n_head == 0, "GPT2",
                  "expected layers, and heads that divide n_embd {}, got {} and {}", config.n_embd, config.n_layer,
                  config.n_head);
  return config;
}

/// Each residual branch ends in a smaller weight, so that the sum of them all keeps its size.
double last_deviation(const GPT2Config& config) {
  return config.initializer_range / std::sqrt(2 * static_cast<double>(config.n_layer));
}

/// Causal attention to these keys and values, and to those before them in `cache`, if there is one.
Tensor attend_and_append(const Tensor& q, Tensor keys, Tensor values, KVCache::Layer* cache, double dropout_p) {
  if (cache != nullptr) {
    if (cache->keys.defined()) {
      keys = cat({cache->keys, keys}, 2);
      values = cat({cache->values, values}, 2);
    }
    *cache = {keys, values};
  }
  // `is_causal` lines the first query up with the first key, which is wrong once there are earlier tokens.
  const std::int64_t earlier = keys.size(2) - q.size(2);
  AttentionOptions options{.dropout_p = dropout_p, .is_causal = earlier == 0};
  if (earlier > 0 && q.size(2) > 1)
    options.attn_mask = ones({q.size(2), keys.size(2)}, {boolean, q.device()}).tril(earlier);
  return scaled_dot_product_attention(q, keys, values, options);
}

}  // namespace

GPT2::Conv1D::Conv1D(std::int64_t in_features, std::int64_t out_features, double deviation) {
  weight = randn({in_features, out_features}).mul_(deviation).requires_grad_();
  bias = zeros({out_features}, {.requires_grad = true});
}

Tensor GPT2::Conv1D::operator()(const Tensor& input) const { return linear(input, weight.t(), bias); }

GPT2::Block::Block(const GPT2Config& settings)
    : config(settings),
      ln_1(config.n_embd, {.eps = config.layer_norm_epsilon}),
      c_attn(config.n_embd, 3 * config.n_embd, config.initializer_range),
      attn_proj(config.n_embd, config.n_embd, last_deviation(config)),
      ln_2(config.n_embd, {.eps = config.layer_norm_epsilon}),
      c_fc(config.n_embd, 4 * config.n_embd, config.initializer_range),
      mlp_proj(4 * config.n_embd, config.n_embd, last_deviation(config)) {}

Tensor GPT2::Block::operator()(const Tensor& input, const Attend& attend) const {
  std::vector<Tensor> parts = c_attn(ln_1(input)).split(config.n_embd, 2);
  for (Tensor& part : parts) part = part.unflatten(2, {config.n_head, config.n_embd / config.n_head}).transpose(1, 2);
  const Tensor heads = attend(parts[0], parts[1], parts[2]).transpose(1, 2).reshape(input.shape());
  const DropoutOptions residual{config.resid_pdrop, is_training()};
  const Tensor x = input + dropout(attn_proj(heads), residual);
  return x + dropout(mlp_proj(gelu(c_fc(ln_2(x)), {.approximate = Approximate::tanh})), residual);
}

void GPT2::Block::members(nn::Members& visit) {
  visit.module("ln_1", ln_1);
  visit.module("attn.c_attn", c_attn);
  visit.module("attn.c_proj", attn_proj);
  visit.module("ln_2", ln_2);
  visit.module("mlp.c_fc", c_fc);
  visit.module("mlp.c_proj", mlp_proj);
}

GPT2::GPT2(const GPT2Config& config)
    : config_(checked(config)),
      wte_(config.vocab_size, config.n_embd),
      wpe_(config.n_positions, config.n_embd),
      ln_f_(config.n_embd, {.eps = config.layer_norm_epsilon}) {
  wte_.weight.detach().mul_(config.initializer_range);
  wpe_.weight.detach().mul_(config.initializer_range);
  for (std::int64_t i = 0; i < config.n_layer; ++i) h_.append(Block{config});
}

Tensor GPT2::operator()(const Tensor& input_ids) const { return logits(input_ids, nullptr); }

Tensor GPT2::operator()(const Tensor& input_ids, KVCache& cache) const {
  // A call that throws leaves the cache as it was.
  KVCache longer = cache;
  Tensor result = logits(input_ids, &longer);
  cache = std::move(longer);
  return result;
}

Tensor GPT2::logits(const Tensor& input_ids, KVCache* cache) const {
  const std::int64_t earlier = cache != nullptr ? cache->length() : 0;
  detail::require(input_ids.dim() == 2 && earlier + input_ids.size(1) <= config_.n_positions, "GPT2",
                  "expected ids (batch, length) with a length of at most {}, got {}", config_.n_positions - earlier,
                  input_ids.shape());
  if (cache != nullptr) cache->layers.resize(h_.size());

  Tensor x = wte_(input_ids) + wpe_.weight.narrow(0, earlier, input_ids.size(1));
  x = dropout(x, {config_.embd_pdrop, is_training()});
  for (std::size_t i = 0; i < h_.size(); ++i) {
    x = h_[i](x, [&](const Tensor& q, const Tensor& k, const Tensor& v) {
      return attend_and_append(q, k, v, cache != nullptr ? &cache->layers[i] : nullptr,
                               h_[i].is_training() ? config_.attn_pdrop : 0);
    });
  }
  return linear(ln_f_(x), wte_.weight);
}

StaticCache GPT2::make_cache(std::int64_t batch, std::int64_t room) const {
  return detail::empty_cache_like(wte_.weight, h_.size(),
                                  {batch, config_.n_head, room, config_.n_embd / config_.n_head});
}

Tensor GPT2::next_logits(const Tensor& input_ids, const StaticCache& cache, const Tensor& positions) const {
  const Tensor visible = detail::visible_keys("GPT2", input_ids, cache, h_.size(), positions);
  Tensor x = dropout(wte_(input_ids) + wpe_(positions), {config_.embd_pdrop, is_training()});
  for (std::size_t i = 0; i < h_.size(); ++i) {
    x = h_[i](x, [&](const Tensor& q, const Tensor& k, const Tensor& v) {
      return detail::attend_to_cache(q, k, v, cache.layers[i], positions, visible);
    });
  }
  return linear(ln_f_(x.select(1, -1)), wte_.weight);
}

nn::IncompatibleKeys GPT2::load_state_dict(const StateDict& state, nn::LoadOptions options) {
  constexpr std::string_view prefix = "transformer.";
  StateDict own;
  for (const auto& [key, tensor] : state) {
    if (key.ends_with(".attn.bias") || key.ends_with(".attn.masked_bias")) continue;
    own.insert_or_assign(key.starts_with(prefix) ? key.substr(prefix.size()) : key, tensor);
  }
  if (own.contains("lm_head.weight") && own.contains("wte.weight") &&
      equal(own.at("lm_head.weight"), own.at("wte.weight"))) {
    own.erase("lm_head.weight");
  }
  return Module::load_state_dict(own, options);
}

void GPT2::members(nn::Members& visit) {
  visit.module("wte", wte_);
  visit.module("wpe", wpe_);
  visit.module("h", h_);
  visit.module("ln_f", ln_f_);
}

}  // namespace autograd::models
