#include "ops/image/convolution_statistics.hpp"

#include "device/launch.hpp"
#include "kernels/given_moments.hpp"
#include "ops/image/images.hpp"
#include "ops/reduce/moments.hpp"

namespace autograd::detail {

std::vector<Result> ConvolutionStatistics::infer(TensorSpan inputs) const {
  const Result statistic{dense({1, 1, pixels.shape[2]}, float32, pixels.device)};
  return {convolution.infer(inputs).front(),
          statistic,
          statistic,
          {dense({2, convolution.shape[1]}, float32, pixels.device)}};
}

void ConvolutionStatistics::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& x = inputs[0];
  const Tensor& w = inputs[1];
  const Tensor& y = outputs[0];
  auto* const sums = data_of<float>(outputs[3]);
  const ConvolutionCall::Problem problem{convolution.pass, x.dtype(),    images_of(x),
                                         images_of(w),     images_of(y), convolution.sliding};
  if (!try_library(x.device(), ConvolutionSumsCall{problem, data_of(x), data_of(w), data_of(y), sums})) {
    convolution.run(inputs, outputs.first(1));
    return Moments{}.run(Tensors{make_tensor(y.impl()->storage, pixels)}, outputs.subspan(1, 2));
  }
  if constexpr (gpu::is_built) {
    gpu::run(x.device(), kernels::GivenMoments{pixels.shape[1], pixels.shape[2], data_of<kernels::Half>(y), sums,
                                               y.size(1) / pixels.shape[2], data_of<float>(outputs[1]),
                                               data_of<float>(outputs[2])});
  }
}

}  // namespace autograd::detail
