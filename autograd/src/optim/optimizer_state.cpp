#include "optim/optimizer_state.hpp"

#include <algorithm>
#include <unordered_set>

#include "autograd/creation.hpp"
#include "core/tracing.hpp"
#include "nn/restore.hpp"

namespace autograd::detail {

OptimizerState::OptimizerState(std::string_view name, MomentNames moment_names, std::vector<OptimizerGroup> groups)
    : name_(name), moment_names_(moment_names), groups_(std::move(groups)) {
  std::vector<double> rates;
  std::unordered_set<const void*> seen;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    rates.insert(rates.end(), {groups_[g].lr, groups_[g].momentum});
    for (const Tensor& parameter : groups_[g].parameters) {
      const std::size_t index = parameters_.size();
      require(parameter.defined() && parameter.is_leaf() && is_floating_point(parameter.dtype()), name,
              "parameter {} is not a floating-point leaf", index);
      require(seen.insert(parameter.impl().get()).second, name, "parameter {} appears twice", index);
      parameters_.push_back(parameter);
      group_of_.push_back(g);
      require(parameter.device() == parameters_[0].device(), name,
              "expected all parameters on one device, got {} and {}", parameters_[0].device(), parameter.device());
    }
  }
  require(!parameters_.empty(), name, "expected at least one parameter");
  moments_.resize(parameters_.size());
  rates_ = tensor(rates, {.device = parameters_[0].device()}).view({-1, 2});
  steps_ = zeros({std::ssize(parameters_)}, {int64, rates_.device()});
}

kernels::UpdateRule OptimizerState::rule_of(std::size_t parameter) const {
  kernels::UpdateRule rule = groups_[group_of_[parameter]].rule;
  rule.has_momentum = rule.has_momentum || momentum_enabled_;
  return rule;
}

double OptimizerState::initial_moment(std::size_t parameter, int moment) const {
  return moment == 1 ? groups_[group_of_[parameter]].initial_square : 0;
}

std::string OptimizerState::key_of(std::size_t parameter, int moment) const {
  return fmt::format("state.{}.{}", parameter, moment_names_[moment]);
}

const OptimizerState::Moments& OptimizerState::moments_of(std::size_t parameter) {
  const auto kept = rule_of(parameter).moments();
  const Untraced untraced;
  for (int k = 0; k < kernels::moment_count; ++k) {
    Tensor& moment = moments_[parameter][k];
    if (kept[k] && !moment.defined()) moment = full_like(parameters_[parameter], initial_moment(parameter, k));
  }
  return moments_[parameter];
}

void OptimizerState::update(const Tensor& factor, const Tensor& skip) {
  UpdateBuilder builder{rates_, steps_, factor, skip};
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& parameter = parameters_[i];
    const Tensor gradient = parameter.grad();
    if (!gradient.defined()) continue;
    Tensors moments;
    std::ranges::copy_if(moments_of(i), std::back_inserter(moments), &Tensor::defined);
    require(parameter.device() == rates_.device() && (moments.empty() || moments[0].dtype() == parameter.dtype()),
            name_, "parameter {} has become {} on {} since its optimizer was made; move the model first", i,
            parameter.dtype(), parameter.device());
    builder.add({rule_of(i), static_cast<std::int64_t>(group_of_[i]), static_cast<std::int64_t>(i)}, parameter,
                gradient, moments);
  }
  builder.apply();
}

StateDict OptimizerState::counters() const {
  StateDict state;
  for (std::int64_t g = 0; g < rates_.size(0); ++g) {
    state.insert_or_assign(fmt::format("param_groups.{}.lr", g), rates_.select(0, g).select(0, 0));
    state.insert_or_assign(fmt::format("param_groups.{}.momentum", g), rates_.select(0, g).select(0, 1));
  }
  for (std::int64_t i = 0; i < steps_.size(0); ++i) {
    state.insert_or_assign(fmt::format("state.{}.step", i), steps_.select(0, i));
  }
  return state;
}

StateDict OptimizerState::state_dict() const {
  StateDict state = counters();
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    for (int k = 0; k < kernels::moment_count; ++k) {
      if (moments_[i][k].defined()) state.insert_or_assign(key_of(i, k), moments_[i][k]);
    }
  }
  return state;
}

void OptimizerState::load_state_dict(const StateDict& state) {
  StateDict own = counters();
  std::vector<std::size_t> unstarted;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const std::string step = fmt::format("state.{}.step", i);
    bool started = state.contains(step) && state.at(step).numel() == 1 && state.at(step).item<std::int64_t>() > 0;
    for (int k = 0; k < kernels::moment_count; ++k) started = started || state.contains(key_of(i, k));
    if (!started) unstarted.push_back(i);
    for (int k = 0; started && k < kernels::moment_count; ++k) {
      if (const Tensor& moment = moments_of(i)[k]; moment.defined()) own.insert_or_assign(key_of(i, k), moment);
    }
  }
  restore("optimizer", own, state);
  // They are cleared and not dropped, since a compiled step may hold them.
  for (const std::size_t i : unstarted) {
    for (int k = 0; k < kernels::moment_count; ++k) {
      if (moments_[i][k].defined()) moments_[i][k].fill_(initial_moment(i, k));
    }
  }
}

void OptimizerState::enable_momentum(std::string_view op) {
  require(!moment_names_[0].empty(), op, "{} has no momentum to cycle; set cycle_momentum to false", name_);
  momentum_enabled_ = true;
}

const std::vector<double>& OptimizerState::initial_lrs() {
  if (initial_lrs_.empty()) initial_lrs_ = rates_.select(1, 0).tolist<double>();
  return initial_lrs_;
}

void check_max_norm(std::string_view op, std::optional<double> max_norm) {
  require(max_norm.value_or(0) >= 0, op, "expected a greatest norm >= 0, got {}", max_norm.value_or(0));
}

Tensor reported_norm(const Measured& measured, TensorSpan parameters) {
  const bool is_double = std::ranges::any_of(parameters, [](const Tensor& x) { return x.dtype() == float64; });
  return measured.norm.to(is_double ? float64 : float32);
}

}  // namespace autograd::detail
