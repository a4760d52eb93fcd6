#include <vector>

#include "autograd/math.hpp"
#include "core/modes.hpp"
#include "core/op.hpp"
#include "device/launch.hpp"
#include "kernels/scan.hpp"

namespace autograd {
namespace detail {

template <>
void cpu::run(const kernels::Scan& call) {
  kernels::dispatch(call.type, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, kernels::Wide<T>>) {
      // A long sum taken in order would lose too much in float.
      using Sum = std::conditional_t<kernels::Real<T>, double, T>;
#pragma omp parallel for schedule(static) if (call.outer * call.length * call.inner > parallel_grain)
      for (std::int64_t outer = 0; outer < call.outer; ++outer) {
        std::vector<Sum> sums(call.inner);
        std::int64_t at = outer * call.length * call.inner;
        for (std::int64_t i = 0; i < call.length; ++i) {
          for (Sum& sum : sums) {
            sum += static_cast<const T*>(call.input)[at];
            static_cast<T*>(call.output)[at++] = static_cast<T>(sum);
          }
        }
      }
    }
  });
}

namespace {

Tensor scan(const Tensor& x);

/// The running sums along the middle dimension of a packed (outer, length, inner) float32, float64 or int64 tensor.
struct Scan final : Op {
  bool operator==(const Scan&) const = default;
  [[nodiscard]] std::string_view name() const override { return "cumsum"; }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const Tensor& x = inputs[0];
    launch(x.device(),
           kernels::Scan{kernel_type(x.dtype()), x.size(0), x.size(1), x.size(2), data_of(x), data_of(outputs[0])});
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    return {scan(context.grad().flip(1)).flip(1)};
  }
};

/// A few long lines would leave most of a GPU idle, so they are cut into pieces, and each piece adds those before it.
Tensor scan(const Tensor& x) {
  constexpr std::int64_t piece = 2048;
  constexpr std::int64_t many_lines = 1024;
  const std::int64_t outer = x.size(0);
  const std::int64_t length = x.size(1);
  const std::int64_t inner = x.size(2);
  if (length <= 32 * piece || outer * inner >= many_lines || x.numel() == 0) return apply_one(Scan{}, {x.contiguous()});

  const std::int64_t pieces = kernels::ceil_div(length, piece);
  const Tensor padded = pad(x, {0, 0, 0, (pieces * piece) - length}).reshape({outer * pieces, piece, inner});
  const Tensor within = scan(padded).view({outer, pieces, piece, inner});
  const Tensor before = pad(scan(within.select(2, -1)), {0, 0, 1, -1});
  return (within + before.unsqueeze(2)).flatten(1, 2).narrow(1, 0, length);
}

}  // namespace
}  // namespace detail

Tensor Tensor::cumsum(std::int64_t dim) const {
  const std::int64_t d = detail::wrap_dim("cumsum", dim, this->dim());
  const Shape sizes = shape().empty() ? Shape{1} : shape();
  const Shape folded{detail::product(sizes, 0, d), sizes[d], detail::product(sizes, d + 1, std::ssize(sizes))};
  const Tensor sums = detail::scan(to(detail::compute_type(dtype())).reshape(folded)).contiguous().view(shape());
  return is_floating_point(dtype()) ? sums.to(detail::widened_by_autocast(dtype(), device())) : sums;
}

}  // namespace autograd
