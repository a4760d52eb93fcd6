#include "kernels/cross_entropy.hpp"
#include "autograd/functional/loss.hpp"
#include "autograd/math.hpp"
#include "core/launch.hpp"
#include "core/modes.hpp"
#include "core/op.hpp"

namespace autograd {
namespace detail {
namespace {

kernels::Classification classification(const CrossEntropyOptions& options, const Tensor& logits, const Tensor& labels) {
  return {kernel_type(logits.dtype()),   logits.size(0),       logits.size(1),         data_of(logits),
          data_of<std::int64_t>(labels), options.ignore_index, options.label_smoothing};
}

/// (logits, labels, normalizers, dlosses) -> dlogits
struct CrossEntropyBackward final : Op {
  explicit CrossEntropyBackward(const CrossEntropyOptions& settings) : options(settings) {}
  CrossEntropyOptions options;

  [[nodiscard]] std::string_view name() const override { return "cross_entropy_backward"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{dense(inputs[0].shape(), inputs[0].dtype(), inputs[0].device())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(inputs[0].device(),
           kernels::CrossEntropyBackward{classification(options, inputs[0], inputs[1]), data_of(inputs[2]),
                                         data_of(inputs[3]), inputs[3].strides()[0], data_of(outputs[0])});
  }
};

/// Packed (logits, labels) -> (the loss of each row, normalizers)
struct CrossEntropy final : Op {
  explicit CrossEntropy(const CrossEntropyOptions& settings) : options(settings) {}
  CrossEntropyOptions options;

  [[nodiscard]] std::string_view name() const override { return "cross_entropy"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Tensor& logits = inputs[0];
    return {{dense({logits.size(0)}, logits.dtype(), logits.device())},
            Result::auxiliary(dense({logits.size(0), 2}, logits.dtype(), logits.device()))};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(inputs[0].device(), kernels::CrossEntropy{classification(options, inputs[0], inputs[1]), data_of(outputs[0]),
                                                     data_of(outputs[1])});
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const override {
    return {inputs[0], inputs[1], outputs[1]};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const TensorSpan saved = context.saved;
    return {apply_one(CrossEntropyBackward{options}, {saved[0], saved[1], saved[2], context.grad()})};
  }
};

}  // namespace
}  // namespace detail

Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options) {
  using detail::require;
  constexpr std::string_view op = "cross_entropy";
  const std::int64_t class_dim = input.dim() > 1 ? 1 : 0;
  require(input.dim() > 0 && input.size(class_dim) > 0 && is_floating_point(input.dtype()), op,
          "expected floating-point logits (N, C, ...) or (C) with at least one class, got {} {}", input.dtype(),
          input.shape());
  Shape positions = input.shape();
  positions.erase(positions.begin() + class_dim);
  require(target.dtype() == int64 && target.shape() == positions, op,
          "expected int64 labels of shape {} for logits {}, got {} {}", positions, input.shape(), target.dtype(),
          target.shape());
  require(options.label_smoothing >= 0 && options.label_smoothing <= 1, op,
          "expected label_smoothing in [0, 1], got {}", options.label_smoothing);

  const Tensor logits = input.to(detail::compute_type(input.dtype()))
                            .permute(detail::order_of(MemoryFormat::channels_last, input.dim()))
                            .contiguous()
                            .view({target.numel(), input.size(class_dim)});
  const Tensor labels = target.flatten().contiguous();
  Tensor loss = detail::apply_one(detail::CrossEntropy{options}, {logits, labels});
  loss = options.reduction == Reduction::none ? loss.view(positions) : loss.sum();
  if (options.reduction == Reduction::mean) loss = loss / (labels != options.ignore_index).sum();
  return detail::modes().autocast(input.device()) ? loss : loss.to(input.dtype());
}

}  // namespace autograd
