#pragma once

#include <cmath>
#include <cstdint>

#include "autograd/tensor.hpp"

namespace autograd::detail {

/// PyTorch's default for weights and biases, kaiming_uniform_ with a = sqrt(5), comes to this.
inline Tensor default_init(const Tensor& tensor, std::int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return tensor.uniform_(-bound, bound).requires_grad_();
}

}  // namespace autograd::detail
