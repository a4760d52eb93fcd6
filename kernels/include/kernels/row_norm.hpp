#pragma once

#include <cmath>
#include <limits>

#include "kernels/queue.hpp"
#include "kernels/rows.hpp"

namespace kernels {

/// Layer norm, or RMS norm if it has no `means`.
struct RowNorm {
  Rows rows{};
  double eps = 0;
  RowInput x{};
  const void* weight = nullptr;  ///< Optional.
  const void* bias = nullptr;    ///< Optional.
  RowOutput y{};
  void* means = nullptr;    ///< Optional: one for each row.
  void* factors = nullptr;  ///< What scales each row.

  KERNELS_PORTABLE_CALLER
  template <class Visit>
  KERNELS_PORTABLE void for_each_array(const Visit& visit) {
    visit(y, RowGroup::wide);
    visit(x, RowGroup::narrow);
  }

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto stored = row.read(x);
    row.read_ahead(x);
    const auto value = row.keep(stored);

    // Two passes, since the mean of squares would lose the variance of a row that is far from 0.
    const auto length = static_cast<T>(rows.length);
    const T mean = means != nullptr ? row.sum(value) / length : 0;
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
    if (!row.leads()) return;
    if (means != nullptr) static_cast<T*>(means)[row.index] = mean;
    static_cast<T*>(factors)[row.index] = factor;
  }
};

/// The gradients of `RowNorm`.
struct RowNormBackward {
  enum Sum : std::uint8_t { dweight, dbias };

  Rows rows{};
  RowInput dy{};
  RowInput x{};
  const void* means = nullptr;
  const void* factors = nullptr;
  const void* weight = nullptr;  ///< Optional.
  RowOutput dx{};
  ColumnSums<2> sums{};  ///< Each optional.

  KERNELS_PORTABLE_CALLER
  template <class Visit>
  KERNELS_PORTABLE void for_each_array(const Visit& visit) {
    visit(dy, RowGroup::wide);
    visit(x, RowGroup::narrow);
    visit(dx, RowGroup::narrow);
  }

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto incoming = row.read(dy);
    const auto value = row.read(x);
    const auto gain = row.keep(row.shared(weight, 1));
    const T mean = means != nullptr ? row.entry(means) : 0;
    const T factor = row.entry(factors);

    const auto grad = row.keep(incoming);
    const auto normal = row.keep([&](auto at) { return (value(at) - mean) * factor; });
    row.template accumulate<dweight>([&](auto at) { return grad(at) * normal(at); });
    row.template accumulate<dbias>(grad);

    const T share = 1 / static_cast<T>(rows.length);
    const auto scaled = row.keep([&](auto at) { return grad(at) * gain(at); });
    const std::array<T, 2> totals = row.sums([&](auto at) { return scaled(at) * normal(at); }, scaled);
    const T slope = totals[0] * share;
    const T level = means != nullptr ? totals[1] * share : 0;
    row.write(dx, [&](auto at) { return (scaled(at) - (normal(at) * slope) - level) * factor; });
  }
};

void launch(const RowNorm& args, const Queue& queue);
void launch(const RowNormBackward& args, const Queue& queue);

}  // namespace kernels
