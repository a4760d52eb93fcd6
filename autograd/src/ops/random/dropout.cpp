#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/functional/dropout.hpp"
#include "autograd/math.hpp"
#include "core/op.hpp"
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

/// (x, random state) -> x with some elements zeroed and the rest scaled, all packed. It is its own gradient.
struct Dropout final : Op {
  explicit Dropout(double probability) : p(probability) {}
  double p;

  bool operator==(const Dropout&) const = default;
  [[nodiscard]] std::string_view name() const override { return "dropout"; }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const Tensor& x = inputs[0];
    launch(x.device(), kernels::Dropout{.type = kernel_type(x.dtype()),
                                        .count = x.numel(),
                                        .threshold = static_cast<std::uint64_t>(p * 0x1p32),
                                        .scale = p < 1 ? 1 / (1 - p) : 0,
                                        .state = data_of<std::int64_t>(inputs[1]),
                                        .x = data_of(x),
                                        .y = data_of(outputs[0])});
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {apply_one(Dropout{p}, {packed(context.grad()), context.saved[0]})};
  }
};

}  // namespace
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
