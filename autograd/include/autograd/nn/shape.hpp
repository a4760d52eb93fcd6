#pragma once

#include <cstdint>
#include <utility>

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// Returns its input: a stand-in for a layer that is taken out.
class Identity : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input; }
};

/// `Tensor::flatten` as a layer; by default it keeps the batch dimension.
class Flatten : public Module {
 public:
  explicit Flatten(std::int64_t start_dim = 1, std::int64_t end_dim = -1) : start_dim_(start_dim), end_dim_(end_dim) {}
  Tensor operator()(const Tensor& input) const try {
    return input.flatten(start_dim_, end_dim_);
  } catch (const InvalidArgument& error) {
    rethrow_named(error);
  }

 private:
  std::int64_t start_dim_;
  std::int64_t end_dim_;
};

/// `Tensor::unflatten` as a layer.
class Unflatten : public Module {
 public:
  Unflatten(std::int64_t dim, Shape unflattened_size) : dim_(dim), sizes_(std::move(unflattened_size)) {}
  Tensor operator()(const Tensor& input) const try {
    return input.unflatten(dim_, sizes_);
  } catch (const InvalidArgument& error) {
    rethrow_named(error);
  }

 private:
  std::int64_t dim_;
  Shape sizes_;
};

}  // namespace autograd::nn
