#include "core/anomaly.hpp"

#include <algorithm>

#include "autograd/modes.hpp"

namespace autograd::detail {

bool has_nan(TensorSpan tensors) {
  const NoGradGuard no_grad;
  const DetectAnomalyGuard unwatched{false};
  return std::ranges::any_of(tensors, [](const Tensor& tensor) {
    return tensor.defined() && is_floating_point(tensor.dtype()) && tensor.isnan().any().item<bool>();
  });
}

void require_no_nan(const Op& op, TensorSpan inputs, TensorSpan outputs, const std::vector<Result>& results) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool auxiliary = !results[i].differentiable && results[i].memory == Result::Memory::fresh;
    if (auxiliary || !has_nan(outputs.subspan(i, 1))) continue;
    std::vector<Shape> shapes;
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
    fail<Error>(op.name(), "this operation made a NaN out of inputs that had none, of shapes {}", shapes);
  }
}

}  // namespace autograd::detail
