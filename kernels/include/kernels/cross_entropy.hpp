#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Packed (rows, classes) logits and one label a row. A row whose label is `ignore_index` has no loss and no gradient;
/// nor has one whose label is out of range, which is reported as a fault.
struct Classification {
  Type type{};  ///< float32 or float64, for every real array.
  std::int64_t rows = 0;
  std::int64_t classes = 0;
  const void* logits = nullptr;
  const std::int64_t* labels = nullptr;
  std::int64_t ignore_index = 0;
  double smoothing = 0;

  [[nodiscard]] KERNELS_PORTABLE bool counts(std::int64_t label) const {
    return label != ignore_index && label >= 0 && label < classes;
  }

  /// A row's loss. `chosen` and `total` are the label's logit and the sum of all, each less the row's maximum.
  template <class T>
  [[nodiscard]] KERNELS_PORTABLE T loss(T chosen, T total, T log_sum) const {
    // A masked class has a logit of minus infinity, which must not be multiplied by zero.
    if (smoothing == 0) return log_sum - chosen;
    const auto share = static_cast<T>(smoothing);
    return log_sum - ((1 - share) * chosen) - (share * total / static_cast<T>(classes));
  }

  /// The derivative of a row's loss by one logit.
  template <class T>
  [[nodiscard]] KERNELS_PORTABLE T slope(T log_probability, bool is_label) const {
    const auto share = static_cast<T>(smoothing);
    return std::exp(log_probability) - (is_label ? 1 - share : 0) - (share / static_cast<T>(classes));
  }
};

/// The loss of each row. `normalizers` is (rows, 2): the maximum and the log of the shifted sum of exponentials, kept
/// apart because their sum would lose the second when logits are large.
struct CrossEntropy {
  Classification problem{};
  void* losses = nullptr;
  void* normalizers = nullptr;
};

/// The gradient of the logits, given that of each row's loss at `dlosses[row * dlosses_stride]`.
struct CrossEntropyBackward {
  Classification problem{};
  const void* normalizers = nullptr;
  const void* dlosses = nullptr;
  std::int64_t dlosses_stride = 1;
  void* dlogits = nullptr;
};

void launch(const CrossEntropy& args, const Queue& queue);
void launch(const CrossEntropyBackward& args, const Queue& queue);

}  // namespace kernels
