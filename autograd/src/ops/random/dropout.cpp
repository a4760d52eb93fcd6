#include "ops/random/dropout.hpp"

#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/functional/dropout.hpp"
#include "autograd/math.hpp"
#include "device/launch.hpp"
#include "kernels/dropout.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/random/random.hpp"

namespace autograd {
namespace detail {

namespace {

bool drops(std::string_view op, const Tensor& input, DropoutOptions options) {
  require_probability(op, options.p);
  if (!options.training || options.p == 0) return false;
  require(is_floating_point(input.dtype()), op, "expected a floating-point input, got {}", input.dtype());
  return true;
}

}  // namespace

std::vector<Result> Dropout::infer(TensorSpan inputs) const {
  if (mask_of == 0) return Op::infer(inputs);
  return {{dense({kernels::ceil_div(mask_of, 8)}, uint8, inputs[0].device())}};
}

void Dropout::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& y = outputs[0];
  launch(y.device(), kernels::Dropout{.type = kernel_type(y.dtype()),
                                      .count = y.numel(),
                                      .threshold = static_cast<std::uint64_t>(p * 0x1p32),
                                      .scale = scale(),
                                      .state = data_of<std::int64_t>(inputs.back()),
                                      .x = data_of(inputs[0]),
                                      .y = data_of(y)});
}

Tensors Dropout::backward(const Backward& context) const {
  return {apply_one(Dropout{p}, {packed(context.grad()), context.saved[0]})};
}

}  // namespace detail

Tensor dropout(const Tensor& input, DropoutOptions options) {
  if (!detail::drops("dropout", input, options)) return input;
  const Shape order = detail::dense_like(detail::layout_of(input)).order();
  const Tensor in_memory_order = detail::packed(input.permute(order));
  return detail::apply_one(detail::Dropout{options.p}, {in_memory_order, detail::next_random_state(input.device())})
      .permute(detail::inverse(order));
}

Tensor dropout2d(const Tensor& input, DropoutOptions options) {
  detail::require(input.dim() >= 2, "dropout2d", "expected an input (N, C, ...), got {}", input.shape());
  if (!detail::drops("dropout2d", input, options)) return input;
  Shape channels = input.shape();
  std::fill(channels.begin() + 2, channels.end(), 1);
  return input * dropout(ones(channels, {input.dtype(), input.device()}), options);
}

}  // namespace autograd
