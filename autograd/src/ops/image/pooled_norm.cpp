#include "ops/image/pooled_norm.hpp"

#include "device/launch.hpp"

namespace autograd::detail {

void MaxPoolBeforeAffine::run(TensorSpan in, TensorSpan out) const {
  launch(in[0].device(), kernels::MaxPool{.shape = shape,
                                          .x = data_of(in[0]),
                                          .y = data_of(out[0]),
                                          .winners = data_of(out[1]),
                                          .scale = data_of(in[1])});
}

void PooledChannelGradient::run(TensorSpan in, TensorSpan out) const {
  launch(in[0].device(), kernels::MaxPoolBackward{.shape = shape,
                                                  .dy = data_of(in[0]),
                                                  .winners = data_of(in[1]),
                                                  .dx = data_of(out[0]),
                                                  .coefficients = data_of(in[3]),
                                                  .x = data_of(in[2])});
}

}  // namespace autograd::detail
