#include "autograd/optim/optimizer.hpp"

#include <cmath>

#include "autograd/creation.hpp"
#include "optim/optimizer_state.hpp"

namespace autograd::optim {
namespace {

using detail::require;

Tensor lr_of(const detail::OptimizerState& state, std::size_t group) {
  const auto groups = static_cast<std::size_t>(state.rates().size(0));
  require(group < groups, state.name(), "group {} is out of range for {} groups", group, groups);
  return state.rates().select(0, static_cast<std::int64_t>(group)).select(0, 0);
}

}  // namespace

Tensor Optimizer::step(StepOptions options) {
  if (!options.max_grad_norm) {
    state_->update({}, {});
    return {};
  }
  detail::check_max_norm(state_->name(), options.max_grad_norm);
  const detail::Tensors gradients = detail::gradients_of(parameters());
  if (gradients.empty()) return zeros({}, {.device = state_->rates().device()});
  const detail::Measured measured = detail::measure(gradients, 2, options.max_grad_norm);
  state_->update(measured.factor, {});
  return detail::reported_norm(measured, gradients);
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

double Optimizer::lr(std::size_t group) const { return lr_of(*state_, group).item<double>(); }

void Optimizer::set_lr(double lr) {
  for (std::int64_t group = 0; group < state_->rates().size(0); ++group) set_lr(group, lr);
}

void Optimizer::set_lr(std::size_t group, double lr) {
  require(lr >= 0 && std::isfinite(lr), state_->name(), "expected a finite lr >= 0, got {}", lr);
  lr_of(*state_, group).fill_(lr);
}

const std::vector<Tensor>& Optimizer::parameters() const { return state_->parameters(); }
StateDict Optimizer::state_dict() const { return state_->state_dict(); }
void Optimizer::load_state_dict(const StateDict& state) { state_->load_state_dict(state); }

}  // namespace autograd::optim
