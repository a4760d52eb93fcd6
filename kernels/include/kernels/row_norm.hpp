#pragma once

#include <cmath>
#include <limits>

#include "kernels/queue.hpp"
#include "kernels/rows.hpp"

namespace kernels {

/// Layer norm, or RMS norm if it is not `centered`, of x + addend.
struct RowNorm {
  Rows rows{};
  bool centered = true;
  double eps = 0;
  RowInput x{};
  RowInput addend{};             ///< Optional.
  const void* weight = nullptr;  ///< Optional.
  const void* bias = nullptr;    ///< Optional.
  RowOutput y{};
  RowOutput total{};           ///< Optional: x + addend.
  void* statistics = nullptr;  ///< (count, 2): the mean, or 0, and the factor that scales the row.

  KERNELS_PORTABLE_CALLER
  template <class Visit>
  KERNELS_PORTABLE void for_each_array(const Visit& visit) {
    visit(x, RowGroup::residual);
    visit(total, RowGroup::residual);
    visit(addend, RowGroup::branch);
    visit(y, RowGroup::branch);
  }

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto first = row.read(x);
    const auto second = row.read(addend);
    row.read_ahead(x);
    const auto value = row.keep([&](auto at) { return first(at) + second(at); });
    row.write(total, value);

    // Two passes, since the mean of squares would lose the variance of a row that is far from 0.
    const auto length = static_cast<T>(rows.length);
    const T mean = centered ? row.sum(value) / length : 0;
    const T spread =
        (row.sum([&](auto at) { return (value(at) - mean) * (value(at) - mean); }) / length) + static_cast<T>(eps);
    T factor = 1 / std::sqrt(spread);
    if (spread > std::numeric_limits<T>::max() || spread < std::numeric_limits<T>::min()) [[unlikely]] {
      const T scale = spread > 1 ? 1 / range_step<T> : range_step<T>;
      const T squares =
          row.sum([&](auto at) { return Row::map((value(at) - mean) * scale, [](T a) { return a * a; }); });
      factor = scale / std::sqrt((squares / length) + (static_cast<T>(eps) * scale * scale));
    }

    const auto gain = row.shared(weight, 1);
    const auto shift = row.shared(bias, 0);
    row.write(y, [&](auto at) { return ((value(at) - mean) * factor * gain(at)) + shift(at); });
    if (row.leads()) {
      static_cast<T*>(statistics)[2 * row.index] = mean;
      static_cast<T*>(statistics)[(2 * row.index) + 1] = factor;
    }
  }
};

/// The gradients of `RowNorm`. `x` is what that normalised, with its addend.
struct RowNormBackward {
  enum Sum : std::uint8_t { dweight, dbias, dx_total };

  Rows rows{};
  bool centered = true;
  RowInput dy{};
  RowInput x{};
  RowInput addend{};  ///< Optional: another gradient of x, which is added to dx.
  const void* statistics = nullptr;
  const void* weight = nullptr;  ///< Optional.
  RowOutput dx{};
  RowOutput dx_copy{};   ///< Optional: dx in a second type.
  ColumnSums<3> sums{};  ///< Each optional.

  KERNELS_PORTABLE_CALLER
  template <class Visit>
  KERNELS_PORTABLE void for_each_array(const Visit& visit) {
    visit(x, RowGroup::residual);
    visit(addend, RowGroup::residual);
    visit(dx, RowGroup::residual);
    visit(dy, RowGroup::branch);
    visit(dx_copy, RowGroup::branch);
  }

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto incoming = row.read(dy);
    const auto value = row.read(x);
    const auto other = row.read(addend);
    const auto gain = row.keep(row.shared(weight, 1));
    const T* const saved = row.entry(statistics, 2);
    const T mean = saved[0];
    const T factor = saved[1];

    const auto grad = row.keep(incoming);
    const auto normal = row.keep([&](auto at) { return (value(at) - mean) * factor; });
    row.template accumulate<dweight>([&](auto at) { return grad(at) * normal(at); });
    row.template accumulate<dbias>(grad);

    const T share = 1 / static_cast<T>(rows.length);
    const auto scaled = row.keep([&](auto at) { return grad(at) * gain(at); });
    const std::array<T, 2> totals = row.sums([&](auto at) { return scaled(at) * normal(at); }, scaled);
    const T slope = totals[0] * share;
    const T level = centered ? totals[1] * share : 0;
    const auto result =
        row.keep([&](auto at) { return ((scaled(at) - (normal(at) * slope) - level) * factor) + other(at); });
    row.write(dx, result);
    row.write(dx_copy, result);
    row.template accumulate<dx_total>(result);
  }
};

void launch(const RowNorm& args, const Queue& queue);
void launch(const RowNormBackward& args, const Queue& queue);

}  // namespace kernels
