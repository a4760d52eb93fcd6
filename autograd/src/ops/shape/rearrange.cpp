#include "ops/shape/rearrange.hpp"

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "device/launch.hpp"
#include "kernels/gradients.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd {
namespace detail {
namespace {

/// A view for `Op::run`, which applies nothing.
Tensor alias(const Tensor& tensor, Layout layout) { return make_tensor(tensor.impl()->storage, std::move(layout)); }

/// For each element of a matrix like the last two dimensions of `input`, how far it lies right of the diagonal.
Tensor diagonals(std::string_view op, const Tensor& input) {
  require(input.dim() >= 2, op, "expected at least 2 dimensions, got shape {}", input.shape());
  const TensorOptions here{.device = input.device()};
  return arange(input.size(-1), here) - arange(input.size(-2), here).unsqueeze(1);
}

/// Reverses its input along the `flipped` dimensions.
struct Flip final : Op {
  explicit Flip(std::vector<bool> dims) : flipped(std::move(dims)) {}
  std::vector<bool> flipped;

  bool operator==(const Flip&) const = default;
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
    launch_copy(outputs[0], alias(inputs[0], std::move(backwards)));
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {apply_one(*this, {context.grad()})};
  }
};

}  // namespace

std::vector<Result> Cat::infer(TensorSpan inputs) const {
  Shape shape = inputs[0].shape();
  DType dtype = inputs[0].dtype();
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    Shape others = inputs[i].shape();
    if (others.size() == shape.size()) others[dim] = shape[dim];
    require(others == shape, name(), "expected shapes that differ only in dimension {}, got {} and, for tensor {}, {}",
            dim, inputs[0].shape(), i, inputs[i].shape());
    shape[dim] += inputs[i].size(dim);
    dtype = promote_types(dtype, inputs[i].dtype());
  }
  if (!order.empty()) return {{dense(shape, order, dtype, inputs[0].device())}};
  const bool images =
      shape.size() >= 4 && !inputs[0].is_contiguous() && inputs[0].is_contiguous(MemoryFormat::channels_last);
  return {{dense(shape, dtype, inputs[0].device(), images ? MemoryFormat::channels_last : MemoryFormat::contiguous)}};
}

void Cat::run(TensorSpan inputs, TensorSpan outputs) const {
  const Layout& whole = layout_of(outputs[0]);
  const std::int64_t size = element_size(whole.dtype);
  const std::int64_t unit = whole.strides[dim] * size;
  // Parts that lie as the whole does, in whole vectors, share one launch.
  std::vector<kernels::CopyMany::Array> together;
  Layout slice = whole;
  for (const Tensor& input : inputs) {
    slice.shape = input.shape();
    const Tensor target = alias(outputs[0], slice);
    const std::int64_t run = slice.shape[dim] * unit;
    const std::int64_t gap = (whole.shape[dim] * unit) - run;
    const bool is_plain = inputs.size() > 2 && whole.device.is_cuda() && input.dtype() == whole.dtype && run > 0 &&
                          gap > 0 && (run | gap | (slice.offset * size) | (layout_of(input).offset * size)) % 16 == 0 &&
                          layout_of(input).has_strides(dense(slice.shape, whole.order(), whole.dtype, {}).strides);
    const std::int64_t bytes = input.numel() * size;
    is_plain ? together.push_back({data_of<std::byte>(target), bytes, data_of<std::byte>(input), bytes, run, gap})
             : launch_copy(target, input);
    slice.offset += slice.shape[dim] * slice.strides[dim];
  }
  if (!together.empty()) launch(whole.device, kernels::CopyMany{together});
}

Tensors Cat::backward(const Backward& context) const {
  Shape sizes;
  for (const Layout& input : context.inputs) sizes.push_back(input.shape[dim]);
  return context.grad().split(sizes, dim);
}

bool Surround::operator==(const Surround& other) const {
  const DType compute = compute_type(result.dtype);
  return result == other.result && region == other.region && bits_of(fill, compute) == bits_of(other.fill, compute);
}

void Surround::run(TensorSpan inputs, TensorSpan outputs) const {
  filling(result.dtype, fill).run({}, outputs);
  launch_copy(alias(outputs[0], region.within(layout_of(outputs[0]))), inputs[0]);
}

Tensors Surround::backward(const Backward& context) const { return {view_region(context.grad(), region)}; }

}  // namespace detail

using detail::require;
using detail::wrap_dim;

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim) {
  require(!tensors.empty(), "cat", "expected at least one tensor");
  require(tensors[0].dim() > 0, "cat", "expected at least 1 dimension, got a 0-D tensor; use stack");
  return detail::apply_one(detail::Cat{wrap_dim("cat", dim, tensors[0].dim())}, tensors);
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim) {
  require(!tensors.empty(), "stack", "expected at least one tensor");
  const std::int64_t d = wrap_dim("stack", dim, tensors[0].dim() + 1);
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

Tensor Tensor::roll(std::int64_t shift, std::int64_t dim) const {
  const std::int64_t d = wrap_dim("roll", dim, this->dim());
  if (numel() <= 1) return clone();
  const std::int64_t moved = kernels::floor_remainder(shift, size(d));
  const std::vector<Tensor> parts = split({size(d) - moved, moved}, d);
  return cat({parts[1], parts[0]}, d);
}

Tensor Tensor::repeat(const Shape& repeats) const {
  const std::int64_t added = std::ssize(repeats) - dim();
  require(added >= 0, "repeat", "expected a number for each dimension of shape {}, got {}", shape(), repeats);
  Shape single;
  Shape repeated;
  for (std::int64_t d = 0; d < std::ssize(repeats); ++d) {
    require(repeats[d] >= 0, "repeat", "expected numbers of at least 0, got {}", repeats);
    const std::int64_t own = d < added ? 1 : size(d - added);
    single.insert(single.end(), {1, own});
    repeated.insert(repeated.end(), {repeats[d], own});
  }
  const Tensor copies = detail::copy_as(view(single), detail::dense(repeated, dtype(), device()));
  Shape merged(repeats.size());
  for (std::size_t d = 0; d < merged.size(); ++d) merged[d] = repeated[2 * d] * repeated[(2 * d) + 1];
  return copies.view(merged);
}

Tensor Tensor::repeat_interleave(std::int64_t repeats, std::int64_t dim) const {
  require(this->dim() > 0, "repeat_interleave", "expected at least 1 dimension, got a 0-D tensor");
  require(repeats >= 0, "repeat_interleave", "expected repeats of at least 0, got {}", repeats);
  const std::int64_t d = wrap_dim("repeat_interleave", dim, this->dim());
  Shape repeated = shape();
  repeated.insert(repeated.begin() + d + 1, repeats);
  return detail::copy_as(unsqueeze(d + 1), detail::dense(repeated, dtype(), device())).flatten(d, d + 1);
}

Tensor Tensor::tril(std::int64_t diagonal) const { return masked_fill(detail::diagonals("tril", *this) > diagonal, 0); }
Tensor Tensor::triu(std::int64_t diagonal) const { return masked_fill(detail::diagonals("triu", *this) < diagonal, 0); }

}  // namespace autograd
