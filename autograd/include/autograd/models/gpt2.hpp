/// @file
/// GPT-2 with the parameter names and layouts of Hugging Face's GPT2Model, and the tied output layer on top.
#pragma once

#include <cstdint>
#include <functional>

#include "autograd/models/cache.hpp"
#include "autograd/nn/embedding.hpp"
#include "autograd/nn/module_list.hpp"
#include "autograd/nn/normalization.hpp"

namespace autograd::models {

/// The defaults are those of the published model of 124 million parameters.
struct GPT2Config {
  std::int64_t vocab_size = 50257;
  std::int64_t n_positions = 1024;
  std::int64_t n_embd = 768;
  std::int64_t n_layer = 12;
  std::int64_t n_head = 12;
  double resid_pdrop = 0.1;
  double embd_pdrop = 0.1;
  double attn_pdrop = 0.1;
  double layer_norm_epsilon = 1e-5;
  double initializer_range = 0.02;
};

/// A language model: for each position, the logits of the next token.
class GPT2 : public nn::Module {
 public:
  explicit GPT2(const GPT2Config& config = {});

  /// The logits (batch, length, vocab_size) for `input_ids` (batch, length).
  Tensor operator()(const Tensor& input_ids) const;
  /// The same for tokens that follow those in `cache`, to which they are added.
  Tensor operator()(const Tensor& input_ids, KVCache& cache) const;

  /// An empty cache with `room` for so many tokens of each sequence.
  [[nodiscard]] StaticCache make_cache(std::int64_t batch, std::int64_t room) const;
  /// The logits (batch, vocab_size) of the token after `input_ids`, which are stored in `cache` at the int64
  /// `positions` (length). Each sees the positions up to its own.
  [[nodiscard]] Tensor next_logits(const Tensor& input_ids, const StaticCache& cache, const Tensor& positions) const;

  /// As Module's, and also takes what Hugging Face's files may add: the prefix "transformer.", the causal masks
  /// "h.N.attn.bias" and "h.N.attn.masked_bias", and "lm_head.weight" if it equals "wte.weight".
  nn::IncompatibleKeys load_state_dict(const StateDict& state, nn::LoadOptions options = {});

  [[nodiscard]] const GPT2Config& config() const noexcept { return config_; }

 protected:
  void members(nn::Members& visit) override;

 private:
  /// A linear layer whose weight is (in, out).
  struct Conv1D : nn::WeightedLayer {
    Conv1D(std::int64_t in_features, std::int64_t out_features, double deviation);
    Tensor operator()(const Tensor& input) const;
  };

  /// From queries, keys and values (batch, heads, length, head size).
  using Attend = std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>;

  struct Block : nn::Module {
    explicit Block(const GPT2Config& settings);
    Tensor operator()(const Tensor& input, const Attend& attend) const;
    void members(nn::Members& visit) override;

    GPT2Config config;
    nn::LayerNorm ln_1;
    Conv1D c_attn;
    Conv1D attn_proj;
    nn::LayerNorm ln_2;
    Conv1D c_fc;
    Conv1D mlp_proj;
  };

  [[nodiscard]] Tensor logits(const Tensor& input_ids, KVCache* cache) const;

  GPT2Config config_;
  nn::Embedding wte_;
  nn::Embedding wpe_;
  nn::ModuleList<Block> h_;
  nn::LayerNorm ln_f_;
};

}  // namespace autograd::models
