// Views of a part of a tensor.
#include <algorithm>
#include <numeric>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "ops/shape/rearrange.hpp"

namespace autograd {
namespace detail {
namespace {

struct Slice final : Op {
  explicit Slice(Region shown) : region(std::move(shown)) {}
  Region region;

  [[nodiscard]] std::string_view name() const override { return "slice"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {Result::view(region.within(layout_of(inputs[0])))};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {apply_one(Surround{dense_like(context.inputs[0]), region, 0}, {context.grad()})};
  }
};

/// All the pieces at once, so that the gradient is one `cat` and not a sum of as many whole tensors.
struct Split final : Op {
  Split(Shape lengths, std::int64_t along) : sizes(std::move(lengths)), dim(along) {}
  Shape sizes;
  std::int64_t dim;

  [[nodiscard]] std::string_view name() const override { return "split"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    std::vector<Result> pieces;
    Region region{inputs[0].shape()};
    for (const std::int64_t size : sizes) {
      region.shape[dim] = size;
      pieces.push_back(Result::view(region.within(layout_of(inputs[0]))));
      region.starts[dim] += size;
    }
    return pieces;
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const Layout& whole = context.inputs[0];
    Tensors pieces{context.grads.begin(), context.grads.end()};
    Tensor zero;
    Shape shape = whole.shape;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      if (pieces[i].defined()) continue;
      if (!zero.defined()) zero = zeros({}, {whole.dtype, whole.device});
      shape[dim] = sizes[i];
      pieces[i] = zero.expand(shape);
    }
    return {cat(pieces, dim)};
  }
};

std::int64_t existing_dim(std::string_view op, const Tensor& input, std::int64_t dim) {
  require(input.dim() > 0, op, "expected at least 1 dimension, got a 0-D tensor");
  return wrap_dim(op, dim, input.dim());
}

Tensor view_along(const Tensor& input, std::int64_t dim, std::int64_t start, std::int64_t count, std::int64_t step) {
  Region region{input.shape()};
  region.shape[dim] = count;
  region.starts[dim] = start;
  region.steps[dim] = count > 1 ? step : 1;
  return view_region(input, std::move(region));
}

}  // namespace

Layout Region::within(Layout whole) const {
  whole.shape = shape;
  if (whole.numel() == 0) return whole;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    whole.offset += starts[d] * whole.strides[d];
    whole.strides[d] *= steps[d];
  }
  return whole;
}

Tensor view_region(const Tensor& input, Region region) { return apply_one(Slice{std::move(region)}, {input}); }

}  // namespace detail

using detail::existing_dim;
using detail::require;

Tensor Tensor::narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const {
  const std::int64_t d = existing_dim("narrow", *this, dim);
  const std::int64_t first = start < 0 ? start + size(d) : start;
  require(first >= 0 && length >= 0 && length <= size(d) - first, "narrow",
          "start {} and length {} do not fit dimension {} of shape {}", start, length, d, shape());
  return detail::view_along(*this, d, first, length, 1);
}

Tensor Tensor::slice(std::int64_t dim, std::int64_t start, std::optional<std::int64_t> end, std::int64_t step) const {
  const std::int64_t d = existing_dim("slice", *this, dim);
  require(step > 0, "slice", "expected a positive step, got {}; use flip", step);
  const auto clip = [&](std::int64_t at) { return std::clamp<std::int64_t>(at < 0 ? at + size(d) : at, 0, size(d)); };
  const std::int64_t span = clip(end.value_or(size(d))) - clip(start);
  return detail::view_along(*this, d, clip(start), span > 0 ? 1 + ((span - 1) / step) : 0, step);
}

Tensor Tensor::select(std::int64_t dim, std::int64_t index) const {
  const std::int64_t d = existing_dim("select", *this, dim);
  require(index >= -size(d) && index < size(d), "select", "index {} is out of range for dimension {} of shape {}",
          index, d, shape());
  return narrow(d, index, 1).squeeze(d);
}

std::vector<Tensor> Tensor::split(const Shape& sizes, std::int64_t dim) const {
  const std::int64_t d = existing_dim("split", *this, dim);
  const auto fits = [&](std::int64_t piece) { return piece >= 0 && piece <= size(d); };
  require(std::ranges::all_of(sizes, fits) && std::reduce(sizes.begin(), sizes.end()) == size(d), "split",
          "expected sizes that add up to dimension {} of shape {}, got {}", d, shape(), sizes);
  return sizes.empty() ? std::vector<Tensor>{} : detail::apply_all(detail::Split{sizes, d}, {*this});
}

std::vector<Tensor> Tensor::split(std::int64_t split_size, std::int64_t dim) const {
  require(split_size > 0, "split", "expected a positive size, got {}", split_size);
  const std::int64_t total = size(existing_dim("split", *this, dim));
  Shape sizes(total / split_size, split_size);
  if (total % split_size != 0 || sizes.empty()) sizes.push_back(total % split_size);
  return split(sizes, dim);
}

std::vector<Tensor> Tensor::chunk(std::int64_t chunks, std::int64_t dim) const {
  require(chunks > 0, "chunk", "expected a positive number of chunks, got {}", chunks);
  const std::int64_t total = size(existing_dim("chunk", *this, dim));
  return total == 0 ? split(Shape(chunks, 0), dim) : split(1 + ((total - 1) / chunks), dim);
}

std::vector<Tensor> Tensor::unbind(std::int64_t dim) const {
  std::vector<Tensor> slices = split(Shape(size(existing_dim("unbind", *this, dim)), 1), dim);
  for (Tensor& slice : slices) slice = slice.squeeze(dim);
  return slices;
}

}  // namespace autograd
