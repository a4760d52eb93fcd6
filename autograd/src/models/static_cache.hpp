#pragma once

#include "autograd/creation.hpp"
#include "autograd/functional/attention.hpp"
#include "autograd/math.hpp"
#include "autograd/models/cache.hpp"
#include "base/check.hpp"

namespace autograd::detail {

/// Zeros of `shape`, in the type of `weight` and on its device.
inline models::StaticCache empty_cache_like(const Tensor& weight, std::size_t layers, const Shape& shape) {
  const TensorOptions options{weight.dtype(), weight.device()};
  models::StaticCache cache;
  while (cache.layers.size() < layers) cache.layers.push_back({zeros(shape, options), zeros(shape, options)});
  return cache;
}

/// Checks the arguments of a model's `next_logits`, and gives the (length, room) mask of what each token may see.
inline Tensor visible_keys(std::string_view model, const Tensor& input_ids, const models::StaticCache& cache,
                           std::size_t layers, const Tensor& positions) {
  require(input_ids.dim() == 2 && input_ids.size(1) > 0 && positions.shape() == Shape{input_ids.size(1)}, model,
          "expected ids (batch, length) and positions (length), got {} and {}", input_ids.shape(), positions.shape());
  require(cache.layers.size() == layers, model, "expected a cache of {} layers, got {}", layers, cache.layers.size());
  return arange(cache.layers[0].keys.size(2), {.device = positions.device()}) <= positions.unsqueeze(1);
}

/// Stores `k` and `v` at `positions`, and attends to what is `visible`.
inline Tensor attend_to_cache(const Tensor& q, const Tensor& k, const Tensor& v, const models::KVCache::Layer& cache,
                              const Tensor& positions, const Tensor& visible) {
  cache.keys.index_copy_(2, positions, k.to(cache.keys.dtype()));
  cache.values.index_copy_(2, positions, v.to(cache.values.dtype()));
  return scaled_dot_product_attention(q, cache.keys, cache.values, {.attn_mask = visible, .enable_gqa = true});
}

}  // namespace autograd::detail
