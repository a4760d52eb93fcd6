#pragma once

#include <vector>

#include "autograd/optim/optimizer.hpp"

namespace autograd::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent, as torch.optim.SGD. One kernel updates up to 64 parameters.
class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, const SGDOptions& options = {});

  void step() override;

 private:
  struct State {
    Tensor velocity;
    detail::TracedFlag started{false};
  };

  SGDOptions options_;
  std::vector<State> states_;
};

}  // namespace autograd::optim
