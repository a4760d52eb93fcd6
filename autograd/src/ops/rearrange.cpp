// Ops that copy elements to new places: cat, flip and index_select.
#include "autograd/math.hpp"
#include "core/launch.hpp"
#include "kernels/index.hpp"
#include "kernels/pointwise.hpp"
#include "ops/copy.hpp"

namespace autograd {
namespace detail {
namespace {

struct Cat final : Op {
  explicit Cat(std::int64_t along) : dim(along) {}
  std::int64_t dim;

  [[nodiscard]] std::string_view name() const override { return "cat"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    Shape shape = inputs[0].shape();
    DType dtype = inputs[0].dtype();
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      Shape others = inputs[i].shape();
      if (others.size() == shape.size()) others[dim] = shape[dim];
      require(others == shape, name(),
              "expected shapes that differ only in dimension {}, got {} and, for tensor {}, {}", dim, inputs[0].shape(),
              i, inputs[i].shape());
      shape[dim] += inputs[i].size(dim);
      dtype = promote_types(dtype, inputs[i].dtype());
    }
    const bool images =
        shape.size() == 4 && !inputs[0].is_contiguous() && inputs[0].is_contiguous(MemoryFormat::channels_last);
    return {{dense(shape, dtype, inputs[0].device(), images ? MemoryFormat::channels_last : MemoryFormat::contiguous)}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    Layout slice = layout_of(outputs[0]);
    for (const Tensor& input : inputs) {
      slice.shape = input.shape();
      launch_copy(make_tensor(outputs[0].impl()->storage, slice), input);
      slice.offset += slice.shape[dim] * slice.strides[dim];
    }
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    Tensors grads;
    std::int64_t start = 0;
    for (const Layout& input : context.inputs) {
      grads.push_back(context.grad().narrow(dim, start, input.shape[dim]));
      start += input.shape[dim];
    }
    return grads;
  }
};

struct Flip final : Op {
  explicit Flip(std::vector<bool> dims) : flipped(std::move(dims)) {}
  std::vector<bool> flipped;

  [[nodiscard]] std::string_view name() const override { return "flip"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{dense_like(layout_of(inputs[0]))}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    Layout backwards = layout_of(inputs[0]);
    for (std::size_t d = 0; d < flipped.size(); ++d) {
      if (!flipped[d]) continue;
      backwards.offset += (backwards.shape[d] - 1) * backwards.strides[d];
      backwards.strides[d] = -backwards.strides[d];
    }
    launch_copy(outputs[0], make_tensor(inputs[0].impl()->storage, std::move(backwards)));
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {apply_one(Flip{flipped}, {context.grad()})};
  }
};

kernels::Selection selection(const Tensor& table, std::int64_t dim, const Tensor& index) {
  const Shape& shape = table.shape();
  return {kernel_type(table.dtype()),           product(shape, 0, dim), shape[dim],
          product(shape, dim + 1, table.dim()), index.numel(),          data_of<std::int64_t>(index)};
}

/// Adds packed slices into zeros of `shape`.
struct IndexSelectBackward final : Op {
  IndexSelectBackward(Shape whole, std::int64_t along) : shape(std::move(whole)), dim(along) {}
  Shape shape;
  std::int64_t dim;

  [[nodiscard]] std::string_view name() const override { return "index_select_backward"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{dense(shape, inputs[0].dtype(), inputs[0].device())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch_zero(outputs[0]);
    launch(outputs[0].device(),
           kernels::IndexAdd{selection(outputs[0], dim, inputs[1]), data_of(inputs[0]), data_of(outputs[0])});
  }
};

/// Its inputs are a packed table and packed int64 indices.
struct IndexSelect final : Op {
  explicit IndexSelect(std::int64_t along) : dim(along) {}
  std::int64_t dim;

  [[nodiscard]] std::string_view name() const override { return "index_select"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    Shape shape = inputs[0].shape();
    shape[dim] = inputs[1].numel();
    return {{dense(std::move(shape), inputs[0].dtype(), inputs[0].device())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(outputs[0].device(),
           kernels::IndexSelect{selection(inputs[0], dim, inputs[1]), data_of(inputs[0]), data_of(outputs[0])});
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan /*outputs*/,
                             const std::vector<bool>& /*needs*/) const override {
    return {inputs[1]};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {
        apply_one(IndexSelectBackward{context.inputs[0].shape, dim}, {context.grad().contiguous(), context.saved[0]})};
  }
};

}  // namespace
}  // namespace detail

using detail::require;

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim) {
  require(!tensors.empty(), "cat", "expected at least one tensor");
  require(tensors[0].dim() > 0, "cat", "expected at least 1 dimension, got a 0-D tensor; use stack");
  return detail::apply_one(detail::Cat{detail::wrap_dim("cat", dim, tensors[0].dim())}, tensors);
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim) {
  require(!tensors.empty(), "stack", "expected at least one tensor");
  const std::int64_t d = detail::wrap_dim("stack", dim, tensors[0].dim() + 1);
  std::vector<Tensor> slices;
  for (const Tensor& tensor : tensors) {
    require(tensor.shape() == tensors[0].shape(), "stack", "expected tensors of one shape, got {} and {}",
            tensors[0].shape(), tensor.shape());
    slices.push_back(tensor.unsqueeze(d));
  }
  return cat(slices, d);
}

Tensor Tensor::flip(const Dims& dims) const {
  return detail::apply_one(detail::Flip{detail::dim_mask("flip", dims.list(), dim())}, {*this});
}

Tensor Tensor::index_select(std::int64_t dim, const Tensor& index) const {
  constexpr std::string_view op = "index_select";
  require(this->dim() > 0, op, "expected at least 1 dimension, got a 0-D tensor");
  require(index.dim() <= 1 && (index.dtype() == int64 || index.dtype() == int32), op,
          "expected a 1-D int64 or int32 index, got {} {}", index.dtype(), index.shape());
  const std::int64_t d = detail::wrap_dim(op, dim, this->dim());
  const Tensor indices = index.to(int64).contiguous();

  // A dense table is read where it lies: repacking it could cost far more than the selection.
  const detail::Layout& layout = detail::layout_of(*this);
  if (is_contiguous() || !layout.is_dense()) return detail::apply_one(detail::IndexSelect{d}, {contiguous(), indices});
  const Shape order = layout.order();
  const Shape back = detail::inverse(order);
  return detail::apply_one(detail::IndexSelect{back[d]}, {permute(order), indices}).permute(back);
}

}  // namespace autograd
