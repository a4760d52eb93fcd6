// Passes over all the gradients of a model at once. Each takes up to 256 arrays to a launch.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// A packed array of any real type.
struct Gradient {
  void* data = nullptr;
  std::int64_t count = 0;
  Type type{};
};

/// The norm of all elements together, and what an optimizer needs to unscale and clip them. No power on
/// the way leaves the range of a double.
struct GradientNorm {
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  /// Of numbers that are not negative.
  [[nodiscard]] static KERNELS_PORTABLE double norm_of_two(double a, double b, double order) {
    if (is_nan(a + b)) return a + b;
    const double larger = a > b ? a : b;
    if (order == infinity || larger == 0 || larger == infinity) return larger;
    const double ratio = (a > b ? b : a) / larger;
    return larger * (order == 2 ? std::sqrt(1 + (ratio * ratio)) : std::pow(1 + std::pow(ratio, order), 1 / order));
  }

  struct Rule {
    double order = 2;  ///< Positive; infinity for the greatest magnitude.
    double max_norm = infinity;
    const float* scale = nullptr;  ///< What the gradients have been multiplied by; null for 1.
    double* norm = nullptr;        ///< Of the unscaled gradients.
    double* factor = nullptr;      ///< What unscales them and brings their norm down to `max_norm`.
    bool* overflow = nullptr;      ///< Whether the norm is infinite or NaN.
    /// Whether a running total is a sum of squares, which is for order 2 and no float64. Otherwise it is a norm.
    bool in_squares = false;

    [[nodiscard]] KERNELS_PORTABLE double term(double x) const { return in_squares ? x * x : std::abs(x); }

    [[nodiscard]] KERNELS_PORTABLE double combine(double a, double b) const {
      return in_squares || order == 1 ? a + b : norm_of_two(a, b, order);
    }

    KERNELS_PORTABLE void finish(double total) const {
      const double inverse_scale = scale != nullptr ? 1.0 / *scale : 1;
      *norm = (in_squares ? std::sqrt(total) : total) * inverse_scale;
      const double share = max_norm == infinity ? 1 : max_norm / (*norm + 1e-6);
      *factor = inverse_scale * (share > 1 ? 1 : share);
      *overflow = is_nan(*norm) || *norm == infinity;
    }
  };

  Rule rule{};
  std::span<const Gradient> gradients{};  ///< In host memory; at least one.
};

/// Multiplies each element by a factor and clamps it to [-limit, limit], in place.
struct Rescale {
  struct Rule {
    const double* factor = nullptr;  ///< Null for 1.
    double limit = GradientNorm::infinity;

    [[nodiscard]] KERNELS_PORTABLE double multiplier() const { return factor != nullptr ? *factor : 1; }
    /// Most steps clip nothing, and then no element is touched.
    [[nodiscard]] KERNELS_PORTABLE bool is_idle() const { return multiplier() == 1 && limit == GradientNorm::infinity; }
  };

  template <class T>
  [[nodiscard]] static KERNELS_PORTABLE T apply(T x, T multiplier, T limit) {
    x *= multiplier;
    return x < -limit ? -limit : x > limit ? limit : x;
  }

  Rule rule{};
  std::span<const Gradient> gradients{};  ///< In host memory.
};

/// Copies arrays of bytes, and pads each with zeros.
struct CopyMany {
  struct Array {
    std::byte* target = nullptr;
    std::int64_t count = 0;
    const std::byte* source = nullptr;  ///< Null if nothing is copied.
    std::int64_t copied = 0;            ///< At most `count`.
    /// The target leaves out `gap` bytes after each `run` of them. Both are multiples of 16.
    std::int64_t run = 0;
    std::int64_t gap = 0;

    [[nodiscard]] KERNELS_PORTABLE std::byte* place(std::int64_t at) const {
      return target + at + (gap > 0 ? at / run * gap : 0);
    }
  };

  std::span<const Array> arrays{};  ///< In host memory.
};

void launch(const CopyMany& args, const Queue& queue);
void launch(const GradientNorm& args, const Queue& queue);
void launch(const Rescale& args, const Queue& queue);

}  // namespace kernels
