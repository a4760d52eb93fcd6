#pragma once

#include <cstdint>

#include "autograd/detail/function_layers.hpp"
#include "autograd/functional/softmax.hpp"

namespace autograd::nn {

/// `softmax` as a layer.
struct Softmax : detail::FunctionLayer<softmax, std::int64_t, SoftmaxOptions> {
  explicit Softmax(std::int64_t dim) : FunctionLayer(dim, {}) {}
};

/// `log_softmax` as a layer.
struct LogSoftmax : detail::FunctionLayer<log_softmax, std::int64_t, SoftmaxOptions> {
  explicit LogSoftmax(std::int64_t dim) : FunctionLayer(dim, {}) {}
};

}  // namespace autograd::nn
