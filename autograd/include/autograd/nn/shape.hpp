#pragma once

#include <cstdint>
#include <utility>

#include "autograd/detail/function_layers.hpp"

namespace autograd::nn {

/// Returns its input: a stand-in for a layer that is taken out.
class Identity : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input; }
};

/// `Tensor::flatten` as a layer; by default it keeps the batch dimension.
struct Flatten : detail::FunctionLayer<&Tensor::flatten, std::int64_t, std::int64_t> {
  explicit Flatten(std::int64_t start_dim = 1, std::int64_t end_dim = -1) : FunctionLayer(start_dim, end_dim) {}
};

/// `Tensor::unflatten` as a layer.
struct Unflatten : detail::FunctionLayer<&Tensor::unflatten, std::int64_t, Shape> {
  Unflatten(std::int64_t dim, Shape unflattened_size) : FunctionLayer(dim, std::move(unflattened_size)) {}
};

}  // namespace autograd::nn
