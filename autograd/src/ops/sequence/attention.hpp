#pragma once

#include "core/op.hpp"

namespace autograd::detail {

struct AttentionSettings {
  bool has_bias = false;
  bool causal = false;
  double scale = 1;
  double dropout = 0;  ///< Above 0, the ops take a seed.
  bool learns_bias = false;

  friend bool operator==(const AttentionSettings&, const AttentionSettings&) = default;
};

/// (q, k, v, [bias], [seed]) -> (y, [log_sum_exp]). The first four are as AttentionCall::Array describes, and y lies in
/// memory in the order of q.
struct Attention final : Op {
  Attention(const AttentionSettings& chosen, bool trains) : settings(chosen), training(trains) {}
  AttentionSettings settings;
  bool training;
  /// For one query: it also takes (position, new k, new v), and first copies those into k and v. Only compile sets it.
  bool updates = false;

  bool operator==(const Attention&) const = default;
  [[nodiscard]] std::string_view name() const override { return "scaled_dot_product_attention"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// (q, k, v, [bias], [seed], y, log_sum_exp, dy) -> flat buffers that hold dq, dk and dv with the strides of q, k and
/// v: one each, or one for all if those are the `interleaved` parts of one projection. Then a learned bias's.
struct AttentionBackward final : Op {
  AttentionBackward(const AttentionSettings& chosen, bool one_buffer) : settings(chosen), interleaved(one_buffer) {}
  AttentionSettings settings;
  bool interleaved;

  bool operator==(const AttentionBackward&) const = default;
  [[nodiscard]] std::string_view name() const override { return "scaled_dot_product_attention_backward"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// Applies `Attention` to nonempty 4-D tensors. The result is undefined if the device lacks a pass that would be
/// needed.
Tensor try_fused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                           const AttentionSettings& settings);

/// The (L, S) mask that is true where the causal rule hides a key from a query.
Tensor future_keys(const Tensor& q, const Tensor& k);

/// Queries, and what is added to their scores.
struct Levelled {
  Tensor q;
  Tensor bias;
};

/// A row of a real `mask` whose greatest entry is finite, and so low that scores vanish beside it, attends evenly to
/// the keys that have that entry. A fused kernel would overflow there, or lose their number from the sum that it saves.
/// So this gives the same weights from a row that is raised to 0, and a query of zeros.
Levelled level_buried_rows(const Tensor& q, const Tensor& mask);

/// The (..., L, S) weights after dropout, in the compute type, from other ops. `bias` may be undefined.
Tensor attention_weights(const Tensor& q, const Tensor& k, const Tensor& bias, const AttentionSettings& settings);

/// The whole of attention from other ops. Keys and values may have fewer heads than the queries.
Tensor composite_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                           const AttentionSettings& settings);

/// Attention of checked operands whose scores have the shape `scores`: fused if it can be, else composite.
Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias, const Shape& scores,
              const AttentionSettings& settings);

}  // namespace autograd::detail
