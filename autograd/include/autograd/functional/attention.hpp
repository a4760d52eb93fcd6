#pragma once

#include <optional>

#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `scaled_dot_product_attention`.
struct AttentionOptions {
  /// Broadcasts to (..., L, S). A boolean mask is true where a query may look; a real one is added to the scores.
  Tensor attn_mask{};
  double dropout_p = 0;           ///< Applies whenever it is above 0, in training or not.
  bool is_causal = false;         ///< Query i sees only keys 0 to i. Not together with `attn_mask`.
  std::optional<double> scale{};  ///< 1 / sqrt(E) by default.
  bool enable_gqa = false;        ///< Neighbouring query heads, in dimension -3, may share a key and value head.
};

/// dropout(softmax(scale * query keyᵀ + mask)) value, for `query` (..., L, E), `key` (..., S, E) and `value`
/// (..., S, V). The result is (..., L, V), and zero for a query that may look nowhere.
[[nodiscard]] Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                                  const AttentionOptions& options = {});

}  // namespace autograd
