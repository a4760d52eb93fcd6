#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "autograd/nn/linear.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// The options of MultiheadAttention.
struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  std::optional<std::int64_t> kdim{};  ///< The keys' features; `embed_dim` by default.
  std::optional<std::int64_t> vdim{};  ///< The values' features; `embed_dim` by default.
  bool batch_first = false;
};

/// A boolean mask is true where a query may not look, unlike that of `scaled_dot_product_attention`. A real one is
/// added to the scores.
struct MultiheadAttentionCallOptions {
  Tensor key_padding_mask{};  ///< (N, S), or (S) without a batch.
  bool need_weights = true;   ///< Turn it off to use the fused kernels.
  Tensor attn_mask{};         ///< (L, S) or (N * num_heads, L, S).
  bool average_attn_weights = true;
  bool is_causal = false;  ///< Applies the causal mask. An `attn_mask` is then taken to be that mask, and not read.
};

/// Attention with `num_heads` heads between an input and an output projection.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads, const MultiheadAttentionOptions& options = {});

  /// `query` is (L, N, E), (N, L, E) if `batch_first`, or (L, E); `key` and `value` are alike, with length S. Returns
  /// the output, shaped as `query`, and if asked the weights: (N, L, S), or (N, num_heads, L, S) if not averaged.
  std::pair<Tensor, Tensor> operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                       const MultiheadAttentionCallOptions& options = {}) const;

  Tensor in_proj_weight;  ///< (3 E, E). If `kdim` or `vdim` is not E, the next three stand in for it.
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  Tensor in_proj_bias;
  Linear out_proj;

 protected:
  void members(Members& visit) override;

 private:
  std::int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace autograd::nn
