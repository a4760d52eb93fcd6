#pragma once

#include <cstdint>

#include "autograd/functional/softmax.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// `softmax` as a layer.
class Softmax : public Module {
 public:
  explicit Softmax(std::int64_t dim) : dim_(dim) {}
  Tensor operator()(const Tensor& input) const try {
    return softmax(input, dim_);
  } catch (const InvalidArgument& error) {
    rethrow_named(error);
  }

 private:
  std::int64_t dim_;
};

/// `log_softmax` as a layer.
class LogSoftmax : public Module {
 public:
  explicit LogSoftmax(std::int64_t dim) : dim_(dim) {}
  Tensor operator()(const Tensor& input) const try {
    return log_softmax(input, dim_);
  } catch (const InvalidArgument& error) {
    rethrow_named(error);
  }

 private:
  std::int64_t dim_;
};

}  // namespace autograd::nn
