// The two ops behind all indexing. Each is the gradient of the other.
#include "ops/shape/gather_scatter.hpp"

#include "autograd/creation.hpp"
#include "device/faults.hpp"
#include "device/launch.hpp"
#include "kernels/index.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd::detail {
namespace {

kernels::Selection selection(const Indexing& indexing, const Tensor& table, const Tensor& index) {
  const Shape& shape = table.shape();
  return {.type = kernel_type(table.dtype()),
          .outer = product(shape, 0, indexing.dim),
          .length = shape[indexing.dim],
          .inner = product(shape, indexing.dim + 1, table.dim()),
          .count = indexing.per_element ? index.size(indexing.dim) : index.numel(),
          .indices = data_of<std::int64_t>(index),
          .per_element = indexing.per_element,
          .source = indexing.source};
}

/// Zeros that take no memory.
Tensor zeros_as(const Layout& layout) { return zeros({}, {layout.dtype, layout.device}).expand(layout.shape); }

}  // namespace

std::string_view IndexSelect::name() const { return name_of(indexing.source); }

std::vector<Result> IndexSelect::infer(TensorSpan inputs) const {
  Shape shape = inputs[0].shape();
  shape[indexing.dim] = indexing.per_element ? inputs[1].size(indexing.dim) : inputs[1].numel();
  return {{dense(std::move(shape), inputs[0].dtype(), inputs[0].device())}};
}

void IndexSelect::run(TensorSpan inputs, TensorSpan outputs) const {
  launch(outputs[0].device(),
         kernels::IndexSelect{selection(indexing, inputs[0], inputs[1]), data_of(inputs[0]), data_of(outputs[0])});
}

Tensors IndexSelect::backward(const Backward& context) const {
  return {scatter_indexed({indexing, true, false}, zeros_as(context.inputs[0]), context.saved[0], context.grad())};
}

std::string_view Scatter::name() const { return name_of(indexing.source); }

std::vector<Result> Scatter::infer(TensorSpan inputs) const {
  return {in_place ? Result::in_place(0) : Result{dense(inputs[0].shape(), inputs[0].dtype(), inputs[0].device())}};
}

void Scatter::run(TensorSpan inputs, TensorSpan outputs) const {
  if (!in_place) launch_copy(outputs[0], inputs[0]);
  launch(outputs[0].device(),
         kernels::Scatter{selection(indexing, outputs[0], inputs[1]), data_of<std::int64_t>(inputs[2]), accumulate,
                          data_of(inputs[3]), data_of(outputs[0])});
}

Tensors Scatter::backward(const Backward& context) const {
  const Tensor& grad = context.grad();
  const Tensor& index = context.saved[0];
  Tensors grads(4);
  if (context.needs[0]) grads[0] = accumulate ? grad : scatter_indexed(*this, grad, index, zeros_as(context.inputs[3]));
  if (context.needs[3]) grads[3] = select_indexed(indexing, grad, index);
  return grads;
}

Tensor select_indexed(const Indexing& indexing, const Tensor& table, const Tensor& index) {
  return apply_one(IndexSelect{indexing}, {table.contiguous(), index.to(int64).contiguous()});
}

Tensor scatter_indexed(const Scatter& op, const Tensor& table, const Tensor& index, const Tensor& slices) {
  const Tensor indices = index.to(int64).contiguous();
  const Tensor order = indices.numel() == 1
                           ? indices
                           : (op.indexing.per_element ? indices.movedim(op.indexing.dim, -1) : indices).argsort();
  return apply_one(op, {table, indices, order, slices.contiguous()});
}

}  // namespace autograd::detail
