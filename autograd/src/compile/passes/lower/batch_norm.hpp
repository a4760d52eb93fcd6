// The parts of a batch norm in training, in ordinary ops. Images are packed and channels-last, and all else is (C).
#pragma once

#include <array>

#include "ops/image/batch_norm.hpp"

namespace autograd::detail::passes {

/// Updates the running statistics among the op's `inputs`, if it has them.
void track_statistics(const BatchNormTraining& op, const Tensors& inputs, const Tensor& mean, const Tensor& deviation);

/// `x` normalised, in its own type.
Tensor normalised(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean,
                  const Tensor& inverse_std);

struct BatchNormGradients {
  Tensor dweight;
  Tensor dbias;
  std::array<Tensor, 3> k;  ///< dx is k[0] * dy + k[1] * x + k[2].
};

/// From the inputs of a BatchNormBackward. The statistics were of `count` values; any that x lacks have no gradient.
BatchNormGradients batch_norm_gradients(const Tensors& inputs, std::int64_t count);

}  // namespace autograd::detail::passes
