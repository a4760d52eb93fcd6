#include "autograd/optim/optimizer.hpp"

#include <cmath>
#include <unordered_set>

#include "autograd/creation.hpp"
#include "core/check.hpp"

namespace autograd::optim {

using detail::require;

Optimizer::Optimizer(std::vector<Tensor> parameters, double lr, double momentum)
    : parameters_(std::move(parameters)), has_momentum_(momentum != 0) {
  constexpr std::string_view op = "Optimizer";
  require(!parameters_.empty(), op, "expected at least one parameter");
  require(momentum >= 0, op, "expected momentum >= 0, got {}", momentum);
  std::unordered_set<const void*> seen;
  for (const Tensor& parameter : parameters_) {
    require(parameter.is_leaf() && is_floating_point(parameter.dtype()), op,
            "parameter {} is not a floating-point leaf", seen.size());
    require(parameter.device() == parameters_[0].device(), op, "expected all parameters on one device, got {} and {}",
            parameters_[0].device(), parameter.device());
    require(!seen.contains(parameter.impl().get()), op, "parameter {} appears twice", seen.size());
    seen.insert(parameter.impl().get());
  }
  rates_ = full({2}, momentum, {float64, parameters_[0].device()});
  set_lr(lr);
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

double Optimizer::lr() const { return rates_.select(0, 0).item<double>(); }

void Optimizer::set_lr(double lr) {
  require(lr >= 0 && std::isfinite(lr), "Optimizer", "expected a finite learning rate >= 0, got {}", lr);
  rates_.select(0, 0).fill_(lr);
}

}  // namespace autograd::optim
