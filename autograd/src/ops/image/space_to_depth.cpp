#include "ops/image/space_to_depth.hpp"

#include "device/launch.hpp"
#include "kernels/space_to_depth.hpp"

namespace autograd::detail {

void SpaceToDepth::run(TensorSpan inputs, TensorSpan outputs) const {
  const auto four = [](const Shape& values) { return std::array{values[0], values[1], values[2], values[3]}; };
  const Tensor& x = inputs[0];
  launch(x.device(), kernels::SpaceToDepth{.block = block,
                                           .padding = padding,
                                           .shift = shift,
                                           .x = data_of(x),
                                           .x_type = kernel_type(x.dtype()),
                                           .x_sizes = four(x.shape()),
                                           .x_strides = four(x.strides()),
                                           .y = data_of(outputs[0]),
                                           .y_type = kernel_type(result.dtype),
                                           .y_sizes = four(result.shape)});
}

}  // namespace autograd::detail
