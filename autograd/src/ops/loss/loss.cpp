// The losses that are elementwise, composed from other ops so that a compiled step fuses them.
#include "ops/loss/loss.hpp"

#include "autograd/function.hpp"
#include "autograd/functional/activations.hpp"
#include "autograd/math.hpp"
#include "base/check.hpp"
#include "base/layout.hpp"
#include "core/modes.hpp"

namespace autograd {
namespace {

using detail::require;

/// The operands of a loss, checked and widened.
class Comparison {
 public:
  Comparison(std::string_view op, const Tensor& input, const Tensor& target)
      : op_(op), dtype_(promote_types(input.dtype(), target.dtype())) {
    require(is_floating_point(input.dtype()), op, "expected a floating-point input, got {}", input.dtype());
    require(target.shape() == input.shape() && target.device() == input.device(), op,
            "expected a target of the input's shape {} on {}, got {} on {}", input.shape(), input.device(),
            target.shape(), target.device());
    x = input.to(detail::compute_type(dtype_));
    y = target.to(x.dtype());
  }

  /// `values` times the option `weight`, if that is defined.
  [[nodiscard]] Tensor weighted(const Tensor& values, std::string_view name, const Tensor& weight) const {
    if (!weight.defined()) return values;
    require(weight.device() == x.device() && detail::broadcast(op_, x.shape(), weight.shape()) == x.shape(), op_,
            "expected a {} on {} that broadcasts to {}, got {} on {}", name, x.device(), x.shape(), weight.shape(),
            weight.device());
    return values * weight.to(x.dtype());
  }

  [[nodiscard]] Tensor reduce(const Tensor& losses, Reduction reduction) const {
    return detail::reduce_loss(op_, losses, reduction, dtype_);
  }

  Tensor x;
  Tensor y;

 private:
  std::string_view op_;
  DType dtype_;
};

Tensor huber(const Tensor& difference, double delta) {
  const Tensor inner = difference.clamp({-delta, delta});
  return inner * (difference - (0.5 * inner));
}

/// Its gradient is not that of the clamped logarithms, which would leave a wholly wrong answer without one.
struct ClampedBinaryCrossEntropy : autograd::Function<ClampedBinaryCrossEntropy> {
  static Tensor held(const Tensor& logarithm) { return logarithm.clamp({.min = -100}); }

  Tensor forward(const Tensor& x, const Tensor& y) {
    save_for_backward({x, y});
    return ((y - 1) * held((-x).log1p())) - (y * held(x.log()));
  }

  std::vector<Tensor> backward(const Tensor& grad) {
    const Tensor& x = saved_tensors()[0];
    const Tensor& y = saved_tensors()[1];
    return {needs_input_grad(0) ? grad * (x - y) / (x * (1 - x)).clamp({.min = 1e-12}) : Tensor{},
            needs_input_grad(1) ? grad * ((-x).log1p() - x.log()) : Tensor{}};
  }
};

}  // namespace

Tensor detail::reduce_loss(std::string_view op, const Tensor& losses, Reduction reduction, DType dtype,
                           const Tensor& weights) {
  require(reduction != Reduction::batchmean, op, "expected the reduction none, mean or sum, got batchmean");
  Tensor loss = losses;
  if (reduction == Reduction::sum) loss = losses.sum();
  if (reduction == Reduction::mean) loss = weights.defined() ? losses.sum() / weights.sum() : losses.mean();
  return modes().autocast(losses.device()) ? loss : loss.to(dtype);
}

Tensor mse_loss(const Tensor& input, const Tensor& target, LossOptions options) {
  const Comparison pair{"mse_loss", input, target};
  return pair.reduce((pair.x - pair.y).pow(2), options.reduction);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, LossOptions options) {
  const Comparison pair{"l1_loss", input, target};
  return pair.reduce((pair.x - pair.y).abs(), options.reduction);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, HuberLossOptions options) {
  require(options.delta > 0, "huber_loss", "expected a positive delta, got {}", options.delta);
  const Comparison pair{"huber_loss", input, target};
  return pair.reduce(huber(pair.x - pair.y, options.delta), options.reduction);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, SmoothL1LossOptions options) {
  require(options.beta >= 0, "smooth_l1_loss", "expected beta >= 0, got {}", options.beta);
  const Comparison pair{"smooth_l1_loss", input, target};
  const Tensor difference = pair.x - pair.y;
  return pair.reduce(options.beta == 0 ? difference.abs() : huber(difference, options.beta) / options.beta,
                     options.reduction);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const BinaryCrossEntropyOptions& options) {
  const Comparison pair{"binary_cross_entropy", input, target};
  return pair.reduce(pair.weighted(ClampedBinaryCrossEntropy::apply(pair.x, pair.y), "weight", options.weight),
                     options.reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options) {
  const Comparison pair{"binary_cross_entropy_with_logits", input, target};
  const Tensor positive = pair.weighted(pair.y * logsigmoid(pair.x), "pos_weight", options.pos_weight);
  return pair.reduce(pair.weighted(((pair.y - 1) * logsigmoid(-pair.x)) - positive, "weight", options.weight),
                     options.reduction);
}

Tensor kl_div(const Tensor& input, const Tensor& target, KlDivOptions options) {
  const Comparison pair{"kl_div", input, target};
  const Tensor& y = pair.y;
  // The inner `where` keeps the logarithm's gradient finite where the outer one drops it.
  const Tensor losses =
      options.log_target ? y.exp() * (y - pair.x) : y * where(y == 0, 0, where(y == 0, 1, y).log() - pair.x);
  if (options.reduction != Reduction::batchmean) return pair.reduce(losses, options.reduction);
  return pair.reduce(losses.sum() / (input.dim() > 0 ? input.size(0) : 1), Reduction::none);
}

}  // namespace autograd
