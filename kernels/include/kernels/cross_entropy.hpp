#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Row-major (rows, classes) logits at an address that is a multiple of 16, and one label a row. A row whose label is
/// `ignore_index` has no loss and no gradient; nor has one whose label is out of range, which is reported as a fault.
struct Classification {
  Type type{};  ///< Of the logits and their gradient. Every other real array is of its `Wide` type.
  std::int64_t rows = 0;
  std::int64_t classes = 0;
  const void* logits = nullptr;
  const std::int64_t* labels = nullptr;
  std::int64_t ignore_index = 0;
  double smoothing = 0;
  bool normalized = false;  ///< Whether the logits are already log-probabilities. Then there is no smoothing.
  std::int64_t gap = 0;     ///< The elements after each row, which the gradient may overwrite.

  [[nodiscard]] KERNELS_PORTABLE std::int64_t start(std::int64_t row) const { return row * (classes + gap); }

  [[nodiscard]] KERNELS_PORTABLE bool counts(std::int64_t label) const {
    return label != ignore_index && label >= 0 && label < classes;
  }

  [[nodiscard]] KERNELS_PORTABLE IndexFault::Source fault_source() const {
    return normalized ? IndexFault::nll_loss : IndexFault::label;
  }
};

/// A row's log-sum-exp, in two parts because their sum would lose the second when logits are large.
template <class W>
struct alignas(2 * sizeof(W)) Normalizer {
  W top;      ///< The greatest logit.
  W log_sum;  ///< The log of the sum of the exponentials of the logits less `top`.
};

/// The loss of each row, in one pass over the logits.
struct CrossEntropy {
  Classification problem{};
  const void* class_weights = nullptr;  ///< Null for ones. With smoothing there are none.
  void* losses = nullptr;
  void* row_weights = nullptr;  ///< The weight of each row's label, or 0 if the row does not count.
  void* normalizers = nullptr;  ///< One `Normalizer` a row; zeros if the logits are normalized.

  /// Writes a row's results. `total` is the sum of its logits, each less `top`.
  template <class T, class W = Wide<T>>
  KERNELS_PORTABLE void finish(std::int64_t row, std::int64_t label, Normalizer<W> normalizer, W total) const {
    W weight = 0;
    W loss = 0;
    if (problem.counts(label)) {
      W chosen = convert<W>(static_cast<const T*>(problem.logits)[problem.start(row) + label]) - normalizer.top;
      // A masked class makes `total` minus infinity, which must not be multiplied by zero.
      if (const auto share = static_cast<W>(problem.smoothing); share != 0) {
        chosen = ((1 - share) * chosen) + (share * total / static_cast<W>(problem.classes));
      }
      weight = class_weights != nullptr ? static_cast<const W*>(class_weights)[label] : 1;
      loss = weight * (normalizer.log_sum - chosen);
    }
    static_cast<W*>(losses)[row] = loss;
    static_cast<W*>(row_weights)[row] = weight;
    static_cast<Normalizer<W>*>(normalizers)[row] = normalizer;
  }
};

/// exp(x) for a result that is rounded to the half type `T`, or computed from one, and else at full precision.
template <class T>
KERNELS_PORTABLE Wide<T> exp_for(Wide<T> x) {
#ifdef __CUDA_ARCH__
  if constexpr (Narrow<T>) {
    // __expf spends three more instructions on results below 1e-38.
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * std::numbers::log2e_v<float>));
    return x;
  }
#endif
  return std::exp(x);
}

/// The gradient of the logits, given that of each row's loss at `dlosses[row * dlosses_stride]`. It reads each logit
/// once, so `dlogits`, which is laid out like them, may be the same memory.
struct CrossEntropyBackward {
  /// What the gradient of a row's logits needs to know.
  template <class T>
  struct Row {
    using W = Wide<T>;
    Normalizer<W> normalizer;
    W scale;
    W on_label;  ///< The target distribution, at the label and elsewhere.
    W off_label;
    std::int64_t label;  ///< Negative if the row does not count.
    bool normalized;

    [[nodiscard]] KERNELS_PORTABLE W probability(W logit) const {
      return exp_for<T>(logit - normalizer.top - normalizer.log_sum);
    }

    [[nodiscard]] KERNELS_PORTABLE W gradient(W logit, bool is_label) const {
      const W slope = (normalized ? 0 : probability(logit)) - (is_label ? on_label : off_label);
      return label < 0 ? 0 : scale * slope;
    }
  };

  Classification problem{};
  const void* row_weights = nullptr;
  const void* normalizers = nullptr;
  const void* dlosses = nullptr;
  std::int64_t dlosses_stride = 1;
  void* dlogits = nullptr;
  double off_label = problem.smoothing / static_cast<double>(problem.classes);
  double on_label = 1 - problem.smoothing + off_label;

  template <class T, class W = Wide<T>>
  [[nodiscard]] KERNELS_PORTABLE Row<T> row(std::int64_t index) const {
    return row<T>(index, static_cast<const Normalizer<W>*>(normalizers)[index]);
  }

  template <class T, class W = Wide<T>>
  [[nodiscard]] KERNELS_PORTABLE Row<T> row(std::int64_t index, Normalizer<W> normalizer) const {
    const std::int64_t label = problem.labels[index];
    return {normalizer,
            static_cast<const W*>(dlosses)[index * dlosses_stride] * static_cast<const W*>(row_weights)[index],
            static_cast<W>(on_label),
            static_cast<W>(off_label),
            problem.counts(label) ? label : -1,
            problem.normalized};
  }
};

void launch(const CrossEntropy& args, const Queue& queue);
void launch(const CrossEntropyBackward& args, const Queue& queue);

}  // namespace kernels
