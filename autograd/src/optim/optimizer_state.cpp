#include "optim/optimizer_state.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "autograd/creation.hpp"
#include "core/tracing.hpp"
#include "nn/hidden.hpp"
#include "nn/restore.hpp"

namespace autograd::detail {

OptimizerState::OptimizerState(std::string_view name, MomentNames moment_names, std::vector<OptimizerGroup> groups)
    : name_(name), moment_names_(moment_names), groups_(std::move(groups)) {
  std::vector<double> rates;
  std::unordered_map<const void*, std::size_t> first_group;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    rates.insert(rates.end(), {groups_[g].lr, groups_[g].momentum});
    for (const Tensor& parameter : groups_[g].parameters) {
      const std::size_t index = parameters_.size();
      require(parameter.defined() && parameter.is_leaf() && is_floating_point(parameter.dtype()), name,
              "parameter {} is not a floating-point leaf", index);
      const auto [listed, is_new] = first_group.emplace(parameter.impl().get(), g);
      require(listed->second == g, name, "a parameter of shape {} is in both group {} and group {}", parameter.shape(),
              listed->second, g);
      if (!is_new) continue;
      parameters_.push_back(parameter);
      parameter.impl()->is_listed = true;
      group_of_.push_back(g);
      require(parameter.device() == parameters_[0].device(), name,
              "expected all parameters on one device, got {} and {}", parameters_[0].device(), parameter.device());
    }
  }
  require(!parameters_.empty(), name, "expected at least one parameter; a module has those that its `members` names");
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

Tensor OptimizerState::new_moment(std::size_t parameter, int moment) const {
  const Tensor& weight = parameters_[parameter];
  return full_like(weight, initial_moment(parameter, moment), {.dtype = compute_type(weight.dtype())});
}

const OptimizerState::Moments& OptimizerState::moments_of(std::size_t parameter) {
  const auto kept = rule_of(parameter).moments();
  const Untraced untraced;
  for (int k = 0; k < kernels::moment_count; ++k) {
    Tensor& moment = moments_[parameter][k];
    if (kept[k] && !moment.defined()) moment = new_moment(parameter, k);
  }
  return moments_[parameter];
}

void OptimizerState::update(const Tensor& factor, const Tensor& skip) {
  // The search goes through every module, so it grows rarer.
  if (std::has_single_bit(updates_ + 1)) refuse_hidden_layers(name_);
  ++updates_;
  UpdateBuilder builder{rates_, steps_, factor, skip};
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& parameter = parameters_[i];
    const Tensor gradient = parameter.grad();
    if (!gradient.defined()) {
      require<Error>(parameter.requires_grad() || parameter.impl()->is_frozen, name_,
                     "parameter {} of shape {} does not require grad, so it would never be trained; call "
                     "requires_grad_() on it, or requires_grad_(false) if it is to stay as it is",
                     i, parameter.shape());
      continue;
    }
    Tensors moments;
    std::ranges::copy_if(moments_of(i), std::back_inserter(moments), &Tensor::defined);
    require(parameter.device() == rates_.device() &&
                (moments.empty() || moments[0].dtype() == compute_type(parameter.dtype())),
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
  const std::vector<double> lrs_before = lrs();
  std::vector<std::pair<std::size_t, Tensor>> momenta;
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
    // It is from a schedule that cycles the momentum, and may be made only after this.
    if (const std::string key = key_of(i, 0); state.contains(key) && !own.contains(key)) {
      own.insert_or_assign(key, momenta.emplace_back(i, new_moment(i, 0)).second);
    }
  }
  restore("optimizer", own, state);
  if (made_lrs_.empty()) made_lrs_ = lrs_before;
  for (const auto& [i, momentum] : momenta) moments_[i][0] = momentum;
  if (!momenta.empty()) momentum_enabled_ = true;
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

std::vector<double> OptimizerState::lrs() const { return rates_.select(1, 0).tolist<double>(); }

void OptimizerState::set_initial_lrs(std::vector<double> values) {
  const Tensor made = tensor(values, {.device = rates_.device()});
  initial_tensor_ = initial_tensor_.defined() ? initial_tensor_.copy_(made) : made;
  if (made_lrs_.empty()) made_lrs_ = values;
  initial_lrs_ = std::move(values);
}

void check_max_norm(std::string_view op, std::optional<double> max_norm) {
  require(max_norm.value_or(0) >= 0, op, "expected a greatest norm >= 0, got {}", max_norm.value_or(0));
}

Tensor reported_norm(const Measured& measured, TensorSpan parameters) {
  const bool is_double = std::ranges::any_of(parameters, [](const Tensor& x) { return x.dtype() == float64; });
  return measured.norm.to(is_double ? float64 : float32);
}

}  // namespace autograd::detail
