/// @file
/// Llama and its family, such as SmolLM2 and Qwen2, with the parameter names of Hugging Face's LlamaForCausalLM.
#pragma once

#include <cstdint>
#include <optional>

#include "autograd/models/cache.hpp"
#include "autograd/nn/embedding.hpp"
#include "autograd/nn/linear.hpp"
#include "autograd/nn/module_list.hpp"
#include "autograd/nn/normalization.hpp"

namespace autograd::models {

/// How Llama 3 slows its rotations of long wavelengths.
struct RopeScaling {
  double factor = 8;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  std::int64_t original_max_position_embeddings = 8192;
};

/// The names and defaults are those of config.json.
struct LlamaConfig {
  std::int64_t vocab_size = 32000;
  std::int64_t hidden_size = 4096;
  std::int64_t intermediate_size = 11008;
  std::int64_t num_hidden_layers = 32;
  std::int64_t num_attention_heads = 32;
  std::int64_t num_key_value_heads = num_attention_heads;
  std::int64_t head_dim = num_attention_heads > 0 ? hidden_size / num_attention_heads : 0;
  double initializer_range = 0.02;
  double rms_norm_eps = 1e-6;
  bool tie_word_embeddings = false;
  double rope_theta = 10000;
  std::optional<RopeScaling> rope_scaling{};
  bool attention_bias = false;        ///< Of the queries, keys and values.
  bool output_bias = attention_bias;  ///< Of attention's output. Qwen2 has only the others.
  bool mlp_bias = false;
};

/// A language model: for each position, the logits of the next token.
class Llama : public nn::Module {
 public:
  explicit Llama(const LlamaConfig& config);

  /// The logits (batch, length, vocab_size) for `input_ids` (batch, length).
  Tensor operator()(const Tensor& input_ids) const;

  /// An empty cache with `room` for so many tokens of each sequence.
  [[nodiscard]] StaticCache make_cache(std::int64_t batch, std::int64_t room) const;
  /// The logits (batch, vocab_size) of the token after `input_ids`, which are stored in `cache` at the int64
  /// `positions` (length). Each sees the positions up to its own.
  [[nodiscard]] Tensor next_logits(const Tensor& input_ids, const StaticCache& cache, const Tensor& positions) const;

  [[nodiscard]] const LlamaConfig& config() const noexcept { return config_; }

 protected:
  void members(nn::Members& visit) override;

 private:
  struct Places;

  struct Block : nn::Module {
    explicit Block(const LlamaConfig& config);
    Tensor operator()(const Tensor& input, const Places& places, const KVCache::Layer* cache) const;
    void members(nn::Members& visit) override;

    nn::Linear q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj;
    nn::RMSNorm input_layernorm, post_attention_layernorm;
  };

  [[nodiscard]] Tensor hidden(const Tensor& input_ids, const Tensor& positions, const StaticCache* cache) const;

  LlamaConfig config_;
  nn::Embedding embed_tokens_;
  nn::ModuleList<Block> layers_;
  nn::RMSNorm norm_;
  nn::Linear lm_head_;
};

}  // namespace autograd::models
