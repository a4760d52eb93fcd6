// Ops that rearrange a tensor without moving it. Each gradient is the inverse rearrangement.
#include <algorithm>

#include "core/op.hpp"

namespace autograd {
namespace detail {
namespace {

struct Reshape final : Op {
  Reshape(Shape new_shape, Shape new_strides) : shape(std::move(new_shape)), strides(std::move(new_strides)) {}
  Shape shape;
  Shape strides;

  [[nodiscard]] std::string_view name() const override { return "reshape"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Layout& input = layout_of(inputs[0]);
    return {Result::view({shape, strides, input.offset, input.dtype, input.device})};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {context.grad().reshape(context.inputs[0].shape)};
  }
};

struct Permute final : Op {
  explicit Permute(Shape order) : dims(std::move(order)) {}
  Shape dims;

  [[nodiscard]] std::string_view name() const override { return "permute"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    Layout layout = layout_of(inputs[0]);
    for (std::size_t d = 0; d < dims.size(); ++d) {
      layout.shape[d] = inputs[0].shape()[dims[d]];
      layout.strides[d] = inputs[0].strides()[dims[d]];
    }
    return {Result::view(std::move(layout))};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {context.grad().permute(inverse(dims))};
  }
};

struct Expand final : Op {
  explicit Expand(Shape sizes) : shape(std::move(sizes)) {}
  Shape shape;

  [[nodiscard]] std::string_view name() const override { return "expand"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Layout& input = layout_of(inputs[0]);
    const auto check = [&](bool holds) {
      require(holds, name(), "shape {} does not expand to {}", input.shape, shape);
    };
    const std::int64_t added = std::ssize(shape) - std::ssize(input.shape);
    check(added >= 0);
    Shape sizes = shape;
    Shape strides(shape.size(), 0);
    for (std::int64_t d = 0; d < std::ssize(input.shape); ++d) {
      std::int64_t& size = sizes[added + d];
      if (size == -1) size = input.shape[d];
      check(size == input.shape[d] || input.shape[d] == 1);
      if (size == input.shape[d]) strides[added + d] = input.strides[d];
    }
    Layout layout = dense(std::move(sizes), input.dtype, input.device);
    layout.strides = std::move(strides);
    layout.offset = input.offset;
    return {Result::view(std::move(layout))};
  }

  // The engine sums a gradient over whatever was broadcast.
  [[nodiscard]] Tensors backward(const Backward& context) const override { return {context.grad()}; }
};

/// `shape` with its -1 worked out, once it is known to hold as many elements as `from`.
Shape resolve(std::string_view op, const Shape& from, Shape shape) {
  const Shape asked = shape;
  const std::int64_t count = product(from, 0, std::ssize(from));
  const auto check = [&](bool holds) {
    require(holds, op, "shape {} does not fit the {} elements of shape {}", asked, count, from);
  };
  const auto unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  std::int64_t known = 1;
  for (const std::int64_t size : shape) check(size >= 0 && !__builtin_mul_overflow(known, size, &known));
  if (unknown != shape.end()) {
    check(known > 0 && count % known == 0);
    *unknown = count / known;
  } else {
    check(known == count);
  }
  return shape;
}

}  // namespace
}  // namespace detail

using detail::apply_one;
using detail::layout_of;
using detail::require;
using detail::wrap_dim;

Tensor Tensor::view(Shape shape) const {
  shape = detail::resolve("view", this->shape(), std::move(shape));
  auto new_strides = detail::view_strides(layout_of(*this), shape);
  require(new_strides.has_value(), "view",
          "shape {} with strides {} cannot be seen as {} without a copy (images are kept channels-last); use reshape",
          this->shape(), strides(), shape);
  return apply_one(detail::Reshape{std::move(shape), std::move(*new_strides)}, {*this});
}

Tensor Tensor::reshape(Shape shape) const {
  shape = detail::resolve("reshape", this->shape(), std::move(shape));
  auto new_strides = detail::view_strides(layout_of(*this), shape);
  if (!new_strides) return contiguous().view(std::move(shape));
  return apply_one(detail::Reshape{std::move(shape), std::move(*new_strides)}, {*this});
}

Tensor Tensor::flatten(std::int64_t start_dim, std::int64_t end_dim) const {
  const std::int64_t first = wrap_dim("flatten", start_dim, dim());
  const std::int64_t last = wrap_dim("flatten", end_dim, dim());
  require(first <= last, "flatten", "expected start_dim <= end_dim, got {} and {}", first, last);
  if (dim() == 0) return reshape({1});
  Shape merged = shape();
  merged[first] = detail::product(shape(), first, last + 1);
  merged.erase(merged.begin() + first + 1, merged.begin() + last + 1);
  return reshape(std::move(merged));
}

Tensor Tensor::unflatten(std::int64_t dim, const Shape& sizes) const {
  require(this->dim() > 0 && !sizes.empty(), "unflatten",
          "expected a dimension and its new sizes, got shapes {} and {}", shape(), sizes);
  const std::int64_t d = wrap_dim("unflatten", dim, this->dim());
  const Shape parts = detail::resolve("unflatten", {size(d)}, sizes);
  Shape whole = shape();
  whole.insert(whole.erase(whole.begin() + d), parts.begin(), parts.end());
  return view(std::move(whole));
}

Tensor Tensor::squeeze() const {
  Shape sizes = shape();
  std::erase(sizes, 1);
  return view(std::move(sizes));
}

Tensor Tensor::squeeze(std::int64_t dim) const {
  const std::int64_t d = wrap_dim("squeeze", dim, this->dim());
  Shape sizes = shape();
  if (!sizes.empty() && sizes[d] == 1) sizes.erase(sizes.begin() + d);
  return view(std::move(sizes));
}

Tensor Tensor::unsqueeze(std::int64_t dim) const {
  Shape sizes = shape();
  sizes.insert(sizes.begin() + wrap_dim("unsqueeze", dim, this->dim() + 1), 1);
  return view(std::move(sizes));
}

Tensor Tensor::permute(Shape dims) const {
  require(std::ssize(dims) == dim(), "permute", "expected an order of all {} dimensions, got {}", dim(), dims);
  detail::dim_mask("permute", dims, dim());
  for (std::int64_t& d : dims) d = wrap_dim("permute", d, dim());
  return apply_one(detail::Permute{std::move(dims)}, {*this});
}

Tensor Tensor::transpose(std::int64_t dim0, std::int64_t dim1) const {
  Shape dims = detail::order_of(MemoryFormat::contiguous, shape().size());
  const std::int64_t first = wrap_dim("transpose", dim0, dim());
  const std::int64_t second = wrap_dim("transpose", dim1, dim());
  if (first != second) std::swap(dims[first], dims[second]);
  return apply_one(detail::Permute{std::move(dims)}, {*this});
}

Tensor Tensor::movedim(std::int64_t source, std::int64_t destination) const {
  Shape dims = detail::order_of(MemoryFormat::contiguous, shape().size());
  const std::int64_t from = wrap_dim("movedim", source, dim());
  const std::int64_t to = wrap_dim("movedim", destination, dim());
  if (from != to) {
    dims.erase(dims.begin() + from);
    dims.insert(dims.begin() + to, from);
  }
  return apply_one(detail::Permute{std::move(dims)}, {*this});
}

Tensor Tensor::t() const {
  require(dim() <= 2, "t", "expected at most 2 dimensions, got shape {}", shape());
  return transpose(0, -1);
}

Tensor Tensor::expand(Shape shape) const { return apply_one(detail::Expand{std::move(shape)}, {*this}); }

}  // namespace autograd
