#include "ops/image/convolution.hpp"

#include <algorithm>
#include <span>

#include "autograd/functional/convolution.hpp"
#include "autograd/math.hpp"
#include "core/modes.hpp"
#include "device/launch.hpp"
#include "ops/image/images.hpp"

namespace autograd {
namespace detail {

using Pass = Convolution::Pass;

std::string_view Convolution::name() const {
  constexpr std::array<std::string_view, 3> names{"convolution", "convolution_backward_data",
                                                  "convolution_backward_filter"};
  return names.at(static_cast<std::size_t>(pass));
}

std::vector<Result> Convolution::infer(TensorSpan inputs) const { return {{image_layout(shape, inputs[0])}}; }

ConvolutionCall::Problem Convolution::problem(const Layout& first, const Layout& second) const {
  const auto [x, w, y] =
      ConvolutionCall::roles(pass, images_of(first.shape), images_of(second.shape), images_of(shape));
  return {pass, first.dtype, x, w, y, sliding};
}

void Convolution::run(TensorSpan inputs, TensorSpan outputs) const {
  if (inputs[0].numel() == 0) return launch_zero(outputs[0]);
  launch(outputs[0].device(), ConvolutionCall::of(problem(layout_of(inputs[0]), layout_of(inputs[1])),
                                                  data_of(inputs[0]), data_of(inputs[1]), data_of(outputs[0])));
}

Tensors Convolution::save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& needs) const {
  return {needs[1] ? inputs[0] : Tensor{}, needs[0] ? inputs[1] : Tensor{}};
}

// The three passes are the derivatives of one trilinear form in x, w and y, so the gradients of each are the other two.
Tensors Convolution::backward(const Backward& context) const {
  const Tensor grad = packed_images(context.grad());
  const Tensor& first = context.saved[0];
  const Tensor& second = context.saved[1];
  const auto gradient = [&](std::size_t input, Pass by, const Tensor& a, const Tensor& b) {
    return context.needs[input] ? convolve({by, sliding, context.inputs[input].shape}, a, b) : Tensor{};
  };
  if (pass == Pass::forward) {
    return {gradient(0, Pass::backward_data, grad, second), gradient(1, Pass::backward_filter, grad, first)};
  }
  if (pass == Pass::backward_data) {
    return {gradient(0, Pass::forward, grad, second), gradient(1, Pass::backward_filter, first, grad)};
  }
  return {gradient(0, Pass::forward, second, grad), gradient(1, Pass::backward_data, first, grad)};
}

Tensor convolve(Convolution op, const Tensor& first, const Tensor& second) {
  return apply_one(std::move(op), {packed_images(first), packed_images(second)});
}

namespace {

using List = std::span<const std::int64_t>;

/// The arguments of a public function, whatever its rank.
struct Request {
  std::string_view op;
  Tensor bias;
  List stride;
  List padding;
  List dilation;
  std::int64_t groups;

  template <class Options>
  Request(std::string_view name, const Options& options)
      : op(name),
        bias(options.bias),
        stride(options.stride.values),
        padding(options.padding.values),
        dilation(options.dilation.values),
        groups(options.groups) {}

  [[nodiscard]] std::int64_t rank() const { return std::ssize(stride); }

  /// How far a filter reaches past its first tap along the spatial dimension `d`.
  [[nodiscard]] std::int64_t reach(const Tensor& weight, std::int64_t d) const {
    return (weight.size(2 + d) - 1) * dilation[d];
  }

  [[nodiscard]] Sliding sliding() const {
    Sliding result{.groups = groups};
    std::ranges::copy_backward(stride, result.stride.end());
    std::ranges::copy_backward(padding, result.padding.end());
    std::ranges::copy_backward(dilation, result.dilation.end());
    return result;
  }
};

/// Checks what both directions require, and gives the input with a batch dimension.
Tensor checked_batch(const Request& request, const Tensor& input, const Tensor& weight) {
  const auto& [op, bias, stride, padding, dilation, groups] = request;
  const std::int64_t dims = request.rank() + 2;
  if (input.dim() != dims && input.dim() != dims - 1) {
    fail(op, "expected an input {}, got {}", image_forms(request.rank()), input.shape());
  }
  require(weight.dim() == dims && weight.numel() > 0, op, "expected a nonempty weight of {} dimensions, got {}", dims,
          weight.shape());
  require(groups > 0 && weight.size(0) % groups == 0, op, "expected groups that divide the {} filters, got {}",
          weight.size(0), groups);
  const auto within = [](List values, std::int64_t least) {
    return std::ranges::all_of(values, [&](std::int64_t value) { return value >= least && value <= INT32_MAX; });
  };
  require(within(stride, 1) && within(padding, 0) && within(dilation, 1), op,
          "expected stride >= 1, padding >= 0 and dilation >= 1, each below 2^31, got {}, {} and {}", stride, padding,
          dilation);
  for (const Tensor& other : {weight, bias}) {
    if (!other.defined()) continue;
    require(other.device() == input.device(), op, "expected all tensors on one device, got {} and {}", input.device(),
            other.device());
  }
  Tensor batch = input.dim() == dims ? input : input.unsqueeze(0);
  require(product(batch.shape(), 2, dims) > 0, op, "expected images with pixels, got shape {}", input.shape());
  return batch;
}

void check_channels(const Request& request, const Tensor& batch, const Tensor& weight, std::int64_t expected) {
  require(batch.size(1) == expected, request.op, "expected {} input channels for weight {} and groups {}, got shape {}",
          expected, weight.shape(), request.groups, batch.shape());
}

/// `input` with `counts[d]` zeros at the end of each spatial dimension.
Tensor with_zeros(const Tensor& input, const Shape& counts) {
  if (std::ranges::max(counts) == 0) return input;
  Shape padding;
  for (const std::int64_t count : counts) padding.insert(padding.begin(), {0, count});
  return pad(input, padding);
}

/// Applies `op` under autocast, and adds the bias.
Tensor convolve_with_bias(const Request& request, Convolution op, const Tensor& input, const Tensor& weight) {
  const Tensor x = autocast(input);
  const Tensor w = autocast(weight);
  const Tensor bias = autocast(request.bias);
  require(x.dtype() == w.dtype() && is_floating_point(x.dtype()), request.op,
          "expected an input and a weight of one floating-point type, got {} and {}", x.dtype(), w.dtype());
  if (bias.defined()) {
    require(bias.shape() == Shape{op.shape[1]} && bias.dtype() == x.dtype(), request.op,
            "expected a {} bias of shape [{}], got {} {}", x.dtype(), op.shape[1], bias.dtype(), bias.shape());
  }
  const Tensor y = convolve(std::move(op), widen_on_cpu(x), widen_on_cpu(w));
  return (bias.defined() ? y + per_channel(bias, y.dim()) : y).to(x.dtype());
}

Tensor convolution(Request request, bool same_padding, const Tensor& input, const Tensor& weight) {
  Tensor x = checked_batch(request, input, weight);
  check_channels(request, x, weight, weight.size(1) * request.groups);
  Shape halves;
  if (same_padding) {
    Shape odd;
    for (std::int64_t d = 0; d < request.rank(); ++d) {
      require(request.stride[d] == 1, request.op, R"(expected a stride of 1 with padding "same", got {})",
              request.stride);
      halves.push_back(request.reach(weight, d) / 2);
      odd.push_back(request.reach(weight, d) % 2);
    }
    x = with_zeros(x, odd);
    request.padding = halves;
  }

  Shape shape{x.size(0), weight.size(0)};
  for (std::int64_t d = 0; d < request.rank(); ++d) {
    const std::int64_t room = x.size(2 + d) + (2 * request.padding[d]) - request.reach(weight, d) - 1;
    require(room >= 0, request.op, "weight {} with dilation {} does not fit input {} with padding {}", weight.shape(),
            request.dilation, input.shape(), request.padding);
    shape.push_back((room / request.stride[d]) + 1);
  }
  const Tensor y = convolve_with_bias(request, {Pass::forward, request.sliding(), std::move(shape)}, x, weight);
  return input.dim() == y.dim() ? y : y.squeeze(0);
}

Tensor transposed(const Request& request, List output_padding, const Tensor& input, const Tensor& weight) {
  Tensor x = checked_batch(request, input, weight);
  check_channels(request, x, weight, weight.size(0));
  Shape shape{x.size(0), weight.size(1) * request.groups};
  Shape more_pixels;
  for (std::int64_t d = 0; d < request.rank(); ++d) {
    const std::int64_t extra = output_padding[d];
    require(extra >= 0 && extra < std::max(request.stride[d], request.dilation[d]), request.op,
            "expected an output_padding from 0 to below the stride {} or the dilation {}, got {}", request.stride,
            request.dilation, output_padding);
    shape.push_back(((x.size(2 + d) - 1) * request.stride[d]) - (2 * request.padding[d]) + request.reach(weight, d) +
                    extra + 1);
    require(shape.back() > 0, request.op, "padding {} leaves no output for input {} and weight {}", request.padding,
            input.shape(), weight.shape());
    // Each whole stride of extra output is one more pixel of the convolution that this is the gradient of.
    more_pixels.push_back(extra / request.stride[d]);
  }
  x = with_zeros(x, more_pixels);
  const Tensor y = convolve_with_bias(request, {Pass::backward_data, request.sliding(), std::move(shape)}, x, weight);
  return input.dim() == y.dim() ? y : y.squeeze(0);
}

}  // namespace
}  // namespace detail

// conv2d and conv_transpose2d, for each rank.
#define AUTOGRAD_CONVOLUTIONS(N)                                                                                   \
  Tensor conv##N##d(const Tensor& input, const Tensor& weight, const ConvOptions<N>& options) {                    \
    return detail::convolution({"conv" #N "d", options}, options.padding.same, input, weight);                     \
  }                                                                                                                \
  Tensor conv_transpose##N##d(const Tensor& input, const Tensor& weight, const ConvTransposeOptions<N>& options) { \
    return detail::transposed({"conv_transpose" #N "d", options}, options.output_padding.values, input, weight);   \
  }
AUTOGRAD_CONVOLUTIONS(1)
AUTOGRAD_CONVOLUTIONS(2)
AUTOGRAD_CONVOLUTIONS(3)
#undef AUTOGRAD_CONVOLUTIONS

}  // namespace autograd
