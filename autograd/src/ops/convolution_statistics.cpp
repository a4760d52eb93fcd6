#include "ops/convolution_statistics.hpp"

#include "core/launch.hpp"
#include "ops/images.hpp"

namespace autograd::detail {

std::vector<Result> ConvolutionStatistics::infer(TensorSpan inputs) const {
  std::vector<Result> results = statistics.infer(inputs.subspan(1));
  for (Result& result : results) ++result.input;
  results.push_back({dense({2, convolution.shape[1]}, float32, images.device)});
  results.insert(results.begin(), convolution.infer(inputs.first(2)).front());
  return results;
}

void ConvolutionStatistics::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& x = inputs[0];
  const Tensor& w = inputs[1];
  const Tensor& y = outputs[0];
  auto* const sums = data_of<float>(outputs.back());
  const ConvolutionCall::Problem problem{convolution.pass, x.dtype(),    images_of(x),
                                         images_of(w),     images_of(y), convolution.sliding};
  bool served = false;
  if constexpr (gpu::is_built) {
    gpu::run(x.device(), ConvolutionSumsCall{problem, data_of(x), data_of(w), data_of(y), sums, &served});
  }

  Tensors operands(inputs.begin() + 1, inputs.end());
  operands[0] = make_tensor(y.impl()->storage, images);
  kernels::ChannelStatistics call = statistics.call(operands, outputs.subspan(1));
  if (served) {
    call.sums = sums;
    call.parts = y.size(1) / images.shape[1];
  } else {
    convolution.run(inputs.first(2), outputs.first(1));
  }
  launch(x.device(), call);
}

}  // namespace autograd::detail
