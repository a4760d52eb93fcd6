#pragma once

#include <array>
#include <vector>

#include "autograd/optim/optimizer.hpp"

namespace autograd::optim {

/// The options of Lion.
struct LionOptions {
  double lr = 1e-4;
  std::array<double, 2> betas{0.9, 0.99};
  double weight_decay = 0;
  bool maximize = false;
};

/// Lion, from "Symbolic Discovery of Optimization Algorithms": each step is the sign of a blend of the gradient and
/// its average. Weight decay shrinks the weights directly.
class Lion : public Optimizer {
 public:
  explicit Lion(std::vector<Tensor> parameters, const LionOptions& options = {});
  explicit Lion(const std::vector<ParamGroup<LionOptions>>& groups);
};

}  // namespace autograd::optim
