#include "ops/linear/matmul.hpp"

#include <algorithm>
#include <bit>

#include "autograd/functional/linear.hpp"
#include "autograd/math.hpp"
#include "core/modes.hpp"
#include "core/optional_operands.hpp"
#include "device/launch.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/linear/float8.hpp"

namespace autograd {
namespace detail {
namespace {

/// How BLAS can read the last two dimensions where they lie, if it can.
std::optional<MatmulCall::Matrix> as_matrix(const Layout& layout) {
  const std::size_t rank = layout.shape.size();
  const std::int64_t batch_stride = rank == 3 && layout.shape[0] > 1 ? layout.strides[0] : 0;
  for (const bool column_major : {false, true}) {
    const std::size_t along = rank - (column_major ? 2 : 1);
    const std::size_t across = rank - (column_major ? 1 : 2);
    const std::int64_t leading = layout.shape[across] == 1 ? layout.shape[along] : layout.strides[across];
    if ((layout.shape[along] == 1 || layout.strides[along] == 1) && leading >= layout.shape[along]) {
      return MatmulCall::Matrix{column_major, leading, batch_stride};
    }
  }
  return std::nullopt;
}

/// A power of two, up to 16, that the address of each matrix of `x` is a multiple of.
std::uint32_t alignment_of(const Tensor& x) {
  const auto step = static_cast<std::uintptr_t>(as_matrix(layout_of(x))->batch_stride * element_size(x.dtype()));
  return 1U << std::countr_zero(std::bit_cast<std::uintptr_t>(data_of(x)) | step | 16U);
}

Tensor multiply(const Tensor& a, const Tensor& b, const Tensor& bias = {}) {
  // cuBLASLt serves a product with a vector through kernels that have no epilogue.
  if (bias.defined() && (b.size(0) <= 1 || b.size(1) <= 1)) return multiply(a, b) + bias;
  const auto readable = [](const Tensor& x) { return as_matrix(layout_of(x)) ? x : x.contiguous(); };
  return apply_one(Matmul{}, present({readable(a), readable(b), bias.defined() ? packed(bias) : bias}));
}

/// A bias needs a `b` that is a matrix.
Tensor broadcast_multiply(std::string_view op, const Tensor& a, const Tensor& b, const Tensor& bias = {}) {
  if (b.dim() == 1) return broadcast_multiply(op, a, b.unsqueeze(1)).squeeze(-1);
  if (a.dim() == 1) return broadcast_multiply(op, a.unsqueeze(0), b, bias).squeeze(-2);
  if (a.dim() == 2 && b.dim() == 2) return multiply(a, b, bias);

  Shape shape = broadcast(op, {a.shape().begin(), a.shape().end() - 2}, {b.shape().begin(), b.shape().end() - 2});
  const auto batched = [&](const Tensor& x) {
    // Where this has to copy, a matrix that lies by columns stays so.
    const std::int64_t outer = x.stride(-2) < x.stride(-1) ? -1 : -2;
    Shape sizes = shape;
    sizes.insert(sizes.end(), {x.size(-2), x.size(-1)});
    return x.expand(std::move(sizes)).transpose(outer, -2).flatten(0, -3).transpose(outer, -2);
  };
  const Tensor result = b.dim() == 2 ? multiply(a.flatten(0, -2), b, bias) : multiply(batched(a), batched(b));
  shape.insert(shape.end(), {a.size(-2), b.size(-1)});
  return result.view(std::move(shape));
}

void require_alike(std::string_view op, const Tensor& a, const Tensor& b) {
  require(a.device() == b.device(), op, "expected all tensors on one device, got {} and {}", a.device(), b.device());
  require(a.dtype() == b.dtype() && is_floating_point(a.dtype()), op, "expected one floating-point type, got {} and {}",
          a.dtype(), b.dtype());
}

Tensor checked_multiply(std::string_view op, const Tensor& left, const Tensor& right) {
  require(left.dim() > 0 && right.dim() > 0 && left.size(-1) == right.size(right.dim() == 1 ? 0 : -2), op,
          "shapes {} and {} cannot be multiplied", left.shape(), right.shape());
  const Tensor a = autocast(left);
  const Tensor b = autocast(right);
  require_alike(op, a, b);
  return broadcast_multiply(op, a, b);
}

}  // namespace

MatmulCall::Problem Matmul::problem(const Layout& a, const Layout& b, bool has_bias) {
  return {.dtype = a.dtype,
          .batch = a.shape.size() == 3 ? a.shape[0] : 1,
          .m = a.shape.end()[-2],
          .n = b.shape.back(),
          .k = a.shape.back(),
          .a = *as_matrix(a),
          .b = *as_matrix(b),
          .has_bias = has_bias};
}

Tensor wide_product(const Tensor& a, const Tensor& b) {
  Matmul op;
  op.widens = is_half(a.dtype());
  return apply_one(op, {a, b});
}

std::vector<Result> Matmul::infer(TensorSpan inputs) const {
  Shape shape = inputs[0].shape();
  shape.back() = inputs[1].size(-1);
  return {{dense(std::move(shape), widens ? float32 : inputs[0].dtype(), inputs[0].device())}};
}

void Matmul::run(TensorSpan inputs, TensorSpan outputs) const {
  if (inputs[0].numel() == 0 || inputs[1].numel() == 0) return launch_zero(outputs[0]);
  MatmulCall call{problem(layout_of(inputs[0]), layout_of(inputs[1]), inputs.size() > 2), data_of(inputs[0]),
                  data_of(inputs[1]), data_of(outputs[0]), inputs.size() > 2 ? data_of(inputs[2]) : nullptr};
  call.problem.alignment = std::min(alignment_of(inputs[0]), alignment_of(inputs[1]));
  call.problem.widens = widens;
  call.problem.c = *as_matrix(layout_of(outputs[0]));
  launch(outputs[0].device(), call);
}

Tensors Matmul::save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& needs) const {
  return {needs[1] ? inputs[0] : Tensor{}, needs[0] ? inputs[1] : Tensor{}};
}

Tensors Matmul::backward(const Backward& context) const {
  const auto flipped = [](const Tensor& x) { return x.transpose(-1, -2); };
  // The gradient of a transposed weight is made transposed, which spares a copy on its way to the weight.
  const auto product_for = [&](std::size_t input, const Tensor& left, const Tensor& right) {
    const auto matrix = as_matrix(context.inputs[input]);
    return matrix && matrix->column_major ? flipped(multiply(flipped(right), flipped(left))) : multiply(left, right);
  };
  const Tensor grad = as_matrix(layout_of(context.grad())) ? context.grad() : context.grad().contiguous();
  Tensors grads(context.inputs.size());
  if (grads.size() > 2 && context.needs[2]) grads[2] = grad.sum(0);
  if (context.needs[1]) grads[1] = product_for(1, flipped(context.saved[0]), grad);
  if (context.needs[0]) grads[0] = product_for(0, grad, flipped(context.saved[1]));
  return grads;
}

}  // namespace detail

using detail::require;

Tensor matmul(const Tensor& a, const Tensor& b) { return detail::checked_multiply("matmul", a, b); }

Tensor mm(const Tensor& input, const Tensor& mat2) {
  require(input.dim() == 2 && mat2.dim() == 2, "mm", "expected two matrices, got shapes {} and {}", input.shape(),
          mat2.shape());
  return detail::checked_multiply("mm", input, mat2);
}

Tensor bmm(const Tensor& input, const Tensor& mat2) {
  require(input.dim() == 3 && mat2.dim() == 3 && input.size(0) == mat2.size(0), "bmm",
          "expected two batches of as many matrices, got shapes {} and {}", input.shape(), mat2.shape());
  return detail::checked_multiply("bmm", input, mat2);
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  constexpr std::string_view op = "linear";
  require(weight.dim() == 2, op, "expected a weight of shape (out, in), got {}", weight.shape());
  require(input.dim() > 0 && input.size(-1) == weight.size(1), op,
          "expected an input whose last size is {}, as the weight is {}, got {}", weight.size(1), weight.shape(),
          input.shape());
  const Tensor x = detail::autocast(input);
  const auto is_tiled = [](std::int64_t size) { return size > 0 && size % 16 == 0; };
  const bool is_float8 = detail::modes().float8(x.device()) && detail::is_half(x.dtype()) &&
                         is_floating_point(weight.dtype()) && weight.dtype() != float64 &&
                         std::ranges::all_of(weight.shape(), is_tiled) && is_tiled(x.numel() / weight.size(1));
  const Tensor w = is_float8 ? weight : detail::autocast(weight);
  const Tensor shift = detail::autocast(bias);
  if (!is_float8) detail::require_alike(op, x, w);
  if (shift.defined()) {
    require(shift.shape() == Shape{w.size(0)} && shift.dtype() == x.dtype(), op,
            "expected a {} bias of shape [{}], got {} {}", x.dtype(), w.size(0), shift.dtype(), shift.shape());
    detail::require_alike(op, x, shift);
  }
  if (!is_float8) return detail::broadcast_multiply(op, x, w.t(), shift);
  Shape shape = x.shape();
  shape.back() = w.size(0);
  return detail::float8_linear(x.flatten(0, -2), w, shift).view(std::move(shape));
}

}  // namespace autograd
