#include "ops/loss/cross_entropy.hpp"

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "device/launch.hpp"
#include "kernels/cross_entropy_step.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/loss/loss.hpp"

namespace autograd {
namespace detail {
namespace {

kernels::Classification classification(const LabelRule& rule, const Tensor& logits, const Tensor& labels) {
  const std::int64_t gap = logits.size(0) > 1 ? logits.stride(0) - logits.size(1) : 0;
  return {kernel_type(logits.dtype()),
          logits.size(0),
          logits.size(1),
          data_of(logits),
          data_of<std::int64_t>(labels),
          rule.ignore_index,
          rule.smoothing,
          rule.normalized,
          gap};
}

/// What `CrossEntropyBackward` computes, in ops that have gradients of their own.
Tensor composite_gradient(const LabelRule& rule, const Tensor& logits, const Tensor& labels, const Tensor& scales) {
  const std::int64_t classes = logits.size(1);
  const Tensor is_label = labels.unsqueeze(1) == arange(classes, {.device = logits.device()});
  const Tensor wanted = (is_label.to(scales.dtype()) * (1 - rule.smoothing)) + (rule.smoothing / classes);
  const Tensor slopes = rule.normalized ? -wanted : logits.to(scales.dtype()).softmax(1) - wanted;
  return where(labels == rule.ignore_index, 0, scales).unsqueeze(1) * slopes;
}

/// The arguments of a loss over classes, checked, with the classes as the last of two dimensions.
class Classified {
 public:
  Classified(std::string_view op, const Tensor& input, const Tensor& weight)
      : op_(op), input_(input), positions_(input.shape()) {
    const std::int64_t class_dim = input.dim() > 1 ? 1 : 0;
    require(input.dim() > 0 && input.size(class_dim) > 0 && is_floating_point(input.dtype()), op,
            "expected floating-point logits (N, C, ...) or (C) with at least one class, got {} {}", input.dtype(),
            input.shape());
    classes_ = input.size(class_dim);
    positions_.erase(positions_.begin() + class_dim);
    if (!weight.defined()) return;
    require(weight.shape() == Shape{classes_} && weight.device() == input.device(), op,
            "expected a weight for each of {} classes on {}, got {} on {}", classes_, input.device(), weight.shape(),
            weight.device());
    weight_ = weight.detach().to(compute_type(input.dtype())).contiguous();
  }

  [[nodiscard]] Tensor against_labels(const Tensor& target, LabelRule rule, Reduction reduction) const {
    require(target.dtype() == int64 && target.shape() == positions_, op_,
            "expected int64 labels of shape {} for logits {}, got {} {}", positions_, input_.shape(), target.dtype(),
            target.shape());
    const Tensor labels = target.flatten().contiguous();
    const auto classify = [&](LabelRule how, const Tensor& logits) {
      Tensors inputs{packed(logits), labels};
      if (weight_.defined()) inputs.push_back(weight_);
      return apply_all(CrossEntropy{how}, inputs);
    };
    if (!weight_.defined() || rule.smoothing == 0) {
      const Tensors outputs = classify(rule, as_rows(input_));
      return reduce(outputs[0], reduction, outputs[1]);
    }
    // Smoothing gives each class a weighted term, which the kernel does not read weights for.
    const Tensor logs = log_probabilities();
    const Tensors outputs = classify({.ignore_index = rule.ignore_index, .normalized = true}, logs);
    const Tensor spread = where(labels == rule.ignore_index, 0, (logs * weight_).mean(1));
    return reduce(((1 - rule.smoothing) * outputs[0]) - (rule.smoothing * spread), reduction, outputs[1]);
  }

  [[nodiscard]] Tensor against_probabilities(const Tensor& target, double smoothing, Reduction reduction) const {
    const Tensor logs = log_probabilities();
    Tensor wanted = as_rows(target).to(logs.dtype());
    if (smoothing != 0) wanted = (wanted * (1 - smoothing)) + (smoothing / classes_);
    if (weight_.defined()) wanted = wanted * weight_;
    return reduce(-(logs * wanted).sum(1), reduction);
  }

 private:
  [[nodiscard]] Tensor as_rows(const Tensor& tensor) const {
    return tensor.permute(order_of(MemoryFormat::channels_last, tensor.dim()))
        .reshape({tensor.numel() / classes_, classes_});
  }

  [[nodiscard]] Tensor log_probabilities() const {
    return as_rows(input_).to(compute_type(input_.dtype())).log_softmax(1);
  }

  [[nodiscard]] Tensor reduce(const Tensor& losses, Reduction reduction, const Tensor& weights = {}) const {
    return reduce_loss(op_, reduction == Reduction::none ? losses.view(positions_) : losses, reduction, input_.dtype(),
                       weights);
  }

  std::string_view op_;
  Tensor input_;
  Shape positions_;
  std::int64_t classes_ = 0;
  Tensor weight_;
};

}  // namespace

std::vector<Result> CrossEntropy::infer(TensorSpan inputs) const {
  const Tensor& logits = inputs[0];
  const auto wide = [&](Shape shape) { return dense(std::move(shape), compute_type(logits.dtype()), logits.device()); };
  const std::int64_t rows = logits.size(0);
  return {{wide({rows})}, Result::auxiliary(wide({rows})), Result::auxiliary(wide({rows, 2}))};
}

void CrossEntropy::run(TensorSpan inputs, TensorSpan outputs) const {
  launch(inputs[0].device(), kernels::CrossEntropy{classification(rule, inputs[0], inputs[1]),
                                                   inputs.size() > 2 ? data_of(inputs[2]) : nullptr,
                                                   data_of(outputs[0]), data_of(outputs[1]), data_of(outputs[2])});
}

Tensors CrossEntropy::save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const {
  return {inputs[0], inputs[1], outputs[1], outputs[2]};
}

Tensors CrossEntropy::backward(const Backward& context) const {
  const TensorSpan saved = context.saved;
  if (is_grad_enabled()) return {composite_gradient(rule, saved[0], saved[1], context.grad() * saved[2])};
  return {apply_one(CrossEntropyBackward{rule}, {saved[0], saved[1], saved[2], saved[3], context.grad()})};
}

void CrossEntropyBackward::run(TensorSpan inputs, TensorSpan outputs) const {
  launch(inputs[0].device(), kernels::CrossEntropyBackward{classification(rule, inputs[0], inputs[1]),
                                                           data_of(inputs[2]), data_of(inputs[3]), data_of(inputs[4]),
                                                           inputs[4].strides()[0], data_of(outputs[0])});
}

std::vector<Result> CrossEntropyStep::infer(TensorSpan inputs) const {
  std::vector<Result> results = CrossEntropy{rule}.infer(inputs);
  results.insert(results.begin(), CrossEntropyBackward{rule}.infer(inputs).front());
  return results;
}

void CrossEntropyStep::run(TensorSpan inputs, TensorSpan outputs) const {
  const kernels::Classification problem = classification(rule, inputs[0], inputs[1]);
  const kernels::CrossEntropyStep call{
      {problem, nullptr, data_of(outputs[1]), data_of(outputs[2]), data_of(outputs[3])},
      {problem, data_of(inputs[2]), data_of(outputs[3]), data_of(inputs[3]), inputs[3].strides()[0],
       data_of(outputs[0])}};
  launch(inputs[0].device(), call);
}

}  // namespace detail

Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options) {
  constexpr std::string_view op = "cross_entropy";
  const detail::Classified logits{op, input, options.weight};
  detail::require(options.label_smoothing >= 0 && options.label_smoothing <= 1, op,
                  "expected label_smoothing in [0, 1], got {}", options.label_smoothing);
  if (is_floating_point(target.dtype()) && target.shape() == input.shape()) {
    detail::require(options.ignore_index < 0, op, "ignore_index is for labels, but the target is probabilities");
    return logits.against_probabilities(target, options.label_smoothing, options.reduction);
  }
  return logits.against_labels(target, {options.ignore_index, options.label_smoothing}, options.reduction);
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  return detail::Classified{"nll_loss", input, options.weight}.against_labels(
      target, {.ignore_index = options.ignore_index, .normalized = true}, options.reduction);
}

}  // namespace autograd
