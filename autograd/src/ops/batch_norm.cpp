#include "autograd/functional/batch_norm.hpp"
#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/calls.hpp"
#include "core/launch.hpp"
#include "ops/copy.hpp"

namespace autograd {
namespace detail {
namespace {

/// The places of the inputs. The image is packed and channels-last; the rest are packed, in its compute type.
enum Input : std::uint8_t { image, scale, shift, tracked_mean, tracked_variance };

Layout image_like(const Tensor& x) { return dense(x.shape(), x.dtype(), x.device(), MemoryFormat::channels_last); }
Tensor per_channel(const Tensor& values) { return values.view({-1, 1, 1}); }

/// (dy, x, weight, mean, inverse_std) -> (dx, dweight, dbias)
struct BatchNormBackward final : Op {
  explicit BatchNormBackward(double epsilon) : eps(epsilon) {}
  double eps;

  [[nodiscard]] std::string_view name() const override { return "batch_norm_backward"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Layout channels = dense_like(layout_of(inputs[2]));
    return {{image_like(inputs[1])}, {channels}, {channels}};
  }

  void run(TensorSpan in, TensorSpan out) const override {
    launch(in[0].device(), BatchNormBackwardCall{.problem = {in[1].dtype(), images_of(in[1]), eps},
                                                 .dy = data_of(in[0]),
                                                 .x = data_of(in[1]),
                                                 .weight = data_of(in[2]),
                                                 .mean = data_of(in[3]),
                                                 .inverse_std = data_of(in[4]),
                                                 .dx = data_of(out[0]),
                                                 .dweight = data_of(out[1]),
                                                 .dbias = data_of(out[2])});
  }
};

/// Gives (y, mean, inverse_std), and updates the running statistics if they are among the inputs.
struct BatchNormTraining final : Op {
  BatchNormTraining(double epsilon, double factor) : eps(epsilon), momentum(factor) {}
  double eps;
  double momentum;

  [[nodiscard]] std::string_view name() const override { return "batch_norm"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Result statistic = Result::auxiliary(dense_like(layout_of(inputs[scale])));
    std::vector<Result> results{{image_like(inputs[image])}, statistic, statistic};
    for (std::size_t running = tracked_mean; running < inputs.size(); ++running)
      results.push_back(Result::in_place(running));
    return results;
  }

  void run(TensorSpan in, TensorSpan out) const override {
    const bool tracks = in.size() > tracked_mean;
    launch(in[image].device(), BatchNormTrainingCall{.problem = {in[image].dtype(), images_of(in[image]), eps},
                                                     .momentum = momentum,
                                                     .x = data_of(in[image]),
                                                     .weight = data_of(in[scale]),
                                                     .bias = data_of(in[shift]),
                                                     .y = data_of(out[0]),
                                                     .mean = data_of(out[1]),
                                                     .inverse_std = data_of(out[2]),
                                                     .running_mean = tracks ? data_of(in[tracked_mean]) : nullptr,
                                                     .running_var = tracks ? data_of(in[tracked_variance]) : nullptr});
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const override {
    return {inputs[image], inputs[scale], outputs[1], outputs[2]};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    Tensors inputs{packed(context.grad(), MemoryFormat::channels_last)};
    inputs.insert(inputs.end(), context.saved.begin(), context.saved.end());
    return apply_all(BatchNormBackward{eps}, inputs);
  }
};

struct BatchNormInference final : Op {
  explicit BatchNormInference(double epsilon) : eps(epsilon) {}
  double eps;

  [[nodiscard]] std::string_view name() const override { return "batch_norm"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override { return {{image_like(inputs[image])}}; }

  void run(TensorSpan in, TensorSpan out) const override {
    launch(in[image].device(), BatchNormInferenceCall{.problem = {in[image].dtype(), images_of(in[image]), eps},
                                                      .x = data_of(in[image]),
                                                      .weight = data_of(in[scale]),
                                                      .bias = data_of(in[shift]),
                                                      .running_mean = data_of(in[tracked_mean]),
                                                      .running_var = data_of(in[tracked_variance]),
                                                      .y = data_of(out[0])});
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& needs) const override {
    return {needs[scale] ? inputs[image] : Tensor{}, inputs[scale], {}, inputs[tracked_mean], inputs[tracked_variance]};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const TensorSpan saved = context.saved;
    const Tensor dy = context.grad().to(saved[scale].dtype());
    const Tensor deviation = sqrt(saved[tracked_variance] + eps);
    Tensors grads(3);
    if (context.needs[image]) grads[image] = dy * per_channel(saved[scale] / deviation);
    if (context.needs[scale])
      grads[scale] = (dy * (saved[image] - per_channel(saved[tracked_mean]))).sum({0, 2, 3}) / deviation;
    if (context.needs[shift]) grads[shift] = dy.sum({0, 2, 3});
    return grads;
  }
};

void check(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
           const BatchNormOptions& options) {
  constexpr std::string_view op = "batch_norm";
  require(input.dim() >= 2 && is_floating_point(input.dtype()), op,
          "expected a floating-point input (N, C, ...), got {} {}", input.dtype(), input.shape());
  const auto check_channels = [&](std::string_view what, const Tensor& values) {
    if (!values.defined()) return;
    require(values.shape() == Shape{input.size(1)}, op, "expected {} of shape [{}] for input {}, got {}", what,
            input.size(1), input.shape(), values.shape());
    require(values.dtype() == input.dtype() || values.dtype() == compute_type(input.dtype()), op,
            "expected {} of type {} for a {} input, got {}", what, compute_type(input.dtype()), input.dtype(),
            values.dtype());
  };
  check_channels("a weight", options.weight);
  check_channels("a bias", options.bias);
  check_channels("a running_mean", running_mean);
  check_channels("a running_var", running_var);
  require(running_mean.defined() == running_var.defined(), op, "expected both running statistics or neither");
  require(running_mean.defined() || options.training, op, "expected running statistics, as training is false");
  require(!running_mean.defined() || (!running_mean.requires_grad() && !running_var.requires_grad()), op,
          "the running statistics have no gradient, but one requires it");
  require(options.eps >= 0, op, "expected eps >= 0, got {}", options.eps);
  require(!options.training || (options.momentum >= 0 && options.momentum <= 1), op,
          "expected a momentum in [0, 1], got {}", options.momentum);
  require(!options.training || input.numel() == 0 || input.numel() > input.size(1), op,
          "expected more than 1 value per channel when training, got shape {}", input.shape());
}

}  // namespace
}  // namespace detail

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options) {
  using detail::packed;
  detail::check(input, running_mean, running_var, options);
  const DType wide = detail::compute_type(input.dtype());
  const auto parameter = [&](const Tensor& given, double absent) {
    return given.defined() ? packed(given.to(wide)) : full({input.size(1)}, absent, {wide, input.device()});
  };
  const bool is_image = input.dim() == 4;
  const Tensor x =
      is_image ? input
               : input.reshape({input.size(0), input.size(1), detail::product(input.shape(), 2, input.dim()), 1});
  detail::Tensors inputs{packed(detail::widen_on_cpu(x), MemoryFormat::channels_last), parameter(options.weight, 1),
                         parameter(options.bias, 0)};
  if (running_mean.defined())
    inputs.insert(inputs.end(), {packed(running_mean.to(wide)), packed(running_var.to(wide))});

  Tensor y;
  if (input.numel() == 0) {
    y = x * detail::per_channel(inputs[detail::scale]) + detail::per_channel(inputs[detail::shift]);
  } else if (!options.training) {
    y = detail::apply_one(detail::BatchNormInference{options.eps}, inputs);
  } else {
    y = detail::apply_one(detail::BatchNormTraining{options.eps, options.momentum}, inputs);
    const auto write_back = [](const Tensor& given, const Tensor& updated) {
      if (given.impl() != updated.impl()) given.copy_(updated);
    };
    if (running_mean.defined()) {
      write_back(running_mean, inputs[detail::tracked_mean]);
      write_back(running_var, inputs[detail::tracked_variance]);
    }
  }
  return (is_image ? y : y.reshape(input.shape())).to(input.dtype());
}

}  // namespace autograd
