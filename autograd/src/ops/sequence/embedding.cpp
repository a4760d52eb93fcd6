#include "ops/sequence/embedding.hpp"

#include "autograd/functional/embedding.hpp"
#include "autograd/math.hpp"
#include "device/launch.hpp"
#include "kernels/embedding.hpp"
#include "kernels/index.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd {
namespace detail {

std::vector<Result> Embedding::infer(TensorSpan inputs) const {
  Shape shape = inputs[1].shape();
  shape.push_back(inputs[0].size(1));
  return {{dense(std::move(shape), inputs[0].dtype(), inputs[0].device())}};
}

void Embedding::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& table = inputs[0];
  const kernels::Selection selection{.type = kernel_type(table.dtype()),
                                     .outer = 1,
                                     .length = table.size(0),
                                     .inner = table.size(1),
                                     .count = inputs[1].numel(),
                                     .indices = data_of<std::int64_t>(inputs[1]),
                                     .source = kernels::IndexFault::embedding};
  launch(table.device(), kernels::IndexSelect{selection, data_of(table), data_of(outputs[0])});
}

Tensors Embedding::save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& /*needs*/) const {
  return {inputs[1]};
}

Tensors Embedding::backward(const Backward& context) const {
  const Layout& table = context.inputs[0];
  const Tensor dy = packed(context.grad().to(compute_type(table.dtype)));
  return {apply_one(EmbeddingBackward{table.shape[0], padding_index}, {dy, context.saved[0]})};
}

std::vector<Result> EmbeddingBackward::infer(TensorSpan inputs) const {
  if (inputs.size() > 2) return {Result::in_place(2)};
  return {{dense({length, inputs[0].size(-1)}, inputs[0].dtype(), inputs[0].device())}};
}

void EmbeddingBackward::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& dy = inputs[0];
  if (inputs.size() == 2) launch_zero(outputs[0]);
  launch(dy.device(),
         kernels::EmbeddingBackward{kernel_type(dy.dtype()), inputs[1].numel(), length, dy.size(-1), padding_index,
                                    data_of<std::int64_t>(inputs[1]), data_of(dy), data_of(outputs[0])});
}

Tensors EmbeddingBackward::save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& /*needs*/) const {
  return {inputs[1]};
}

Tensors EmbeddingBackward::backward(const Backward& context) const {
  const Tensor& indices = context.saved[0];
  return {where((indices == padding_index).unsqueeze(-1), 0, embedding(indices, context.grad()))};
}

std::int64_t wrap_padding_index(std::string_view op, std::optional<std::int64_t> padding_idx, std::int64_t length) {
  if (!padding_idx) return -1;
  require(*padding_idx >= -length && *padding_idx < length, op, "expected a padding_idx in [{}, {}), got {}", -length,
          length, *padding_idx);
  return *padding_idx < 0 ? *padding_idx + length : *padding_idx;
}

}  // namespace detail

Tensor embedding(const Tensor& input, const Tensor& weight, EmbeddingOptions options) {
  constexpr std::string_view op = "embedding";
  detail::require(weight.dim() == 2, op, "expected a weight of shape (count, size), got {}", weight.shape());
  detail::require(input.dtype() == int64 || input.dtype() == int32, op, "expected int64 or int32 indices, got {}",
                  input.dtype());
  return detail::apply_one(detail::Embedding{detail::wrap_padding_index(op, options.padding_idx, weight.size(0))},
                           {weight.contiguous(), input.to(int64).contiguous()});
}

}  // namespace autograd
