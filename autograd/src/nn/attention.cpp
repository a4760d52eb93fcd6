#include "autograd/nn/attention.hpp"

#include <cmath>

#include "autograd/creation.hpp"
#include "autograd/functional/linear.hpp"
#include "autograd/math.hpp"
#include "autograd/nn/init.hpp"
#include "ops/sequence/attention.hpp"

namespace autograd::nn {
namespace {

using detail::require;
using detail::Tensors;

constexpr std::string_view name = "MultiheadAttention";

std::int64_t checked_embed_dim(std::int64_t embed_dim, std::int64_t num_heads) {
  require(embed_dim > 0 && num_heads > 0 && embed_dim % num_heads == 0, name,
          "expected a number of heads that divides embed_dim {}, got {}", embed_dim, num_heads);
  return embed_dim;
}

/// The queries, keys and values. Those that come from one tensor come from one product.
Tensors project(const MultiheadAttention& layer, const Tensors& inputs) {
  const std::int64_t width = layer.out_proj.weight.size(0);
  const bool joint = layer.in_proj_weight.defined();
  const Tensors own_weights{layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight};
  Tensors parts;
  for (std::int64_t first = 0, count = 0; first < 3; first += count) {
    count = 1;
    while (joint && first + count < 3 && inputs[first + count].impl() == inputs[first].impl()) ++count;
    const auto rows = [&](const Tensor& all) {
      return count == 3 || !all.defined() ? all : all.narrow(0, first * width, count * width);
    };
    const Tensor weight = joint ? rows(layer.in_proj_weight) : own_weights[first];
    require(inputs[first].size(-1) == weight.size(1), name, "expected a {} with {} features, got {}",
            std::array{"query", "key", "value"}[first], weight.size(1), inputs[first].shape());
    const Tensor projected = linear(inputs[first], weight, rows(layer.in_proj_bias));
    for (const Tensor& part : count == 1 ? Tensors{projected} : projected.split(width, -1)) parts.push_back(part);
  }
  return parts;
}

/// What a mask adds to the scores of the queries `q`.
Tensor additive(const Tensor& mask, const Tensor& q) {
  require(mask.dtype() == boolean || is_floating_point(mask.dtype()), name,
          "expected a boolean or floating-point mask, got {}", mask.dtype());
  return mask.dtype() == boolean ? where(mask, -INFINITY, zeros({}, {q.dtype(), q.device()})) : mask;
}

/// The sum of the masks, for (N, heads, length, size) `q` and `k`. It is undefined if there is none, or if the causal
/// one is alone.
Tensor combine_masks(const MultiheadAttentionCallOptions& options, const Tensor& q, const Tensor& k, bool batched) {
  const std::int64_t batch = q.size(0);
  const Shape shared{q.size(2), k.size(2)};
  Tensor sum;
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    const Shape own{batch * q.size(1), shared[0], shared[1]};
    require(mask.shape() == shared || mask.shape() == own, name, "expected an attn_mask of shape {} or {}, got {}",
            shared, own, mask.shape());
    if (!options.is_causal)
      sum = additive(mask.dim() == 2 ? mask : mask.reshape({batch, q.size(1), own[1], own[2]}), q);
  }
  const Tensor& padding = options.key_padding_mask;
  if (!padding.defined()) return sum;
  const Shape expected = batched ? Shape{batch, shared[1]} : Shape{shared[1]};
  require(padding.shape() == expected, name, "expected a key_padding_mask of shape {}, got {}", expected,
          padding.shape());
  if (options.is_causal) sum = additive(detail::future_keys(q, k), q);
  const Tensor per_key = additive(padding.reshape({batch, 1, 1, shared[1]}), q);
  return sum.defined() ? sum + per_key : per_key;
}

/// The queries, and the masks as one bias of their type.
detail::Levelled apply_masks(const MultiheadAttentionCallOptions& options, const Tensor& q, const Tensor& k,
                             bool batched) {
  const Tensor sum = combine_masks(options, q, k, batched);
  const auto is_real = [](const Tensor& mask) { return mask.defined() && mask.dtype() != boolean; };
  if (!is_real(options.key_padding_mask) && (options.is_causal || !is_real(options.attn_mask))) return {q, sum};
  const auto [queries, bias] = detail::level_buried_rows(q, sum);
  return {queries, bias.to(q.dtype())};
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : out_proj(checked_embed_dim(embed_dim, num_heads), embed_dim, {.bias = options.bias}),
      num_heads_(num_heads),
      options_(options) {
  const std::int64_t kdim = options.kdim.value_or(embed_dim);
  const std::int64_t vdim = options.vdim.value_or(embed_dim);
  require(kdim > 0 && vdim > 0, name, "expected a positive kdim and vdim, got {} and {}", kdim, vdim);
  detail::require_probability(name, options.dropout);
  const auto make = [](const Shape& shape) { return init::xavier_uniform_(empty(shape, {.requires_grad = true})); };
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = make({3 * embed_dim, embed_dim});
  } else {
    q_proj_weight = make({embed_dim, embed_dim});
    k_proj_weight = make({embed_dim, kdim});
    v_proj_weight = make({embed_dim, vdim});
  }
  if (!options.bias) return;
  in_proj_bias = zeros({3 * embed_dim}, {.requires_grad = true});
  init::zeros_(out_proj.bias);
}

std::pair<Tensor, Tensor> MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                                         const MultiheadAttentionCallOptions& options) const try {
  const bool batched = query.dim() == 3;
  const std::int64_t batch_dim = options_.batch_first ? 0 : 1;
  require((batched || query.dim() == 2) && key.dim() == query.dim() && value.dim() == query.dim() &&
              std::equal(key.shape().begin(), key.shape().end() - 1, value.shape().begin()) &&
              (!batched || key.size(batch_dim) == query.size(batch_dim)),
          name, "expected sequences {} or unbatched ones, got a query {}, a key {} and a value {}",
          options_.batch_first ? "(N, L, E), (N, S, kdim), (N, S, vdim)" : "(L, N, E), (S, N, kdim), (S, N, vdim)",
          query.shape(), key.shape(), value.shape());

  const Shape heads_first{batch_dim, 2, 1 - batch_dim, 3};
  Tensors parts = project(*this, {query, key, value});
  for (Tensor& part : parts) {
    if (!batched) part = part.unsqueeze(batch_dim);
    part = part.view({part.size(0), part.size(1), num_heads_, part.size(2) / num_heads_}).permute(heads_first);
  }
  const auto [q, mask] = apply_masks(options, parts[0], parts[1], batched);
  const bool causal = options.is_causal && !mask.defined();
  const double p = options_.dropout > 0 && is_training() ? options_.dropout : 0;
  const detail::AttentionSettings settings{mask.defined(), causal, 1 / std::sqrt(static_cast<double>(q.size(3))), p};

  Tensor heads;
  Tensor weights;
  if (options.need_weights) {
    weights = detail::attention_weights(q, parts[1], mask, settings).to(q.dtype());
    heads = matmul(weights, parts[2]);
    if (options.average_attn_weights) weights = weights.mean(1);
    if (!batched) weights = weights.squeeze(0);
  } else {
    heads = detail::attend(q, parts[1], parts[2], mask, {q.size(0), q.size(1), q.size(2), parts[1].size(2)}, settings);
  }
  return {out_proj(heads.permute(detail::inverse(heads_first)).reshape(query.shape())), weights};
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

void MultiheadAttention::members(Members& visit) {
  visit.parameter("in_proj_weight", in_proj_weight);
  visit.parameter("q_proj_weight", q_proj_weight);
  visit.parameter("k_proj_weight", k_proj_weight);
  visit.parameter("v_proj_weight", v_proj_weight);
  visit.parameter("in_proj_bias", in_proj_bias);
  visit.module("out_proj", out_proj);
}

}  // namespace autograd::nn
