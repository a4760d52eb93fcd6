#include "autograd/functional/convolution.hpp"
#include "autograd/math.hpp"
#include "core/calls.hpp"
#include "core/launch.hpp"
#include "core/modes.hpp"
#include "ops/copy.hpp"

namespace autograd {
namespace detail {
namespace {

using Pass = ConvolutionCall::Pass;

Tensor convolve(Pass pass, const Sliding& sliding, const Shape& shape, const Tensor& first, const Tensor& second);

/// The inputs are packed and channels-last: (x, w) forward, (dy, w) for the data and (dy, x) for the filter.
struct Convolution final : Op {
  Convolution(Pass which, const Sliding& how, Shape result) : pass(which), sliding(how), shape(std::move(result)) {}
  Pass pass;
  Sliding sliding;
  Shape shape;

  [[nodiscard]] std::string_view name() const override { return pass == Pass::forward ? "conv2d" : "conv2d_backward"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{dense(shape, inputs[0].dtype(), inputs[0].device(), MemoryFormat::channels_last)}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    if (inputs[0].numel() == 0) return launch_zero(outputs[0]);
    const Tensor& x = pass == Pass::forward ? inputs[0] : pass == Pass::backward_data ? outputs[0] : inputs[1];
    const Tensor& w = pass == Pass::backward_filter ? outputs[0] : inputs[1];
    const Tensor& y = pass == Pass::forward ? outputs[0] : inputs[0];
    const ConvolutionCall::Problem problem{pass, x.dtype(), images_of(x), images_of(w), images_of(y), sliding};
    launch(x.device(), ConvolutionCall{problem, data_of(x), data_of(w), data_of(y)});
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& needs) const override {
    return {needs[1] ? inputs[0] : Tensor{}, needs[0] ? inputs[1] : Tensor{}};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    if (pass != Pass::forward) return Op::backward(context);
    const Tensor dy = packed(context.grad(), MemoryFormat::channels_last);
    const auto gradient = [&](std::size_t input, Pass by) {
      return context.needs[input] ? convolve(by, sliding, context.inputs[input].shape, dy, context.saved[1 - input])
                                  : Tensor{};
    };
    return {gradient(0, Pass::backward_data), gradient(1, Pass::backward_filter)};
  }
};

Tensor convolve(Pass pass, const Sliding& sliding, const Shape& shape, const Tensor& first, const Tensor& second) {
  return apply_one(Convolution{pass, sliding, shape},
                   {packed(first, MemoryFormat::channels_last), packed(second, MemoryFormat::channels_last)});
}

Shape output_shape(const Shape& x, const Shape& w, const Sliding& sliding) {
  constexpr std::string_view op = "conv2d";
  constexpr std::int64_t limit = INT32_MAX;
  require(w.size() == 4 && product(w, 0, 4) > 0, op, "expected a nonempty weight (K, C / groups, R, S), got {}", w);
  require(sliding.groups > 0 && w[0] % sliding.groups == 0, op, "expected groups that divide the {} filters, got {}",
          w[0], sliding.groups);
  require(x[1] == w[1] * sliding.groups, op, "expected {} input channels for weight {} and groups {}, got shape {}",
          w[1] * sliding.groups, w, sliding.groups, x);
  Shape y{x[0], w[0]};
  for (std::size_t d = 0; d < 2; ++d) {
    const auto within = [](std::int64_t value, std::int64_t least) { return value >= least && value <= limit; };
    require(within(sliding.stride[d], 1) && within(sliding.dilation[d], 1) && within(sliding.padding[d], 0), op,
            "expected stride >= 1, padding >= 0 and dilation >= 1, each below 2^31, got {}, {} and {}", sliding.stride,
            sliding.padding, sliding.dilation);
    const std::int64_t room = x[2 + d] + (2 * sliding.padding[d]) - (((w[2 + d] - 1) * sliding.dilation[d]) + 1);
    require(room >= 0 && x[2 + d] > 0, op, "weight {} with dilation {} does not fit input {} with padding {}", w,
            sliding.dilation, x, sliding.padding);
    y.push_back((room / sliding.stride[d]) + 1);
  }
  return y;
}

}  // namespace
}  // namespace detail

Tensor conv2d(const Tensor& input, const Tensor& weight, const Conv2dOptions& options) {
  using detail::require;
  if (input.dim() == 3) return conv2d(input.unsqueeze(0), weight, options).squeeze(0);
  require(input.dim() == 4, "conv2d", "expected an input (N, C, H, W) or (C, H, W), got {}", input.shape());
  const detail::Sliding sliding{{options.stride.height, options.stride.width},
                                {options.padding.height, options.padding.width},
                                {options.dilation.height, options.dilation.width},
                                options.groups};
  const Shape shape = detail::output_shape(input.shape(), weight.shape(), sliding);
  const Tensor x = detail::autocast(input);
  const Tensor w = detail::autocast(weight);
  const Tensor bias = detail::autocast(options.bias);
  require(x.dtype() == w.dtype() && is_floating_point(x.dtype()), "conv2d",
          "expected an input and a weight of one floating-point type, got {} and {}", x.dtype(), w.dtype());
  if (bias.defined()) {
    require(bias.shape() == Shape{shape[1]} && bias.dtype() == x.dtype(), "conv2d",
            "expected a {} bias of shape [{}], got {} {}", x.dtype(), shape[1], bias.dtype(), bias.shape());
  }

  const Tensor y =
      detail::convolve(detail::Pass::forward, sliding, shape, detail::widen_on_cpu(x), detail::widen_on_cpu(w));
  return (bias.defined() ? y + bias.view({-1, 1, 1}) : y).to(x.dtype());
}

}  // namespace autograd
