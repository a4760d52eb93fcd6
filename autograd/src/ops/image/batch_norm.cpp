#include "ops/image/batch_norm.hpp"

#include "autograd/creation.hpp"
#include "autograd/functional/batch_norm.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "device/launch.hpp"
#include "ops/image/images.hpp"

namespace autograd {
namespace detail {
namespace {

/// Every dimension but the channels'.
Shape pixel_dims(const Tensor& x) {
  Shape dims{0};
  for (std::int64_t dim = 2; dim < x.dim(); ++dim) dims.push_back(dim);
  return dims;
}

/// What BatchNormBackward gives, in ops that have gradients of their own. The saved statistics have no history, so they
/// are computed again.
Tensors differentiable_gradients(const Tensor& grad, const Tensor& input, const Tensor& weight, double eps) {
  const Shape pixels = pixel_dims(input);
  const auto mean = [&](const Tensor& values) { return values.mean(pixels, {.keepdim = true}); };
  const Tensor dy = grad.to(weight.dtype());
  const Tensor x = input.to(weight.dtype());
  const Tensor centred = x - mean(x);
  const Tensor deviation = sqrt(mean(centred * centred) + eps);
  const Tensor normal = centred / deviation;
  const Tensor product = dy * normal;
  return {(dy - mean(dy) - (normal * mean(product))) * (per_channel(weight, x.dim()) / deviation), product.sum(pixels),
          dy.sum(pixels)};
}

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

std::vector<Result> BatchNormTraining::infer(TensorSpan inputs) const {
  const Result statistic = Result::auxiliary(dense_like(layout_of(inputs[scale])));
  std::vector<Result> results{{image_layout(inputs[image].shape(), inputs[image])}, statistic, statistic};
  for (std::size_t running = tracked_mean; running < inputs.size(); ++running) {
    results.push_back(Result::in_place(running));
  }
  return results;
}

void BatchNormTraining::run(TensorSpan in, TensorSpan out) const {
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

Tensors BatchNormTraining::save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const {
  return {inputs[image], inputs[scale], outputs[1], outputs[2]};
}

Tensors BatchNormTraining::backward(const Backward& context) const {
  if (is_grad_enabled())
    return differentiable_gradients(context.grad(), context.saved[image], context.saved[scale], eps);
  Tensors inputs{packed_images(context.grad())};
  inputs.insert(inputs.end(), context.saved.begin(), context.saved.end());
  return apply_all(BatchNormBackward{eps}, inputs);
}

std::vector<Result> BatchNormBackward::infer(TensorSpan inputs) const {
  const Layout channels = dense_like(layout_of(inputs[2]));
  return {{image_layout(inputs[1].shape(), inputs[1])}, {channels}, {channels}};
}

void BatchNormBackward::run(TensorSpan in, TensorSpan out) const {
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

std::vector<Result> BatchNormInference::infer(TensorSpan inputs) const {
  return {{image_layout(inputs[image].shape(), inputs[image])}};
}

void BatchNormInference::run(TensorSpan in, TensorSpan out) const {
  launch(in[image].device(), BatchNormInferenceCall{.problem = {in[image].dtype(), images_of(in[image]), eps},
                                                    .x = data_of(in[image]),
                                                    .weight = data_of(in[scale]),
                                                    .bias = data_of(in[shift]),
                                                    .running_mean = data_of(in[tracked_mean]),
                                                    .running_var = data_of(in[tracked_variance]),
                                                    .y = data_of(out[0])});
}

Tensors BatchNormInference::save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& needs) const {
  return {needs[scale] ? inputs[image] : Tensor{}, inputs[scale], {}, inputs[tracked_mean], inputs[tracked_variance]};
}

Tensors BatchNormInference::backward(const Backward& context) const {
  const TensorSpan saved = context.saved;
  const Tensor dy = context.grad().to(saved[scale].dtype());
  const Tensor deviation = sqrt(saved[tracked_variance] + eps);
  Tensors grads(3);
  if (context.needs[image]) grads[image] = dy * per_channel(saved[scale] / deviation, dy.dim());
  if (context.needs[scale]) {
    grads[scale] = (dy * (saved[image] - per_channel(saved[tracked_mean], dy.dim()))).sum(pixel_dims(dy)) / deviation;
  }
  if (context.needs[shift]) grads[shift] = dy.sum(pixel_dims(dy));
  return grads;
}

}  // namespace detail

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options) {
  using detail::packed;
  using detail::per_channel;
  detail::check(input, running_mean, running_var, options);
  const DType wide = detail::compute_type(input.dtype());
  const auto parameter = [&](const Tensor& given, double absent) {
    return given.defined() ? packed(given.to(wide)) : full({input.size(1)}, absent, {wide, input.device()});
  };
  const Tensor weight = parameter(options.weight, 1);
  const Tensor bias = parameter(options.bias, 0);
  if (input.numel() == 0) {
    return ((input * per_channel(weight, input.dim())) + per_channel(bias, input.dim())).to(input.dtype());
  }

  detail::Tensors inputs{detail::packed_images(detail::widen_on_cpu(input)), weight, bias};
  if (running_mean.defined())
    inputs.insert(inputs.end(), {packed(running_mean.to(wide)), packed(running_var.to(wide))});
  if (!options.training) return detail::apply_one(detail::BatchNormInference{options.eps}, inputs).to(input.dtype());

  const Tensor y = detail::apply_one(detail::BatchNormTraining{options.eps, options.momentum}, inputs);
  const auto write_back = [](const Tensor& given, const Tensor& updated) {
    if (given.impl() != updated.impl()) given.copy_(updated);
  };
  if (running_mean.defined()) {
    write_back(running_mean, inputs[detail::BatchNormInputs::tracked_mean]);
    write_back(running_var, inputs[detail::BatchNormInputs::tracked_variance]);
  }
  return y.to(input.dtype());
}

}  // namespace autograd
