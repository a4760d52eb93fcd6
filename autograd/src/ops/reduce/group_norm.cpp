// A group's statistics are spread over its channels. What passes over the pixels then knows no groups, as in batch
// norm.
#include "ops/reduce/group_norm.hpp"

#include <numeric>

#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/optional_operands.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd::detail {
namespace {

/// Moves between an input (N, C, ...), a number for each of its samples' channels (N, C, 1, ...), and one for each
/// group.
class ChannelGroups {
 public:
  ChannelGroups(const Tensor& x, std::int64_t groups)
      : grouped_{x.size(0), groups, x.size(1) / groups}, channels_(x.dim(), 1), pixel_dims_(x.dim() - 2) {
    std::copy_n(x.shape().begin(), 2, channels_.begin());
    std::iota(pixel_dims_.begin(), pixel_dims_.end(), 2);
  }

  /// Of shape (C), for broadcasting.
  [[nodiscard]] Tensor parameter(const Tensor& values) const {
    return values.view(Shape(channels_.begin() + 1, channels_.end()));
  }
  [[nodiscard]] Tensor spread(const Tensor& of_groups) const {
    return of_groups.view({grouped_[0], grouped_[1], 1}).expand(grouped_).contiguous().view(channels_);
  }
  [[nodiscard]] Tensor over_pixels(const Tensor& x) const {
    return pixel_dims_.empty() ? x : x.sum(pixel_dims_, {.keepdim = true});
  }
  /// Gives each channel the sum of its group.
  [[nodiscard]] Tensor over_groups(const Tensor& of_channels) const {
    return spread(of_channels.reshape(grouped_).sum(2));
  }

 private:
  Shape grouped_;
  Shape channels_;
  Shape pixel_dims_;
};

Tensor multiply_add(const Tensor& a, const Tensor& b, const Tensor& c) {
  return pointwise(Function::multiply_add, {a, b, c});
}

/// (x, [weight], [bias]) -> (y, means, factors, factors times the weight). It is recorded, and never applied.
struct GroupNorm final : Op {
  std::int64_t groups = 1;
  double length = 0;
  double eps = 0;
  bool has_weight = false;

  [[nodiscard]] std::string_view name() const override { return "group_norm"; }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const override {
    return {inputs[0], has_weight ? inputs[1] : Tensor{}, outputs[1], outputs[2], outputs[3]};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const Tensor& x = context.saved[0];
    const ChannelGroups channels{x, groups};
    const auto weighted = [&](const Tensor& t) { return has_weight ? t * channels.parameter(context.saved[1]) : t; };
    const auto mean_of = [&](const Tensor& sums) { return channels.over_groups(sums) / length; };
    Tensor mean = context.saved[2];
    Tensor factor = context.saved[3];
    Tensor scale = context.saved[4];
    // For a second derivative the statistics are worked out again, so that they have a history.
    if (is_grad_enabled()) {
      mean = mean_of(channels.over_pixels(x.to(mean.dtype())));
      factor = 1 / (mean_of(channels.over_pixels((x - mean).square())) + eps).sqrt();
      scale = weighted(factor);
    }
    const Tensor dy = context.grad().to(mean.dtype());
    const Tensor normal = (x - mean) * factor;
    const Tensor level = channels.over_pixels(dy);
    const Tensor slope = channels.over_pixels(dy * normal);
    const auto taken_off = [&](const Tensor& sums) { return mean_of(weighted(sums)) * -factor; };

    Tensors grads(context.inputs.size());
    if (context.needs[0])
      grads[0] = multiply_add(context.grad(), scale, multiply_add(normal, taken_off(slope), taken_off(level)));
    for (std::size_t k = 1; k < grads.size(); ++k) {
      if (context.needs[k]) grads[k] = (has_weight && k == 1 ? slope : level).sum(0).flatten();
    }
    return grads;
  }
};

}  // namespace

Tensor normalize_groups(const RowNorm& norm, std::int64_t groups, const Tensor& x, const Tensor& weight,
                        const Tensor& bias) {
  const ChannelGroups channels{x, groups};
  // Groups with no elements have no statistics, but the parameters still get gradients of zero.
  if (x.numel() == 0) {
    const Tensor scaled = weight.defined() ? x * channels.parameter(weight) : x.clone();
    return (bias.defined() ? scaled + channels.parameter(bias) : scaled).to(norm.y_type);
  }
  const auto op = std::make_shared<GroupNorm>();
  op->groups = groups;
  op->length = static_cast<double>(norm.length);
  op->eps = norm.eps;
  op->has_weight = weight.defined();
  return apply_composed(op, present({x, weight, bias}), [&] {
    const Tensors statistics = apply_all(norm, {packed(x)});
    const Tensor mean = channels.spread(statistics[2]);
    const Tensor factor = channels.spread(statistics[1]);
    const Tensor scale = weight.defined() ? factor * channels.parameter(weight) : factor;
    const Tensor y = bias.defined() ? multiply_add(x - mean, scale, channels.parameter(bias)) : (x - mean) * scale;
    return Tensors{y.to(norm.y_type), mean, factor, scale};
  });
}

}  // namespace autograd::detail
