// Random choices, made from uniform numbers.
#include <limits>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "ops/shape/gather_scatter.hpp"

namespace autograd {

using detail::require;

Tensor randperm(std::int64_t n, const TensorOptions& options) {
  require(n >= 0, "randperm", "expected n of at least 0, got {}", n);
  const Tensor keys = randint(std::numeric_limits<std::int64_t>::max(), {n}, {.device = options.device});
  return detail::as_leaf(keys.argsort().to(options.dtype.value_or(int64)), options.requires_grad);
}

Tensor bernoulli(const Tensor& probabilities) {
  const DType dtype = probabilities.dtype();
  require(is_floating_point(dtype), "bernoulli", "expected floating-point probabilities, got {}", dtype);
  return (rand_like(probabilities, {.dtype = detail::compute_type(dtype)}) < probabilities).to(dtype);
}

Tensor multinomial(const Tensor& weights, std::int64_t num_samples, MultinomialOptions options) {
  constexpr std::string_view op = "multinomial";
  require(is_floating_point(weights.dtype()) && (weights.dim() == 1 || weights.dim() == 2) && weights.size(-1) > 0, op,
          "expected floating-point weights of shape (C) or (N, C), got {} {}", weights.dtype(), weights.shape());
  const std::int64_t classes = weights.size(-1);
  require(num_samples > 0, op, "expected a positive num_samples, got {}", num_samples);
  require(options.replacement || num_samples <= classes, op, "cannot draw {} of {} classes without replacement",
          num_samples, classes);

  const TensorOptions reals{float64, weights.device()};
  const Tensor w = weights.detach().to(float64);
  Tensor picks;
  if (options.replacement && num_samples > 1) {
    Shape shape = w.shape();
    shape.back() = num_samples;
    const Tensor bounds = w.cumsum(-1);
    picks = searchsorted(bounds, rand(shape, reals) * bounds.narrow(-1, -1, 1), {.right = true});
  } else {
    // Each class arrives after an exponential time at the rate of its weight, and the earliest are drawn.
    const Tensor speeds = w / (std::numeric_limits<double>::min() - log1p(-rand(w.shape(), reals)));
    picks = num_samples == 1 ? speeds.argmax(-1, {.keepdim = true}) : speeds.topk(num_samples).indices;
  }

  // A bad row becomes an index out of range, which a GPU can report without being waited for.
  const Tensor total = w.sum(-1, {.keepdim = true});
  const Tensor valid = (w.amin(-1, {.keepdim = true}) >= 0) & (total > 0) & total.isfinite();
  return detail::select_indexed({.source = kernels::IndexFault::multinomial},
                                arange(classes, {.device = weights.device()}), where(valid, picks, -1))
      .view(picks.shape());
}

}  // namespace autograd
