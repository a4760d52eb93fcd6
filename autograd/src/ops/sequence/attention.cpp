#include "ops/sequence/attention.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/creation.hpp"
#include "autograd/functional/attention.hpp"
#include "autograd/functional/dropout.hpp"
#include "autograd/math.hpp"
#include "core/modes.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/reduce/softmax.hpp"

namespace autograd {
namespace detail {
namespace {

constexpr std::string_view op = "scaled_dot_product_attention";

std::int64_t heads_of(const Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; }

Shape leading_sizes(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }

/// Keys or values with each head repeated for the query heads that share it, where broadcasting would not do that.
Tensor for_each_head(const Tensor& x, std::int64_t heads) {
  if (heads_of(x) <= 1 || heads_of(x) >= heads) return x;
  Shape sizes = x.shape();
  sizes.insert(sizes.end() - 2, heads / heads_of(x));
  return x.unsqueeze(-3).expand(std::move(sizes)).flatten(-4, -3);
}

/// Checks the operands against each other, and gives the shape of the scores.
Shape scores_shape(const Tensor& q, const Tensor& k, const Tensor& v, bool enable_gqa) {
  const auto agree = [&](bool holds, std::string_view expected) {
    require(holds, op, "expected {}, got a query {}, a key {} and a value {}", expected, q.shape(), k.shape(),
            v.shape());
  };
  agree(std::min({q.dim(), k.dim(), v.dim()}) >= 2 && q.size(-1) == k.size(-1) && k.size(-2) == v.size(-2),
        "shapes (..., L, E), (..., S, E) and (..., S, V)");
  Shape shape = leading_sizes(q);
  for (const Tensor& x : {k, v}) {
    require(x.dtype() == q.dtype() && is_floating_point(q.dtype()), op,
            "expected one floating-point type, got {} and {}", q.dtype(), x.dtype());
    require(x.device() == q.device(), op, "expected all tensors on one device, got {} and {}", q.device(), x.device());
    Shape sizes = leading_sizes(x);
    if (enable_gqa && !sizes.empty()) {
      agree(sizes.back() > 0 && heads_of(q) % sizes.back() == 0, "key and value heads that divide the query heads");
      sizes.back() = heads_of(q);
    }
    shape = broadcast(op, shape, sizes);
  }
  shape.insert(shape.end(), {q.size(-2), k.size(-2)});
  return shape;
}

void check_mask(const Tensor& mask, const Tensor& q, const Shape& scores) {
  const bool is_cast = is_half(mask.dtype()) && modes().autocast(q.device());
  require(mask.dtype() == boolean || mask.dtype() == q.dtype() || mask.dtype() == float32 || is_cast, op,
          "expected a mask of bool, float32 or the query's {}, got {}", q.dtype(), mask.dtype());
  require(mask.device() == q.device(), op, "expected all tensors on one device, got {} and {}", q.device(),
          mask.device());
  require(broadcast(op, mask.shape(), scores) == scores, op, "expected a mask that broadcasts to {}, got {}", scores,
          mask.shape());
}

/// The fused op takes four dimensions and broadcasts only the bias, which must be of the queries' type.
Tensor try_fused(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias, const Shape& scores,
                 AttentionSettings settings) {
  const auto batch_of = [](const Tensor& x) { return product(x.shape(), 0, std::max<std::int64_t>(x.dim() - 3, 0)); };
  const auto four = [](const Tensor& x) {
    Shape sizes = x.shape();
    sizes.insert(sizes.begin(), 4 - sizes.size(), 1);
    return x.view(std::move(sizes));
  };
  const bool plain = scores.size() <= 4 && q.dim() == std::ssize(scores) && batch_of(q) == batch_of(k) &&
                     leading_sizes(k) == leading_sizes(v) && heads_of(k) <= heads_of(q);
  if (!plain || q.numel() == 0 || k.numel() == 0 || v.numel() == 0 || settings.dropout == 1) return {};
  Tensor shift;
  if (bias.defined()) {
    if (bias.dtype() != q.dtype()) return {};
    settings.learns_bias = bias.requires_grad() && is_grad_enabled();
    shift = four(bias).expand({-1, -1, settings.learns_bias ? q.size(-2) : -1, scores.back()});
  }
  Tensor y = try_fused_attention(four(q), four(k), four(v), shift, settings);
  while (y.defined() && y.dim() > q.dim()) y = y.squeeze(0);
  return y;
}

}  // namespace

Tensor future_keys(const Tensor& q, const Tensor& k) {
  const TensorOptions here{.device = q.device()};
  return arange(k.size(-2), here) > arange(q.size(-2), here).unsqueeze(1);
}

Levelled level_buried_rows(const Tensor& q, const Tensor& mask) {
  if (mask.numel() == 0) return {q, mask};
  const bool is_narrow = q.dtype() == float16 || mask.dtype() == float16;
  const double depth = is_narrow ? 65504 : q.dtype() == float64 ? 0x1p53 : 0x1p24;
  const Tensor top = mask.detach().amax(-1, {.keepdim = true});
  const Tensor buried = (top <= -depth) & (top > -INFINITY);
  return {where(buried, 0, q), mask - where(buried, top, 0)};
}

Tensor attention_weights(const Tensor& q, const Tensor& k, const Tensor& bias, const AttentionSettings& settings) {
  // Scores in a half type would overflow, or lose the differences that softmax depends on.
  const AutocastGuard no_autocast{q.device(), {.enabled = false}};
  const DType compute = compute_type(q.dtype());
  Tensor scores = matmul(q.to(compute) * settings.scale, for_each_head(k.to(compute), heads_of(q)).transpose(-1, -2));
  if (bias.defined()) scores = scores + bias;
  if (settings.causal) scores = where(future_keys(q, k), -INFINITY, scores);
  return dropout(apply_one(Softmax{Softmax::Kind::masked, compute}, {packed(scores)}), {.p = settings.dropout});
}

Tensor composite_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                           const AttentionSettings& settings) {
  const AutocastGuard no_autocast{q.device(), {.enabled = false}};
  const Tensor weights = attention_weights(q, k, bias, settings);
  return matmul(weights, for_each_head(v.to(weights.dtype()), heads_of(q))).to(q.dtype());
}

Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias, const Shape& scores,
              const AttentionSettings& settings) {
  const Tensor fused = try_fused(q, k, v, bias, scores, settings);
  return fused.defined() ? fused : composite_attention(q, k, v, bias, settings);
}

}  // namespace detail

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Tensor q = detail::autocast(query);
  const Tensor k = detail::autocast(key);
  const Tensor v = detail::autocast(value);
  const Shape scores = detail::scores_shape(q, k, v, options.enable_gqa);
  const bool masked = options.attn_mask.defined();
  detail::require(!masked || !options.is_causal, detail::op, "expected attn_mask or is_causal, got both");
  detail::require_probability(detail::op, options.dropout_p);
  const double scale = options.scale.value_or(1 / std::sqrt(std::max<double>(q.size(-1), 1)));
  detail::require(std::isfinite(scale), detail::op, "expected a finite scale, got {}", scale);

  const detail::AttentionSettings settings{masked, options.is_causal, scale, options.dropout_p};
  if (!masked) return detail::attend(q, k, v, {}, scores, settings);
  const Tensor& mask = options.attn_mask;
  detail::check_mask(mask, q, scores);
  if (mask.dtype() == boolean) {
    return detail::attend(q, k, v, where(mask, zeros({}, {q.dtype(), q.device()}), -INFINITY), scores, settings);
  }
  // Before autocast, which would turn the lowest float32 into minus infinity.
  const auto [queries, bias] = detail::level_buried_rows(q, mask);
  return detail::attend(queries, k, v, detail::autocast(bias), scores, settings);
}

}  // namespace autograd
