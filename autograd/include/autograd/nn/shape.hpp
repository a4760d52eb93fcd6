#pragma once

#include <cstdint>

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// `Tensor::flatten` as a layer; by default it keeps the batch dimension.
class Flatten : public Module {
 public:
  explicit Flatten(std::int64_t start_dim = 1, std::int64_t end_dim = -1) : start_dim_(start_dim), end_dim_(end_dim) {}
  Tensor operator()(const Tensor& input) const { return input.flatten(start_dim_, end_dim_); }

 private:
  std::int64_t start_dim_;
  std::int64_t end_dim_;
};

}  // namespace autograd::nn
