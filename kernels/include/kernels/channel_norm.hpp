// Batch norm in training as four passes over memory, each of which can do its neighbours' elementwise work as well.
// Images are packed (rows, channels) arrays at multiples of 16 bytes. Per-channel arrays are of their Wide type.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

struct ChannelGrid {
  /// The channels are a multiple of this, and a byte of a mask has a bit for each.
  static constexpr int pack = 8;
  static constexpr std::int64_t max_channels = 1 << 16;

  Type type{};  ///< A floating-point type; on a GPU, not float64.
  std::int64_t rows = 0;
  std::int64_t channels = 0;
};

/// The statistics of each channel, and the scale and shift that normalise it.
struct ChannelStatistics {
  ChannelGrid grid{};
  double eps = 0;
  double momentum = 0;
  const void* x = nullptr;
  const void* weight = nullptr;
  const void* bias = nullptr;
  void* mean = nullptr;
  void* inverse_std = nullptr;
  void* affine = nullptr;        ///< (2, channels): the scales, then the shifts.
  void* running_mean = nullptr;  ///< Both or neither.
  void* running_var = nullptr;
  /// Null, or on a GPU (2, parts, channels) floats that add up to the sums of x and of its square. Then x is read only
  /// for channels whose mean is so far from zero that those have lost the variance.
  const float* sums = nullptr;
  std::int64_t parts = 1;

  /// Writes the results of channel `c` from the sums of x - origin and of its square. The variance is accurate if
  /// the origin is within a few deviations of the mean.
  template <class P>
  KERNELS_PORTABLE void finish(std::int64_t c, double origin, double sum, double squares) const {
    const auto count = static_cast<double>(grid.rows);
    const double centre = origin + (sum / count);
    const double spread = (squares - (sum * sum / count)) / count;
    const double variance = spread < 0 ? 0 : spread;
    const double inverse = 1 / std::sqrt(variance + eps);
    const auto scale = static_cast<P>(static_cast<const P*>(weight)[c] * inverse);
    const auto shift = static_cast<P>(static_cast<const P*>(bias)[c] - (centre * scale));
    if (running_mean != nullptr) {
      P& old_mean = static_cast<P*>(running_mean)[c];
      P& old_variance = static_cast<P*>(running_var)[c];
      const double unbiased = variance * count / (count - 1);
      const auto new_variance = static_cast<P>(((1 - momentum) * old_variance) + (momentum * unbiased));
      old_mean = static_cast<P>(((1 - momentum) * old_mean) + (momentum * centre));
      old_variance = new_variance;
    }
    static_cast<P*>(mean)[c] = static_cast<P>(centre);
    static_cast<P*>(inverse_std)[c] = static_cast<P>(inverse);
    static_cast<P*>(affine)[c] = scale;
    static_cast<P*>(affine)[grid.channels + c] = shift;
  }
};

/// y = relu(affine(x) + residual_affine(residual)), leaving out each part that is null or false.
struct ChannelAffine {
  ChannelGrid grid{};
  const void* x = nullptr;
  const void* affine = nullptr;
  const void* residual = nullptr;
  const void* residual_affine = nullptr;
  bool relu = false;
  void* y = nullptr;
  std::uint8_t* mask = nullptr;  ///< If not null, gets a set bit wherever ReLU's gradient passes.
};

/// Where the gradient of a ReLU passes: everywhere if both are null.
struct ChannelGate {
  const std::uint8_t* mask = nullptr;
  const void* affine = nullptr;  ///< Where affine(x) is positive, which needs no memory.
};

/// The parameters' gradients from g = gate * (dy + addend), and the coefficients that ChannelGradient needs.
struct ChannelGradientSums {
  struct Norm {
    const void* x = nullptr;
    const void* weight = nullptr;
    const void* mean = nullptr;
    const void* inverse_std = nullptr;
    void* coefficients = nullptr;  ///< (3, channels).
    void* dweight = nullptr;
    void* dbias = nullptr;
  };

  ChannelGrid grid{};
  /// How many values of each channel the statistics were of. Those beyond `grid.rows` have no gradient.
  std::int64_t count = 0;
  const void* dy = nullptr;
  const void* addend = nullptr;  ///< Or null.
  ChannelGate gate{};            ///< By an affine only with no addend and no twin.
  Norm norm{};
  Norm twin{};        ///< If its x is not null, a second batch norm that gets the same g.
  void* g = nullptr;  ///< Or null.

  /// Writes the results of channel `c` of one norm from the sums of g and of g * (x - mean).
  template <class P>
  KERNELS_PORTABLE void finish(const Norm& of, std::int64_t c, double sum, double dot) const {
    const double inverse = static_cast<const P*>(of.inverse_std)[c];
    const double centre = static_cast<const P*>(of.mean)[c];
    const double of_g = static_cast<const P*>(of.weight)[c] * inverse;
    const auto of_x = static_cast<P>(-of_g * inverse * inverse * dot / static_cast<double>(count));
    static_cast<P*>(of.dweight)[c] = static_cast<P>(dot * inverse);
    static_cast<P*>(of.dbias)[c] = static_cast<P>(sum);
    P* const k = static_cast<P*>(of.coefficients) + c;
    k[0] = static_cast<P>(of_g);
    k[grid.channels] = of_x;
    k[2 * grid.channels] = static_cast<P>((-of_g * sum / static_cast<double>(count)) - (of_x * centre));
  }
};

/// dx = k0 * gate * dy + k1 * x + k2, for the coefficients k.
struct ChannelGradient {
  struct Norm {
    const void* x = nullptr;
    const void* coefficients = nullptr;
    void* dx = nullptr;
  };

  ChannelGrid grid{};
  const void* dy = nullptr;
  ChannelGate gate{};  ///< By an affine only with no twin.
  Norm norm{};
  Norm twin{};        ///< If its x is not null, a second batch norm.
  void* y = nullptr;  ///< If not null, gets relu(gate.affine(x)) again, so that the forward pass need not keep it.
};

void launch(const ChannelStatistics& args, const Queue& queue);
void launch(const ChannelAffine& args, const Queue& queue);
void launch(const ChannelGradientSums& args, const Queue& queue);
void launch(const ChannelGradient& args, const Queue& queue);

}  // namespace kernels
