#pragma once

#include <cstdint>

#include "autograd/functional/linear.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// The options of Linear.
struct LinearOptions {
  bool bias = true;
};

/// `linear` with its own weight (out_features, in_features) and bias.
class Linear : public Module {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, LinearOptions options = {});
  Tensor operator()(const Tensor& input) const;

  Tensor weight;
  Tensor bias;

 protected:
  void members(Members& visit) override;
};

}  // namespace autograd::nn
