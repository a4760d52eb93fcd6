#include "ops/fused_convolution.hpp"

#include "gpu/gpu.hpp"
#include "ops/convolution.hpp"
#include "ops/images.hpp"
#include "ops/pointwise.hpp"

namespace autograd::detail {
namespace {

/// Whether cuDNN has done all of `op`.
bool try_fused_engine(const FusedConvolution& op, TensorSpan inputs, const Tensor& y) {
  const Tensor& x = inputs[0];
  const Tensor& w = inputs[1];
  const bool residual = inputs.size() > 3;
  const ConvolutionCall::Problem product{
      Convolution::Pass::forward, x.dtype(), images_of(x), images_of(w), images_of(y), op.sliding};
  bool served = false;
  if constexpr (gpu::is_built) {
    gpu::run(x.device(), FusedConvolutionCall{.problem = {product, residual, op.relu},
                                              .x = data_of(x),
                                              .w = data_of(w),
                                              .bias = data_of(inputs[2]),
                                              .z = residual ? data_of(inputs[3]) : nullptr,
                                              .y = data_of(y),
                                              .served = &served});
  }
  return served;
}

}  // namespace

std::vector<Result> FusedConvolution::infer(TensorSpan inputs) const { return {{image_layout(shape, inputs[0])}}; }

void FusedConvolution::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& y = outputs[0];
  if (y.device().is_cuda() && try_fused_engine(*this, inputs, y)) return;
  const auto overwrite = [&](Function function, std::initializer_list<Operand> operands) {
    Tensors tensors;
    const Pointwise op = describe(function, operands, tensors);
    op.run(tensors, outputs);
  };
  Convolution{Convolution::Pass::forward, sliding, shape}.run(inputs.first(2), outputs);
  for (const Tensor& term : inputs.subspan(2)) overwrite(Function::add, {y, term});
  if (relu) overwrite(Function::relu, {y});
}

}  // namespace autograd::detail
