#include "autograd/models/llama.hpp"

#include <numbers>

#include "autograd/functional/activations.hpp"
#include "autograd/nn/init.hpp"
#include "models/static_cache.hpp"
#include "nn/hidden.hpp"

namespace autograd::models {
namespace {

LlamaConfig checked(const LlamaConfig& c) {
  detail::require(c.num_hidden_layers > 0 && c.num_key_value_heads > 0 && c.num_attention_heads > 0 &&
                      c.num_attention_heads % c.num_key_value_heads == 0 && c.head_dim > 0 && c.head_dim % 2 == 0,
                  "Llama",
                  "expected layers, key heads that divide the heads, and an even head_dim, got {}, {} of {}, and {}",
                  c.num_hidden_layers, c.num_key_value_heads, c.num_attention_heads, c.head_dim);
  return c;
}

/// The angle by which each pair of a head turns from one position to the next.
Tensor rotary_frequencies(const LlamaConfig& config, Device device) {
  const Tensor plain = pow(config.rope_theta, arange(config.head_dim / 2, {float64, device}) * -2 / config.head_dim);
  if (!config.rope_scaling) return plain.to(float32);
  const auto [factor, low, high, context] = *config.rope_scaling;
  const Tensor turns = plain * (static_cast<double>(context) / (2 * std::numbers::pi));
  return lerp(plain / factor, plain, ((turns - low) / (high - low)).clamp(0, 1)).to(float32);
}

}  // namespace

/// What all blocks know of the tokens' positions.
struct Llama::Places {
  Tensor positions;
  Tensor cos;
  Tensor sin;
  Tensor visible;

  [[nodiscard]] Tensor rotated(const Tensor& heads) const {
    const std::vector<Tensor> halves = heads.chunk(2, -1);
    return (heads * cos) + (cat({-halves[1], halves[0]}, -1) * sin);
  }
};

Llama::Block::Block(const LlamaConfig& config)
    : q_proj(config.hidden_size, config.num_attention_heads * config.head_dim, {config.attention_bias}),
      k_proj(config.hidden_size, config.num_key_value_heads * config.head_dim, {config.attention_bias}),
      v_proj(config.hidden_size, config.num_key_value_heads * config.head_dim, {config.attention_bias}),
      o_proj(config.num_attention_heads * config.head_dim, config.hidden_size, {config.output_bias}),
      gate_proj(config.hidden_size, config.intermediate_size, {config.mlp_bias}),
      up_proj(config.hidden_size, config.intermediate_size, {config.mlp_bias}),
      down_proj(config.intermediate_size, config.hidden_size, {config.mlp_bias}),
      input_layernorm(config.hidden_size, {config.rms_norm_eps}),
      post_attention_layernorm(config.hidden_size, {config.rms_norm_eps}) {}

Tensor Llama::Block::operator()(const Tensor& input, const Places& places, const KVCache::Layer* cache) const {
  const Tensor normal = input_layernorm(input);
  const auto heads = [&](const nn::Linear& projection) {
    return projection(normal).unflatten(2, {-1, places.cos.size(-1)});
  };
  const Tensor q = places.rotated(heads(q_proj)).transpose(1, 2);
  const Tensor k = places.rotated(heads(k_proj)).transpose(1, 2);
  const Tensor v = heads(v_proj).transpose(1, 2);
  const Tensor attended = cache != nullptr
                              ? detail::attend_to_cache(q, k, v, *cache, places.positions, places.visible)
                              : scaled_dot_product_attention(q, k, v, {.is_causal = true, .enable_gqa = true});
  const Tensor x = input + o_proj(attended.transpose(1, 2).flatten(2));
  const Tensor h = post_attention_layernorm(x);
  const Tensor gate = silu(gate_proj(h));
  return x + down_proj(gate * up_proj(h));
}

void Llama::Block::members(nn::Members& visit) {
  visit.module("self_attn.q_proj", q_proj);
  visit.module("self_attn.k_proj", k_proj);
  visit.module("self_attn.v_proj", v_proj);
  visit.module("self_attn.o_proj", o_proj);
  visit.module("mlp.gate_proj", gate_proj);
  visit.module("mlp.up_proj", up_proj);
  visit.module("mlp.down_proj", down_proj);
  visit.module("input_layernorm", input_layernorm);
  visit.module("post_attention_layernorm", post_attention_layernorm);
}

Llama::Llama(const LlamaConfig& config)
    : config_(checked(config)),
      embed_tokens_(config.vocab_size, config.hidden_size),
      norm_(config.hidden_size, {config.rms_norm_eps}),
      lm_head_(config.hidden_size, config.vocab_size, {.bias = false}) {
  for (std::int64_t i = 0; i < config.num_hidden_layers; ++i) layers_.append(Block{config});
  if (config.tie_word_embeddings) lm_head_.weight = embed_tokens_.weight;
  for (const auto& [name, parameter] : named_parameters()) {
    if (parameter.dim() == 2) nn::init::normal_(parameter, {.std = config.initializer_range});
    if (name.ends_with("bias")) nn::init::zeros_(parameter);
  }
  detail::unlist(*this);
}

Tensor Llama::hidden(const Tensor& input_ids, const Tensor& positions, const StaticCache* cache) const {
  const Tensor visible =
      cache != nullptr ? detail::visible_keys("Llama", input_ids, *cache, layers_.size(), positions) : Tensor{};
  Tensor x = embed_tokens_(input_ids);
  const Tensor half = positions.view({-1, 1, 1}) * rotary_frequencies(config_, x.device());
  const Tensor angles = cat({half, half}, -1);
  const Places places{positions, angles.cos().to(x.dtype()), angles.sin().to(x.dtype()), visible};
  for (std::size_t i = 0; i < layers_.size(); ++i)
    x = layers_[i](x, places, cache != nullptr ? &cache->layers[i] : nullptr);
  return x;
}

Tensor Llama::operator()(const Tensor& input_ids) const {
  detail::require(input_ids.dim() == 2, "Llama", "expected ids (batch, length), got {}", input_ids.shape());
  return lm_head_(norm_(hidden(input_ids, arange(input_ids.size(1), {.device = input_ids.device()}), nullptr)));
}

StaticCache Llama::make_cache(std::int64_t batch, std::int64_t room) const {
  return detail::empty_cache_like(embed_tokens_.weight, layers_.size(),
                                  {batch, config_.num_key_value_heads, room, config_.head_dim});
}

Tensor Llama::next_logits(const Tensor& input_ids, const StaticCache& cache, const Tensor& positions) const {
  return lm_head_(norm_(hidden(input_ids, positions, &cache).select(1, -1)));
}

void Llama::members(nn::Members& visit) {
  visit.module("model.embed_tokens", embed_tokens_);
  visit.module("model.layers", layers_);
  visit.module("model.norm", norm_);
  visit.module("lm_head", lm_head_);
}

}  // namespace autograd::models
