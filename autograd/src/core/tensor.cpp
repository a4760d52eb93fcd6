#include <cstring>

#include "autograd/modes.hpp"
#include "base/check.hpp"
#include "core/recorder.hpp"
#include "core/tensor_impl.hpp"
#include "core/tracing.hpp"
#include "device/gpu.hpp"

namespace autograd {
namespace detail {

Tensor make_tensor(std::shared_ptr<Storage> storage, Layout layout) {
  return Tensor{std::make_shared<TensorImpl>(TensorImpl{std::move(storage), std::move(layout)})};
}

Tensor allocate(Layout layout) {
  auto storage = allocate(layout.numel() * element_size(layout.dtype), layout.device);
  return make_tensor(std::move(storage), std::move(layout));
}

}  // namespace detail

void cuda::synchronize(Device device) {
  if (device.is_cpu()) return;
  const detail::Eagerly eagerly;
  detail::gpu::synchronize(device);
}

CUstream_st* cuda::current_stream(Device device) {
  const detail::Eagerly eagerly;
  CUstream_st* stream = nullptr;
  detail::gpu::with_queue(device, [&](const kernels::Queue& queue) { stream = queue.stream; });
  return stream;
}

using detail::layout_of;
using detail::require;

const std::shared_ptr<detail::TensorImpl>& Tensor::impl() const {
  require(defined(), "Tensor", "the tensor is undefined; it may be a gradient that backward has not yet made");
  return impl_;
}

const Shape& Tensor::shape() const { return layout_of(*this).shape; }
const Shape& Tensor::strides() const { return layout_of(*this).strides; }
std::int64_t Tensor::dim() const { return std::ssize(shape()); }
std::int64_t Tensor::numel() const { return layout_of(*this).numel(); }
DType Tensor::dtype() const { return layout_of(*this).dtype; }
Device Tensor::device() const { return layout_of(*this).device; }

std::int64_t Tensor::size(std::int64_t dim) const {
  require(!shape().empty(), "size", "a 0-D tensor has no dimension {}", dim);
  return shape()[detail::wrap_dim("size", dim, this->dim())];
}

std::int64_t Tensor::stride(std::int64_t dim) const {
  require(!shape().empty(), "stride", "a 0-D tensor has no dimension {}", dim);
  return strides()[detail::wrap_dim("stride", dim, this->dim())];
}

void* Tensor::data_ptr() const {
  const detail::Eagerly eagerly;
  detail::require_memory("data_ptr", *this);
  detail::storage_of(*this).is_exposed = true;
  return detail::data_of(*this);
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  if (format == MemoryFormat::contiguous) return layout_of(*this).is_row_major();
  return layout_of(*this).has_strides(detail::dense(shape(), dtype(), device(), format).strides);
}

void Tensor::read(const char* op, void* target, std::int64_t count, DType dtype) const {
  const detail::Eagerly eagerly;
  require(numel() == count, op, "expected a tensor of one element, got shape {}", shape());
  detail::require_memory(op, *this);
  const Tensor values = detach().cpu().to(dtype).contiguous();
  if (count > 0) std::memcpy(target, detail::data_of(values), count * element_size(dtype));
}

bool Tensor::requires_grad() const { return impl()->requires_grad; }
bool Tensor::is_leaf() const { return impl()->producer == nullptr; }

Tensor Tensor::requires_grad_(bool requires_grad) const {  // NOLINT(*-identifier-naming)
  require(is_leaf() || requires_grad, "requires_grad_", "only a leaf can stop requiring gradients; use detach()");
  require(!requires_grad || is_floating_point(dtype()), "requires_grad_", "expected a floating-point tensor, got {}",
          dtype());
  impl_->requires_grad = requires_grad;
  impl_->is_frozen = !requires_grad;
  return *this;
}

Tensor Tensor::grad() const {
  // If a kernel of a compiled step throws, the backward pass that was recorded after it has not happened.
  const Tensor& grad = impl()->grad;
  return grad.defined() && detail::Recorder::is_lost(grad) ? Tensor{} : grad;
}

void Tensor::set_grad(const Tensor& grad) const {
  if (grad.defined()) {
    require(grad.shape() == shape() && grad.dtype() == dtype() && grad.device() == device(), "set_grad",
            "expected {} {} on {}, got {} {} on {}", dtype(), shape(), device(), grad.dtype(), grad.shape(),
            grad.device());
  }
  // A graph owns no tensors, so only a leaf could come to own the tensor that owns it.
  const bool could_own = grad.defined() && (grad.impl_ == impl_ || (grad.is_leaf() && grad.requires_grad()));
  impl()->grad = could_own ? grad.detach() : grad;
}

Tensor Tensor::detach() const { return detail::make_tensor(impl()->storage, impl_->layout); }

}  // namespace autograd
