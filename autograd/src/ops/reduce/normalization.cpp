#include "autograd/functional/normalization.hpp"

#include <algorithm>
#include <limits>

#include "autograd/math.hpp"
#include "base/layout.hpp"
#include "core/modes.hpp"
#include "core/optional_operands.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/reduce/group_norm.hpp"

namespace autograd {
namespace detail {
namespace {

/// Checks what the three norms share, and gives the op that normalises rows of `length`.
RowNorm describe_norm(std::string_view name, const Tensor& input, std::int64_t length, double eps) {
  require(is_floating_point(input.dtype()), name, "expected a floating-point input, got {}", input.dtype());
  require(eps >= 0, name, "expected an eps of at least 0, got {}", eps);
  RowNorm op;
  op.length = length;
  op.eps = eps;
  op.y_type = widened_by_autocast(input.dtype(), input.device());
  return op;
}

/// A weight or a bias, checked and in the compute type. An undefined one stays so.
Tensor parameter(std::string_view name, std::string_view role, const Tensor& tensor, const Tensor& input,
                 const Shape& shape) {
  if (!tensor.defined()) return tensor;
  const DType compute = compute_type(input.dtype());
  require(tensor.shape() == shape, name, "expected a {} of shape {}, got {}", role, shape, tensor.shape());
  require(compute_type(tensor.dtype()) == compute && tensor.device() == input.device(), name,
          "expected a {} {} on {}, got {} on {}", input.dtype(), role, input.device(), tensor.dtype(), tensor.device());
  return packed(tensor.to(compute));
}

Tensor normalize_last(std::string_view name, bool centered, const Tensor& input, const Shape& sizes,
                      const LayerNormOptions& options) {
  require(!sizes.empty() && std::ssize(sizes) <= input.dim() &&
              std::equal(sizes.rbegin(), sizes.rend(), input.shape().rbegin()),
          name, "expected an input whose last sizes are {}, got {}", sizes, input.shape());
  RowNorm op = describe_norm(name, input, product(sizes, 0, std::ssize(sizes)), options.eps);
  op.centered = centered;
  op.has_weight = options.weight.defined();
  op.has_bias = options.bias.defined();
  return apply_one(std::move(op), present({packed(input), parameter(name, "weight", options.weight, input, sizes),
                                           parameter(name, "bias", options.bias, input, sizes)}));
}

/// `input` over its norm, in the compute type.
Tensor unit_length(std::string_view name, const Tensor& input, NormalizeOptions options) {
  require(is_floating_point(input.dtype()), name, "expected a floating-point input, got {}", input.dtype());
  const Tensor x = input.to(compute_type(input.dtype()));
  return x / x.norm({options.p, wrap_dim(name, options.dim, x.dim()), true}).clamp({.min = options.eps});
}

}  // namespace
}  // namespace detail

Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const LayerNormOptions& options) {
  return detail::normalize_last("layer_norm", true, input, normalized_shape.list(), options);
}

Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const RmsNormOptions& options) {
  const double epsilon =
      input.dtype() == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return detail::normalize_last("rms_norm", false, input, normalized_shape.list(),
                                {.weight = options.weight, .eps = options.eps.value_or(epsilon)});
}

Tensor group_norm(const Tensor& input, std::int64_t num_groups, const GroupNormOptions& options) {
  constexpr std::string_view name = "group_norm";
  detail::require(input.dim() >= 2, name, "expected an input (N, C, ...), got {}", input.shape());
  const std::int64_t channels = input.size(1);
  detail::require(num_groups > 0 && channels % num_groups == 0, name,
                  "expected a number of groups that divides {} channels, got {}", channels, num_groups);
  detail::RowNorm op =
      detail::describe_norm(name, input, detail::product(input.shape(), 1, input.dim()) / num_groups, options.eps);
  const Tensor weight = detail::parameter(name, "weight", options.weight, input, {channels});
  const Tensor bias = detail::parameter(name, "bias", options.bias, input, {channels});
  op.pixels = detail::product(input.shape(), 2, input.dim());
  return detail::normalize_groups(op, num_groups, input, weight, bias);
}

Tensor normalize(const Tensor& input, NormalizeOptions options) {
  return detail::unit_length("normalize", input, options)
      .to(detail::widened_by_autocast(input.dtype(), input.device()));
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, CosineSimilarityOptions options) {
  constexpr std::string_view name = "cosine_similarity";
  const Shape shape = detail::broadcast(name, x1.shape(), x2.shape());
  const auto unit = [&](const Tensor& x) {
    return detail::unit_length(name, x.expand(shape), {.dim = options.dim, .eps = options.eps});
  };
  const DType dtype = detail::widened_by_autocast(promote_types(x1.dtype(), x2.dtype()), x1.device());
  return (unit(x1) * unit(x2)).sum(options.dim).to(dtype);
}

}  // namespace autograd
