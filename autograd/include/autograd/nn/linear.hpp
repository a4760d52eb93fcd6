#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "autograd/functional/linear.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// The options of Linear.
struct LinearOptions {
  bool bias = true;
};

/// `linear` with its own weight (out_features, in_features) and bias.
class Linear : public WeightedLayer {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, LinearOptions options = {});
  Tensor operator()(const Tensor& input) const;

  /// From then on the layer gives what `hook` makes of its input and its output, as an adapter would.
  void register_forward_hook(std::function<Tensor(const Tensor&, const Tensor&)> hook) {
    hooks_.push_back(std::move(hook));
  }

 private:
  std::vector<std::function<Tensor(const Tensor&, const Tensor&)>> hooks_;
};

}  // namespace autograd::nn
