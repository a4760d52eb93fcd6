// Copies to another type, memory order or device.
#include "ops/elementwise/copy.hpp"

#include "device/gpu.hpp"

namespace autograd {
namespace detail {
namespace {

/// Copies a dense tensor to another device.
struct Transfer final : Op {
  explicit Transfer(Device to) : target(to) {}
  Device target;

  [[nodiscard]] std::string_view name() const override { return "to"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    Layout layout = dense_like(layout_of(inputs[0]));
    layout.device = target;
    return {{std::move(layout)}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    gpu::copy(data_of(outputs[0]), target, data_of(inputs[0]), inputs[0].device(), storage_of(outputs[0]).bytes());
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {context.grad().to(context.inputs[0].device)};
  }
};

}  // namespace

Pointwise conversion(DType from, DType to) {
  Pointwise op;
  op.compute = compute_type(promote_types(from, to));
  return op;
}

Pointwise filling(DType dtype, Scalar value) {
  Pointwise op = conversion(dtype, dtype);
  op.constants[0] = dtype == boolean ? Scalar{value.real() != 0} : value;
  return op;
}

Tensor copy_as(const Tensor& source, const Layout& layout) {
  Pointwise op = conversion(source.dtype(), layout.dtype);
  op.result = layout;
  return apply_one(std::move(op), {source});
}

Tensor in_order(const Tensor& tensor, Layout layout) {
  layout.dtype = tensor.dtype();
  return layout_of(tensor).has_strides(layout.strides) ? tensor : copy_as(tensor, layout);
}

Tensor packed(const Tensor& tensor, MemoryFormat format) {
  constexpr std::int64_t alignment = 16;
  const Layout& layout = layout_of(tensor);
  const Layout wanted = dense(layout.shape, layout.dtype, layout.device, format);
  const bool aligned = layout.offset * element_size(layout.dtype) % alignment == 0;
  return aligned && layout.has_strides(wanted.strides) ? tensor : copy_as(tensor, wanted);
}

Tensor widen_on_cpu(const Tensor& tensor) {
  return tensor.device().is_cpu() && is_half(tensor.dtype()) ? tensor.to(float32) : tensor;
}

void launch_copy(const Tensor& target, const Tensor& source) {
  conversion(source.dtype(), target.dtype()).run({&source, 1}, {&target, 1});
}

void launch_zero(const Tensor& target) { filling(target.dtype(), 0).run({}, {&target, 1}); }

}  // namespace detail

using detail::layout_of;

Tensor Tensor::clone() const { return detail::copy_as(*this, detail::dense_like(layout_of(*this))); }

Tensor Tensor::contiguous(MemoryFormat format) const {
  return is_contiguous(format) ? *this : detail::copy_as(*this, detail::dense(shape(), dtype(), device(), format));
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  return detail::copy_as(*this, detail::dense(shape(), detail::dense_like(layout_of(*this)).order(), dtype, device()));
}

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  return detail::apply_one(detail::Transfer{device}, {layout_of(*this).is_dense() ? *this : clone()});
}

}  // namespace autograd
