// What follows a matrix product where cuBLASLt's own GELU epilogues are missing or slower. The results are of a half
// type, so a GPU can afford its approximate exponential.
#pragma once

#include "kernels/functions.hpp"
#include "kernels/queue.hpp"
#include "kernels/rows.hpp"

namespace kernels {

/// `normal_cdf_by_tanh`, to the precision of a half type.
KERNELS_ROW_CODE float gelu_gate(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, 1 + __expf(-x * (float{gelu_linear} + (float{gelu_cubic} * x * x))));
#else
  return normal_cdf_by_tanh(x);
#endif
}

/// y = gelu(x), for arrays of a half type that may be the same one.
struct Gelu {
  Rows rows{};
  RowInput x{};
  RowOutput y{};

  KERNELS_PORTABLE_CALLER
  template <class Visit>
  KERNELS_PORTABLE void for_each_array(const Visit& visit) {
    visit(x, RowGroup::branch);
    visit(y, RowGroup::branch);
  }

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto value = row.read(x);
    row.write(y, [&](auto at) { return Row::map(value(at), [](T a) { return a * gelu_gate(a); }); });
  }
};

/// dx = dy * gelu'(x), for arrays of a half type, and optionally its column sums. `dx` may be `dy`.
struct GeluBackward {
  Rows rows{};
  RowInput dy{};
  RowInput x{};
  RowOutput dx{};
  ColumnSums<1> sums{};

  KERNELS_PORTABLE_CALLER
  template <class Visit>
  KERNELS_PORTABLE void for_each_array(const Visit& visit) {
    visit(dy, RowGroup::branch);
    visit(x, RowGroup::branch);
    visit(dx, RowGroup::branch);
  }

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto grad = row.read(dy);
    const auto value = row.read(x);
    const auto slope = [](T a) { return gated_slope(a, gelu_gate(a), T{gelu_linear} + (T{3 * gelu_cubic} * a * a)); };
    const auto result = row.keep([&](auto at) { return grad(at) * Row::map(value(at), slope); });
    row.template accumulate<0>(result);
    row.write(dx, result);
  }
};

void launch(const Gelu& args, const Queue& queue);
void launch(const GeluBackward& args, const Queue& queue);

}  // namespace kernels
