// Average pooling and interpolation are linear maps whose weights are a product of one factor for each dimension. So
// one kernel serves them all, and their gradients too, which are the same maps transposed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"
#include "kernels/window.hpp"

namespace kernels {

struct Resampling {
  enum class Rule : std::uint8_t {
    scaled_sum,      ///< A window's sum, times the scale.
    mean,            ///< The mean of a window's part inside the input.
    padded_mean,     ///< The mean of its part inside the padded input.
    nearest,         ///< The input pixel under an output pixel's first corner.
    nearest_exact,   ///< The one under its centre.
    linear,          ///< Between the two centres around its centre.
    linear_corners,  ///< The same, with the centres of the first pixels aligned.
    cubic,           ///< Among the four centres around its centre. Past an edge, the edge's pixel repeats.
    cubic_corners,   ///< The same, with the centres of the first pixels aligned.
  };

  Pooling shape{};  ///< No dilation. The rules that interpolate read only `input` and `output` of a window.
  Rule rule{};
  std::array<double, 3> scales{1, 1, 1};  ///< For those rules, the input pixels to each output pixel.
  bool transposed = false;                ///< From the outputs to the inputs.

  /// Minus zero where a pixel is only copied, since adding that keeps the sign of a zero.
  template <class T>
  [[nodiscard]] KERNELS_PORTABLE T empty_sum() const {
    return !transposed && (rule == Rule::nearest || rule == Rule::nearest_exact) ? -T{0} : T{0};
  }
  [[nodiscard]] KERNELS_PORTABLE bool pools() const { return rule <= Rule::padded_mean; }
  /// The images that are read, and those that are written.
  [[nodiscard]] KERNELS_PORTABLE Grid source() const { return transposed ? shape.output() : shape.input(); }
  [[nodiscard]] KERNELS_PORTABLE Grid target() const { return transposed ? shape.input() : shape.output(); }

  friend bool operator==(const Resampling&, const Resampling&) = default;
};

struct Resample {
  Resampling how{};
  const void* source = nullptr;
  void* target = nullptr;
};

/// The matrix of one dimension, with weights of type `T`.
template <class T>
class ResamplingAxis {
  using Rule = Resampling::Rule;

 public:
  KERNELS_PORTABLE ResamplingAxis(const Resampling& how, int dim)
      : how_(how), window_(how.shape.windows[dim]), scale_(how.scales[dim]) {}

  /// The source pixels that have a part in the target pixel `to`.
  [[nodiscard]] KERNELS_PORTABLE Interval terms(int to) const {
    return how_.transposed ? outputs_of(to) : inputs_of(to);
  }

  /// The weight of one of those.
  [[nodiscard]] KERNELS_PORTABLE T weight(int to, int from) const {
    const int output = how_.transposed ? from : to;
    if (how_.rule == Rule::scaled_sum) return static_cast<T>(scale_);
    if (how_.pools()) return 1 / static_cast<T>(divisor(output));
    const int first = first_input(output);
    if (reach() == 0 || (reach() == 1 && first == window_.input - 1)) return 1;
    const int input = how_.transposed ? to : from;
    const T share = coordinate(output) - static_cast<T>(first);
    if (reach() == 1) return input == first ? 1 - share : share;
    T sum = 0;
    for (int tap = -1; tap <= 2; ++tap) {
      if (std::min(std::max(first + tap, 0), window_.input - 1) != input) continue;
      sum += cubic(tap > 0 ? static_cast<T>(tap) - share : share - static_cast<T>(tap));
    }
    return sum;
  }

 private:
  /// The inputs that are blended on each side of an output's centre.
  [[nodiscard]] KERNELS_PORTABLE int reach() const {
    return how_.rule >= Rule::cubic ? 2 : (how_.rule >= Rule::linear ? 1 : 0);
  }

  /// Keys's kernel at a distance of up to 2, with PyTorch's slope of -3/4.
  [[nodiscard]] KERNELS_PORTABLE static T cubic(T x) {
    return x <= 1 ? (((T{1.25} * x) - T{2.25}) * x * x) + 1 : T{-0.75} * (x - 1) * (x - 2) * (x - 2);
  }

  [[nodiscard]] KERNELS_PORTABLE int divisor(int output) const {
    if (how_.rule == Rule::padded_mean)
      return std::min(window_.size, window_.input + window_.padding - window_.start(output));
    const Interval taps = window_.taps(output);
    return taps.end - taps.first;
  }

  [[nodiscard]] KERNELS_PORTABLE T coordinate(int output) const {
    const auto scale = static_cast<T>(scale_);
    const auto at = static_cast<T>(output);
    if (how_.rule != Rule::linear && how_.rule != Rule::cubic) return scale * at;
    const T centre = (scale * (at + T{0.5})) - T{0.5};
    return how_.rule == Rule::linear ? std::max(T{0}, centre) : centre;
  }

  /// The last input at or before the output, which for the cubic rule may be -1. As in PyTorch, the nearest pixel is
  /// found in float whatever the data's type.
  [[nodiscard]] KERNELS_PORTABLE int first_input(int output) const {
    if (reach() > 0) {
      const T centre = coordinate(output);
      return centre < 0 ? -1 : std::min(static_cast<int>(centre), window_.input - 1);
    }
    const float at = static_cast<float>(output) + (how_.rule == Rule::nearest_exact ? 0.5F : 0);
    return std::min(static_cast<int>(at * static_cast<float>(scale_)), window_.input - 1);
  }

  [[nodiscard]] KERNELS_PORTABLE Interval inputs_of(int output) const {
    if (how_.pools()) {
      const Interval taps = window_.taps(output);
      return {window_.start(output) + taps.first, window_.start(output) + taps.end};
    }
    const int first = first_input(output);
    return {std::max(first - (reach() / 2), 0), std::min(first + reach() + 1, window_.input)};
  }

  [[nodiscard]] KERNELS_PORTABLE Interval outputs_of(int input) const {
    if (how_.pools()) return window_.over(input);
    return {outputs_before(input - reach()), outputs_before(input + (reach() / 2) + 1)};
  }

  /// How many outputs start before `input`. It walks from an estimate, so that it agrees with `first_input` however
  /// that rounds.
  [[nodiscard]] KERNELS_PORTABLE int outputs_before(int input) const {
    if (input < 0) return 0;
    if (input >= window_.input) return window_.output;
    int count = static_cast<int>(std::int64_t{input} * window_.output / window_.input);
    while (count > 0 && first_input(count - 1) >= input) --count;
    while (count < window_.output && first_input(count) < input) ++count;
    return count;
  }

  const Resampling& how_;
  const Window& window_;
  double scale_;
};

/// Calls `visit(source pixel's index, weight)` for each term of the target pixel `to`.
KERNELS_PORTABLE_CALLER
template <class T, class Visit>
KERNELS_PORTABLE void for_each_term(const Resampling& how, const Pixel& to, const Visit& visit) {
  const ResamplingAxis<T> depth{how, 0};
  const ResamplingAxis<T> rows{how, 1};
  const ResamplingAxis<T> columns{how, 2};
  const std::array<Interval, 3> terms{depth.terms(to[0]), rows.terms(to[1]), columns.terms(to[2])};
  const Grid source = how.source();
  for (int k = terms[0].first; k < terms[0].end; ++k) {
    const T of_plane = depth.weight(to[0], k);
    for (int i = terms[1].first; i < terms[1].end; ++i) {
      const T of_row = of_plane * rows.weight(to[1], i);
      for (int j = terms[2].first; j < terms[2].end; ++j)
        visit(source.index(k, i, j), of_row * columns.weight(to[2], j));
    }
  }
}

void launch(const Resample& args, const Queue& queue);

}  // namespace kernels
