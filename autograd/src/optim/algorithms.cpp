// Each optimizer is a translation of its options into a rule of kernels/optimizer.hpp.
#include <cmath>

#include "autograd/optim/adagrad.hpp"
#include "autograd/optim/adam.hpp"
#include "autograd/optim/lion.hpp"
#include "autograd/optim/rmsprop.hpp"
#include "autograd/optim/sgd.hpp"
#include "optim/optimizer_state.hpp"

namespace autograd::optim {
namespace {

using detail::OptimizerGroup;
using detail::OptimizerState;
using detail::require;
using kernels::Algorithm;

void check_size(std::string_view op, std::string_view option, double value) {
  require(value >= 0 && std::isfinite(value), op, "expected a finite {} >= 0, got {}", option, value);
}

void check_betas(std::string_view op, const std::array<double, 2>& betas) {
  for (const double beta : betas) require(beta >= 0 && beta < 1, op, "expected betas in [0, 1), got {}", betas);
}

OptimizerGroup translate(std::string_view op, const SGDOptions& options) {
  require(!options.nesterov || (options.momentum > 0 && options.dampening == 0), op,
          "nesterov needs a momentum and no dampening, got {} and {}", options.momentum, options.dampening);
  return {.rule = {.algorithm = Algorithm::sgd,
                   .has_momentum = options.momentum != 0,
                   .nesterov = options.nesterov,
                   .dampening = options.dampening},
          .momentum = options.momentum};
}

template <class Options>
  requires std::same_as<Options, AdamOptions> || std::same_as<Options, AdamWOptions>
OptimizerGroup translate(std::string_view op, const Options& options) {
  check_betas(op, options.betas);
  return {.rule = {.algorithm = Algorithm::adam,
                   .has_momentum = true,
                   .amsgrad = options.amsgrad,
                   .decoupled = std::same_as<Options, AdamWOptions>,
                   .beta2 = options.betas[1],
                   .eps = options.eps},
          .momentum = options.betas[0]};
}

OptimizerGroup translate(std::string_view op, const RMSpropOptions& options) {
  require(options.alpha >= 0 && options.alpha <= 1, op, "expected alpha in [0, 1], got {}", options.alpha);
  return {.rule = {.algorithm = Algorithm::rmsprop,
                   .has_momentum = options.momentum != 0,
                   .centered = options.centered,
                   .beta2 = options.alpha,
                   .eps = options.eps},
          .momentum = options.momentum};
}

OptimizerGroup translate(std::string_view op, const AdagradOptions& options) {
  check_size(op, "lr_decay", options.lr_decay);
  check_size(op, "initial_accumulator_value", options.initial_accumulator_value);
  return {.rule = {.algorithm = Algorithm::adagrad, .eps = options.eps, .lr_decay = options.lr_decay},
          .initial_square = options.initial_accumulator_value};
}

OptimizerGroup translate(std::string_view op, const LionOptions& options) {
  check_betas(op, options.betas);
  return {.rule = {.algorithm = Algorithm::lion, .has_momentum = true, .decoupled = true, .beta2 = options.betas[1]},
          .momentum = options.betas[0]};
}

template <class Options>
std::shared_ptr<OptimizerState> make_state(std::string_view op, const OptimizerState::MomentNames& moment_names,
                                           const std::vector<ParamGroup<Options>>& groups) {
  std::vector<OptimizerGroup> translated;
  for (const auto& [parameters, options] : groups) {
    OptimizerGroup& group = translated.emplace_back(translate(op, options));
    group.parameters = parameters;
    group.lr = options.lr;
    group.rule.weight_decay = options.weight_decay;
    group.rule.maximize = options.maximize;
    check_size(op, "lr", group.lr);
    check_size(op, "momentum", group.momentum);
    check_size(op, "weight_decay", group.rule.weight_decay);
    check_size(op, "eps", group.rule.eps);
  }
  return std::make_shared<OptimizerState>(op, moment_names, std::move(translated));
}

template <class Options>
std::vector<ParamGroup<Options>> one_group(std::vector<Tensor> parameters, const Options& options) {
  return {ParamGroup<Options>{std::move(parameters), options}};
}

constexpr OptimizerState::MomentNames adam_moments{"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};

}  // namespace

SGD::SGD(std::vector<Tensor> parameters, const SGDOptions& options) : SGD(one_group(std::move(parameters), options)) {}
SGD::SGD(const std::vector<ParamGroup<SGDOptions>>& groups)
    : Optimizer(make_state("SGD", {"momentum_buffer"}, groups)) {}

Adam::Adam(std::vector<Tensor> parameters, const AdamOptions& options)
    : Adam(one_group(std::move(parameters), options)) {}
Adam::Adam(const std::vector<ParamGroup<AdamOptions>>& groups) : Optimizer(make_state("Adam", adam_moments, groups)) {}

AdamW::AdamW(std::vector<Tensor> parameters, const AdamWOptions& options)
    : AdamW(one_group(std::move(parameters), options)) {}
AdamW::AdamW(const std::vector<ParamGroup<AdamWOptions>>& groups)
    : Optimizer(make_state("AdamW", adam_moments, groups)) {}

RMSprop::RMSprop(std::vector<Tensor> parameters, const RMSpropOptions& options)
    : RMSprop(one_group(std::move(parameters), options)) {}
RMSprop::RMSprop(const std::vector<ParamGroup<RMSpropOptions>>& groups)
    : Optimizer(make_state("RMSprop", {"momentum_buffer", "square_avg", "grad_avg"}, groups)) {}

Adagrad::Adagrad(std::vector<Tensor> parameters, const AdagradOptions& options)
    : Adagrad(one_group(std::move(parameters), options)) {}
Adagrad::Adagrad(const std::vector<ParamGroup<AdagradOptions>>& groups)
    : Optimizer(make_state("Adagrad", {"", "sum"}, groups)) {}

Lion::Lion(std::vector<Tensor> parameters, const LionOptions& options)
    : Lion(one_group(std::move(parameters), options)) {}
Lion::Lion(const std::vector<ParamGroup<LionOptions>>& groups) : Optimizer(make_state("Lion", {"exp_avg"}, groups)) {}

}  // namespace autograd::optim
