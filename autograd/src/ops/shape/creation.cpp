#include "autograd/creation.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "autograd/math.hpp"
#include "core/tracing.hpp"
#include "device/launch.hpp"
#include "kernels/index.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd {
namespace detail {
namespace {

struct Empty final : Op {
  explicit Empty(Layout result) : layout(std::move(result)) {}
  Layout layout;

  bool operator==(const Empty&) const = default;
  [[nodiscard]] std::string_view name() const override { return "empty"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override { return {{layout}}; }
};

/// 0, 1, 2, ... in int64.
struct Iota final : Op {
  Iota(std::int64_t count, Device device) : layout(dense({count}, int64, device)) {}
  Layout layout;

  bool operator==(const Iota&) const = default;
  [[nodiscard]] std::string_view name() const override { return "arange"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override { return {{layout}}; }

  void run(TensorSpan /*inputs*/, TensorSpan outputs) const override {
    launch(layout.device, kernels::Iota{layout.numel(), data_of<std::int64_t>(outputs[0])});
  }
};

Tensor filled(Layout layout, Scalar value, bool requires_grad) {
  Pointwise op = filling(layout.dtype, value);
  op.result = std::move(layout);
  return as_leaf(apply_one(std::move(op), {}), requires_grad);
}

Layout layout_like(const Tensor& input, const LikeOptions& options) {
  return dense(input.shape(), dense_like(layout_of(input)).order(), options.dtype.value_or(input.dtype()),
               options.device.value_or(input.device()));
}

/// Random numbers in the memory order of `input`. They are the same whatever that order is.
Tensor random_like(Tensor (*draw)(const Shape&, const TensorOptions&), const Tensor& input,
                   const LikeOptions& options) {
  const Layout layout = layout_like(input, options);
  const Tensor values = draw(layout.shape, {layout.dtype, layout.device});
  return detail::as_leaf(layout.is_row_major() ? values : copy_as(values, layout), options.requires_grad);
}

/// How many of `start`, `start + step`, ... come before `end`.
std::int64_t count_steps(Scalar start, Scalar end, Scalar step, bool whole) {
  const double steps = (end.real() - start.real()) / step.real();
  require(std::isfinite(step.real()) && steps >= 0 && steps < 0x1p62, "arange", "steps of {} do not lead from {} to {}",
          step.real(), start.real(), end.real());
  if (!whole) return static_cast<std::int64_t>(std::ceil(steps));
  return -kernels::floor_quotient(start.integer() - end.integer(), step.integer());
}

}  // namespace

Tensor from_host(const void* values, std::int64_t count, DType dtype, const TensorOptions& options) {
  const Untraced untraced;
  const Tensor host = allocate(dense({count}, dtype, Device::cpu()));
  if (count > 0) std::memcpy(data_of(host), values, storage_of(host).bytes());
  return as_leaf(host.to(options.dtype.value_or(dtype)).to(options.device), options.requires_grad);
}

}  // namespace detail

Tensor from_blob(void* data, const Shape& shape, const FromBlobOptions& options) {
  using detail::require;
  constexpr std::string_view op = "from_blob";
  detail::Layout layout = detail::dense(shape, options.dtype, options.device);
  layout.strides = options.strides.value_or(layout.strides);
  require(layout.strides.size() == shape.size() && std::ranges::none_of(layout.strides, [](auto s) { return s < 0; }),
          op, "expected a stride of at least 0 for each size of shape {}, got {}", shape, layout.strides);
  const std::int64_t size = element_size(options.dtype);
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  require(data != nullptr || layout.numel() == 0, op, "expected memory for shape {}, got a null pointer", shape);
  require(address % size == 0, op, "expected an address that is a multiple of {} for {}, got {}", size, options.dtype,
          data);

  // Ops tell a tensor's alignment from its offset, so the storage starts where an allocation of our own could.
  constexpr std::uintptr_t alignment = 256;
  layout.offset = static_cast<std::int64_t>(address % alignment) / size;
  std::int64_t end = layout.offset + 1;
  for (std::size_t d = 0; d < shape.size(); ++d) end += (shape[d] - 1) * layout.strides[d];
  auto storage = std::make_shared<detail::Storage>(reinterpret_cast<void*>(address - (address % alignment)),
                                                   layout.numel() == 0 ? 0 : end * size, options.device, options.owner);
  storage->is_exposed = true;
  return detail::make_tensor(std::move(storage), std::move(layout));
}

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return detail::as_leaf(
      detail::apply_one(detail::Empty{detail::dense(shape, options.dtype.value_or(float32), options.device)}, {}),
      options.requires_grad);
}

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  return detail::filled(detail::dense(shape, options.dtype.value_or(value.dtype()), options.device), value,
                        options.requires_grad);
}

Tensor empty_like(const Tensor& input, const LikeOptions& options) {
  return detail::as_leaf(detail::apply_one(detail::Empty{detail::layout_like(input, options)}, {}),
                         options.requires_grad);
}

Tensor full_like(const Tensor& input, Scalar value, const LikeOptions& options) {
  return detail::filled(detail::layout_like(input, options), value, options.requires_grad);
}

Tensor zeros_like(const Tensor& input, const LikeOptions& options) { return full_like(input, 0, options); }
Tensor ones_like(const Tensor& input, const LikeOptions& options) { return full_like(input, 1, options); }
Tensor rand_like(const Tensor& input, const LikeOptions& options) { return detail::random_like(rand, input, options); }
Tensor randn_like(const Tensor& input, const LikeOptions& options) {
  return detail::random_like(randn, input, options);
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  const bool whole = start.dtype() != float32 && end.dtype() != float32 && step.dtype() != float32;
  Tensor values = detail::apply_one(detail::Iota{detail::count_steps(start, end, step, whole), options.device}, {});
  if (!whole) values = values.to(float64);
  if (step.real() != 1) values = values * step;
  if (start.real() != 0) values = values + start;
  return detail::as_leaf(values.to(options.dtype.value_or(whole ? int64 : float32)), options.requires_grad);
}

Tensor linspace(double start, double end, std::int64_t steps, const TensorOptions& options) {
  detail::require(steps >= 0, "linspace", "expected steps of at least 0, got {}", steps);
  // Each half is counted from its own end, so that both ends are exact.
  const double step = (end - start) / static_cast<double>(std::max<std::int64_t>(steps - 1, 1));
  const Tensor i = arange(steps, {float64, options.device});
  const Tensor values = where(2 * i < steps, start + (i * step), end - ((steps - 1 - i) * step));
  return detail::as_leaf(values.to(options.dtype.value_or(float32)), options.requires_grad);
}

Tensor eye(std::int64_t n, std::int64_t m, const TensorOptions& options) {
  detail::require(n >= 0 && m >= 0, "eye", "expected sizes of at least 0, got {} and {}", n, m);
  const Tensor diagonal = arange(n, {.device = options.device}).unsqueeze(1) == arange(m, {.device = options.device});
  return detail::as_leaf(diagonal.to(options.dtype.value_or(float32)), options.requires_grad);
}

}  // namespace autograd
