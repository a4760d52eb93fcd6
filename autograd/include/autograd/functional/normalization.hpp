/// @file
/// Norms that treat each sample by itself. Their statistics are float32 for half types. Under a GPU's autocast the
/// results are float32 too.
#pragma once

#include <cstdint>
#include <optional>

#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `layer_norm`.
struct LayerNormOptions {
  Tensor weight{};  ///< Of `normalized_shape`.
  Tensor bias{};    ///< Of `normalized_shape`.
  double eps = 1e-5;
};

/// Gives the last dimensions of `input`, whose sizes are `normalized_shape`, mean 0 and variance 1.
[[nodiscard]] Tensor layer_norm(const Tensor& input, const Dims& normalized_shape,
                                const LayerNormOptions& options = {});

/// The options of `rms_norm`.
struct RmsNormOptions {
  Tensor weight{};              ///< Of `normalized_shape`.
  std::optional<double> eps{};  ///< By default the epsilon of float32, or of float64 for that type.
};

/// Divides the last dimensions of `input`, whose sizes are `normalized_shape`, by their root mean square.
[[nodiscard]] Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const RmsNormOptions& options = {});

/// The options of `group_norm`.
struct GroupNormOptions {
  Tensor weight{};  ///< (C)
  Tensor bias{};    ///< (C)
  double eps = 1e-5;
};

/// Gives each of `num_groups` runs of channels, in each sample of `input` (N, C, ...), mean 0 and variance 1.
[[nodiscard]] Tensor group_norm(const Tensor& input, std::int64_t num_groups, const GroupNormOptions& options = {});

/// The options of `normalize`.
struct NormalizeOptions {
  double p = 2;
  std::int64_t dim = 1;
  double eps = 1e-12;  ///< The least norm that is divided by.
};

/// Divides `input` by its `p`-norm along `dim`.
[[nodiscard]] Tensor normalize(const Tensor& input, NormalizeOptions options = {});

/// The options of `cosine_similarity`.
struct CosineSimilarityOptions {
  std::int64_t dim = 1;
  double eps = 1e-8;  ///< The least norm that is divided by.
};

/// The cosine of the angle between `x1` and `x2` along `dim` of their broadcast shape, without that dimension.
[[nodiscard]] Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, CosineSimilarityOptions options = {});

}  // namespace autograd
