#pragma once

#include <cmath>
#include <limits>

#include "kernels/queue.hpp"
#include "kernels/rows.hpp"

namespace kernels {

/// The softmax of each row.
struct Softmax {
  enum class Kind : std::uint8_t {
    plain,
    log,
    masked,  ///< As `plain`, but a row of minus infinity gives zeros and not NaN.
  };

  Rows rows{};
  Kind kind{};
  RowInput x{};
  RowOutput y{};

  KERNELS_PORTABLE_CALLER
  template <class Visit>
  KERNELS_PORTABLE void for_each_array(const Visit& visit) {
    visit(y, RowGroup::wide);
    visit(x, RowGroup::narrow);
  }

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto value = row.keep(row.read(x));
    const T largest = row.max(value);
    const bool hidden = kind == Kind::masked && largest == -std::numeric_limits<T>::infinity();
    const T top = hidden ? 0 : largest;
    const auto exponential = [&](auto at) { return Row::map(value(at) - top, [](T a) { return std::exp(a); }); };
    if (kind == Kind::log) {
      const T log_sum = std::log(row.sum(exponential));
      row.write(y, [&](auto at) { return value(at) - top - log_sum; });
    } else {
      const auto weight = row.keep(exponential);
      const T sum = row.sum(weight);
      const T factor = hidden ? 1 : 1 / sum;
      row.write(y, [&](auto at) { return weight(at) * factor; });
    }
  }
};

/// The gradient of `Softmax`, from its result.
struct SoftmaxBackward {
  Rows rows{};
  Softmax::Kind kind{};
  RowInput dy{};
  RowInput y{};
  RowOutput dx{};

  KERNELS_PORTABLE_CALLER
  template <class Visit>
  KERNELS_PORTABLE void for_each_array(const Visit& visit) {
    visit(dy, RowGroup::wide);
    visit(y, RowGroup::wide);
    visit(dx, RowGroup::narrow);
  }

  template <class T, class Row>
  KERNELS_ROW_CODE void compute(Row& row) const {
    const auto incoming = row.read(dy);
    const auto stored = row.read(y);
    const auto grad = row.keep(incoming);
    const auto result = row.keep(stored);
    if (kind == Softmax::Kind::log) {
      const T sum = row.sum(grad);
      row.write(dx, [&](auto at) { return grad(at) - (Row::map(result(at), [](T a) { return std::exp(a); }) * sum); });
    } else {
      const T sum = row.sum([&](auto at) { return grad(at) * result(at); });
      row.write(dx, [&](auto at) { return result(at) * (grad(at) - sum); });
    }
  }
};

void launch(const Softmax& args, const Queue& queue);
void launch(const SoftmaxBackward& args, const Queue& queue);

}  // namespace kernels
