#include "autograd/nn/normalization.hpp"

#include "autograd/creation.hpp"
#include "autograd/functional/normalization.hpp"
#include "base/check.hpp"

namespace autograd::nn {

LayerNorm::LayerNorm(const Dims& normalized_shape, LayerNormOptions options)
    : normalized_shape_(normalized_shape), eps_(options.eps) {
  if (!options.elementwise_affine) return;
  weight = ones(normalized_shape.list(), {.requires_grad = true});
  if (options.bias) bias = zeros(normalized_shape.list(), {.requires_grad = true});
}

Tensor LayerNorm::operator()(const Tensor& input) const try {
  return layer_norm(input, normalized_shape_, {weight, bias, eps_});
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

RMSNorm::RMSNorm(const Dims& normalized_shape, RMSNormOptions options)
    : normalized_shape_(normalized_shape), eps_(options.eps) {
  if (options.elementwise_affine) weight = ones(normalized_shape.list(), {.requires_grad = true});
}

Tensor RMSNorm::operator()(const Tensor& input) const try {
  return rms_norm(input, normalized_shape_, {weight, eps_});
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

void RMSNorm::members(Members& visit) { visit.parameter("weight", weight); }

GroupNorm::GroupNorm(std::int64_t num_groups, std::int64_t num_channels, GroupNormOptions options)
    : num_groups_(num_groups), eps_(options.eps) {
  detail::require(num_groups > 0 && num_channels > 0 && num_channels % num_groups == 0, "GroupNorm",
                  "expected a number of groups that divides {} channels, got {}", num_channels, num_groups);
  if (!options.affine) return;
  weight = ones({num_channels}, {.requires_grad = true});
  bias = zeros({num_channels}, {.requires_grad = true});
}

Tensor GroupNorm::operator()(const Tensor& input) const try {
  return group_norm(input, num_groups_, {weight, bias, eps_});
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

}  // namespace autograd::nn
