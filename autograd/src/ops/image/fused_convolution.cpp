#include "ops/image/fused_convolution.hpp"

#include "device/launch.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/image/convolution.hpp"
#include "ops/image/images.hpp"

namespace autograd::detail {
namespace {

/// Whether cuDNN has done all of `op`.
bool try_fused_engine(const FusedConvolution& op, TensorSpan inputs, const Tensor& y) {
  const Tensor& x = inputs[0];
  const Tensor& w = inputs[1];
  const bool residual = inputs.size() > 3;
  const auto product =
      Convolution{Convolution::Pass::forward, op.sliding, op.shape}.problem(layout_of(x), layout_of(w));
  return try_library(x.device(), FusedConvolutionCall{.problem = {product, residual, op.relu},
                                                      .x = data_of(x),
                                                      .w = data_of(w),
                                                      .bias = data_of(inputs[2]),
                                                      .z = residual ? data_of(inputs[3]) : nullptr,
                                                      .y = data_of(y)});
}

}  // namespace

std::vector<Result> FusedConvolution::infer(TensorSpan inputs) const { return {{image_layout(shape, inputs[0])}}; }

void FusedConvolution::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& y = outputs[0];
  if (try_fused_engine(*this, inputs, y)) return;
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
