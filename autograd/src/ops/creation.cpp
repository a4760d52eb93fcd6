#include "autograd/creation.hpp"

#include <cstring>
#include <numeric>

#include "compile/recorder.hpp"
#include "ops/copy.hpp"

namespace autograd {
namespace detail {
namespace {

struct Empty final : Op {
  explicit Empty(Layout result) : layout(std::move(result)) {}
  Layout layout;

  [[nodiscard]] std::string_view name() const override { return "empty"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override { return {{layout}}; }
};

Tensor filled(Layout layout, Scalar value) {
  Pointwise op = conversion(layout.dtype, layout.dtype);
  if (layout.dtype == boolean) value = value.real() != 0;
  op.constants[0] = value;
  op.result = std::move(layout);
  return apply_one(std::move(op), {});
}

}  // namespace

Tensor from_host(const void* values, std::int64_t count, DType dtype, const TensorOptions& options) {
  Tensor constant;
  {
    const Untraced untraced;
    const Tensor host = allocate(dense({count}, dtype, Device::cpu()));
    if (count > 0) std::memcpy(data_of(host), values, storage_of(host).bytes());
    constant = host.to(options.dtype.value_or(dtype)).to(options.device);
  }
  // A step may change its tensor in place, and the next replay must start from the same values.
  return (Recorder::active() != nullptr ? constant.clone() : constant).requires_grad_(options.requires_grad);
}

}  // namespace detail

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return detail::apply_one(detail::Empty{detail::dense(shape, options.dtype.value_or(float32), options.device)}, {})
      .requires_grad_(options.requires_grad);
}

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  return detail::filled(detail::dense(shape, options.dtype.value_or(value.dtype()), options.device), value)
      .requires_grad_(options.requires_grad);
}

Tensor full_like(const Tensor& input, Scalar value, const LikeOptions& /*options*/) {
  return detail::filled(detail::dense_like(detail::layout_of(input)), value);
}
Tensor zeros_like(const Tensor& input, const LikeOptions& options) { return full_like(input, 0, options); }
Tensor ones_like(const Tensor& input, const LikeOptions& options) { return full_like(input, 1, options); }

Tensor arange(Scalar /*start*/, Scalar stop, Scalar /*step*/, const TensorOptions& options) {
  const std::int64_t end = stop.integer();
  detail::require(end >= 0, "arange", "expected an end of at least 0, got {}", end);
  std::vector<std::int64_t> values(end);
  std::iota(values.begin(), values.end(), std::int64_t{0});
  return tensor(values, options);
}

}  // namespace autograd
