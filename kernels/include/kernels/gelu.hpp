// What follows a matrix product where cuBLASLt's own GELU epilogues are missing or slower. The results are of a half
// type, so a GPU can afford its approximate exponential.
#pragma once

#include <cmath>

#include "kernels/queue.hpp"
#include "kernels/rows.hpp"

namespace kernels {

/// GELU's tanh form, written as x * logistic(x * (linear + cubic * x^2)).
template <class T>
struct GeluCurve {
  static constexpr T linear = static_cast<T>(1.5957691216057308);  ///< 2 sqrt(2 / pi)
  static constexpr T cubic = static_cast<T>(0.044715) * linear;

  static KERNELS_ROW_CODE T gate(T x) {
    const T argument = x * (linear + (cubic * x * x));
#ifdef __CUDA_ARCH__
    return __fdividef(1, 1 + __expf(-argument));
#else
    return 1 / (1 + std::exp(-argument));
#endif
  }

  static KERNELS_ROW_CODE T slope(T x) {
    const T share = gate(x);
    return share + (x * share * (1 - share) * (linear + (3 * cubic * x * x)));
  }
};

/// y = gelu(x), for arrays of a half type that may be the same one.
struct Gelu {
  Rows rows{};
  RowInput x{};
  RowOutput y{};

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto value = row.read(x);
    row.write(y, [&](auto at) { return Row::map(value(at), [](T a) { return a * GeluCurve<T>::gate(a); }); });
  }
};

/// dx = dy * gelu'(x), for arrays of a half type, and optionally its column sums. `dx` may be `dy`.
struct GeluBackward {
  Rows rows{};
  RowInput dy{};
  RowInput x{};
  RowOutput dx{};
  ColumnSums<1> sums{};

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto grad = row.read(dy);
    const auto value = row.read(x);
    const auto result =
        row.keep([&](auto at) { return grad(at) * Row::map(value(at), [](T a) { return GeluCurve<T>::slope(a); }); });
    row.template accumulate<0>(result);
    row.write(dx, result);
  }
};

void launch(const Gelu& args, const Queue& queue);
void launch(const GeluBackward& args, const Queue& queue);

}  // namespace kernels
