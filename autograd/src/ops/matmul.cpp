#include <bit>

#include "autograd/functional/linear.hpp"
#include "autograd/math.hpp"
#include "core/calls.hpp"
#include "core/launch.hpp"
#include "core/modes.hpp"
#include "ops/copy.hpp"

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

Tensor multiply(const Tensor& a, const Tensor& b);

/// Both inputs are matrices, or both are batches of one length.
struct Matmul final : Op {
  [[nodiscard]] std::string_view name() const override { return "matmul"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    Shape shape = inputs[0].shape();
    shape.back() = inputs[1].size(-1);
    return {{dense(std::move(shape), inputs[0].dtype(), inputs[0].device())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const Tensor& a = inputs[0];
    const Tensor& b = inputs[1];
    if (a.numel() == 0 || b.numel() == 0) return launch_zero(outputs[0]);
    const auto offset_bits =
        static_cast<std::uint32_t>((layout_of(a).offset | layout_of(b).offset) * element_size(a.dtype()));
    const MatmulCall::Problem problem{.dtype = a.dtype(),
                                      .batch = a.dim() == 3 ? a.size(0) : 1,
                                      .m = a.size(-2),
                                      .n = b.size(-1),
                                      .k = a.size(-1),
                                      .a = *as_matrix(layout_of(a)),
                                      .b = *as_matrix(layout_of(b)),
                                      .alignment = 1U << std::countr_zero(offset_bits | 16U)};
    launch(a.device(), MatmulCall{problem, data_of(a), data_of(b), data_of(outputs[0])});
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& needs) const override {
    return {needs[1] ? inputs[0] : Tensor{}, needs[0] ? inputs[1] : Tensor{}};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const auto flipped = [](const Tensor& x) { return x.transpose(-1, -2); };
    // The gradient of a transposed weight is made transposed, which spares a copy on its way to the weight.
    const auto product_for = [&](std::size_t input, const Tensor& left, const Tensor& right) {
      const auto matrix = as_matrix(context.inputs[input]);
      return matrix && matrix->column_major ? flipped(multiply(flipped(right), flipped(left))) : multiply(left, right);
    };
    return {context.needs[0] ? product_for(0, context.grad(), flipped(context.saved[1])) : Tensor{},
            context.needs[1] ? product_for(1, flipped(context.saved[0]), context.grad()) : Tensor{}};
  }
};

Tensor multiply(const Tensor& a, const Tensor& b) {
  const auto readable = [](const Tensor& x) { return as_matrix(layout_of(x)) ? x : x.contiguous(); };
  return apply_one(Matmul{}, {readable(widen_on_cpu(a)), readable(widen_on_cpu(b))}).to(a.dtype());
}

Tensor broadcast_multiply(std::string_view op, const Tensor& a, const Tensor& b) {
  if (b.dim() == 1) return broadcast_multiply(op, a, b.unsqueeze(1)).squeeze(-1);
  if (a.dim() == 1) return broadcast_multiply(op, a.unsqueeze(0), b).squeeze(-2);
  if (a.dim() == 2 && b.dim() == 2) return multiply(a, b);

  Shape shape = broadcast(op, {a.shape().begin(), a.shape().end() - 2}, {b.shape().begin(), b.shape().end() - 2});
  const auto batched = [&](const Tensor& x) {
    Shape sizes = shape;
    sizes.insert(sizes.end(), {x.size(-2), x.size(-1)});
    return x.expand(std::move(sizes)).flatten(0, -3);
  };
  const Tensor result = b.dim() == 2 ? multiply(a.flatten(0, -2), b) : multiply(batched(a), batched(b));
  shape.insert(shape.end(), {a.size(-2), b.size(-1)});
  return result.view(std::move(shape));
}

Tensor checked_multiply(std::string_view op, const Tensor& left, const Tensor& right) {
  const Tensor a = autocast(left);
  const Tensor b = autocast(right);
  require(a.device() == b.device(), op, "expected all tensors on one device, got {} and {}", a.device(), b.device());
  require(a.dtype() == b.dtype() && is_floating_point(a.dtype()), op, "expected one floating-point type, got {} and {}",
          a.dtype(), b.dtype());
  return broadcast_multiply(op, a, b);
}

}  // namespace
}  // namespace detail

using detail::require;

Tensor matmul(const Tensor& a, const Tensor& b) {
  require(a.dim() > 0 && b.dim() > 0 && a.size(-1) == b.size(b.dim() == 1 ? 0 : -2), "matmul",
          "shapes {} and {} cannot be multiplied", a.shape(), b.shape());
  return detail::checked_multiply("matmul", a, b);
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  require(weight.dim() == 2, "linear", "expected a weight of shape (out, in), got {}", weight.shape());
  require(input.dim() > 0 && input.size(-1) == weight.size(1), "linear",
          "expected an input whose last size is {}, as the weight is {}, got {}", weight.size(1), weight.shape(),
          input.shape());
  Tensor result = detail::checked_multiply("linear", input, weight.t());
  if (!bias.defined()) return result;
  const Tensor shift = detail::autocast(bias);
  require(shift.shape() == Shape{weight.size(0)} && shift.dtype() == result.dtype(), "linear",
          "expected a {} bias of shape [{}], got {} {}", result.dtype(), weight.size(0), shift.dtype(), shift.shape());
  return result + shift;
}

}  // namespace autograd
