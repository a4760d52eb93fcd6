#include "ops/image/pooling.hpp"

#include "device/launch.hpp"
#include "ops/image/images.hpp"

namespace autograd::detail {
namespace {

/// Images like `like`, but of `grid`'s size.
Layout resized(const Tensor& like, const kernels::Grid& grid) {
  const std::array<std::int64_t, 3> sizes{grid.depth, grid.rows, grid.columns};
  Shape shape{like.size(0), like.size(1)};
  shape.insert(shape.end(), sizes.end() - (like.dim() - 2), sizes.end());
  return image_layout(shape, like);
}

/// (x, winners) -> y, the winning element of each window. It and MaxPoolBackward are each other's gradient.
struct MaxPoolSelect final : Op {
  explicit MaxPoolSelect(const kernels::Pooling& sizes) : shape(sizes) {}
  kernels::Pooling shape;

  bool operator==(const MaxPoolSelect&) const = default;
  [[nodiscard]] std::string_view name() const override { return "max_pool_select"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{resized(inputs[0], shape.output())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(inputs[0].device(),
           kernels::MaxPoolSelect{shape, data_of(inputs[0]), data_of(inputs[1]), data_of(outputs[0])});
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override { return MaxPool{shape}.backward(context); }
};

}  // namespace

std::vector<Result> MaxPool::infer(TensorSpan inputs) const {
  const Layout values = resized(inputs[0], shape.output());
  Layout winners = values;
  winners.dtype = has_byte_winners(shape) ? uint8 : int32;
  return {{values}, Result::auxiliary(std::move(winners))};
}

void MaxPool::run(TensorSpan inputs, TensorSpan outputs) const {
  launch(inputs[0].device(), kernels::MaxPool{shape, data_of(inputs[0]), data_of(outputs[0]), data_of(outputs[1])});
}

Tensors MaxPool::save(TensorSpan /*inputs*/, TensorSpan outputs, const std::vector<bool>& /*needs*/) const {
  return {outputs[1]};
}

Tensors MaxPool::backward(const Backward& context) const {
  return {apply_one(MaxPoolBackward{shape}, {packed_images(context.grad()), context.saved[0]})};
}

std::vector<Result> MaxPoolBackward::infer(TensorSpan inputs) const { return {{resized(inputs[0], shape.input())}}; }

void MaxPoolBackward::run(TensorSpan inputs, TensorSpan outputs) const {
  launch(inputs[0].device(),
         kernels::MaxPoolBackward{shape, data_of(inputs[0]), data_of(inputs[1]), data_of(outputs[0])});
}

Tensors MaxPoolBackward::backward(const Backward& context) const {
  return {apply_one(MaxPoolSelect{shape}, {packed_images(context.grad()), context.saved[0]})};
}

std::string_view Resample::name() const {
  if (how.pools()) return how.transposed ? "avg_pool_backward" : "avg_pool";
  return how.transposed ? "interpolate_backward" : "interpolate";
}

std::vector<Result> Resample::infer(TensorSpan inputs) const { return {{resized(inputs[0], how.target())}}; }

void Resample::run(TensorSpan inputs, TensorSpan outputs) const {
  launch(inputs[0].device(), kernels::Resample{how, data_of(inputs[0]), data_of(outputs[0])});
}

Tensors Resample::backward(const Backward& context) const {
  Resample transpose = *this;
  transpose.how.transposed = !how.transposed;
  return {apply_one(transpose, {packed_images(context.grad())})};
}

}  // namespace autograd::detail
