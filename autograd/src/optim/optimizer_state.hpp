#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "autograd/optim/optimizer.hpp"
#include "ops/training/optimizer.hpp"

namespace autograd::detail {

/// A parameter group in the terms that all optimizers share.
struct OptimizerGroup {
  Tensors parameters{};
  kernels::UpdateRule rule{};
  double lr = 0;
  double momentum = 0;  ///< Or the first beta.
  double initial_square = 0;
};

/// What an `Optimizer` is a handle to, and shares with its schedules.
class OptimizerState {
 public:
  using MomentNames = std::array<std::string_view, kernels::moment_count>;

  OptimizerState(std::string_view name, MomentNames moment_names, std::vector<OptimizerGroup> groups);

  /// One step with the gradients times `factor`, unless `skip` is true. Either may be undefined.
  void update(const Tensor& factor, const Tensor& skip);

  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

  /// Keeps a momentum even for groups that were given none. Throws if the algorithm has no such thing.
  void enable_momentum(std::string_view op);

  /// Each group's learning rate. Waits for the GPU.
  [[nodiscard]] std::vector<double> lrs() const;
  /// Those that it had before its first schedule or its first loaded state; empty until then.
  [[nodiscard]] const std::vector<double>& made_lrs() const { return made_lrs_; }
  /// Those that all of its schedules count from, on the host and on the device; empty until it has a schedule.
  [[nodiscard]] const std::vector<double>& initial_lrs() const { return initial_lrs_; }
  [[nodiscard]] const Tensor& initial_tensor() const { return initial_tensor_; }
  void set_initial_lrs(std::vector<double> values);

  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] const Tensors& parameters() const { return parameters_; }
  /// Each group's learning rate and momentum: float64 (groups, 2) on the parameters' device.
  [[nodiscard]] const Tensor& rates() const { return rates_; }

 private:
  using Moments = std::array<Tensor, kernels::moment_count>;

  [[nodiscard]] kernels::UpdateRule rule_of(std::size_t parameter) const;
  [[nodiscard]] double initial_moment(std::size_t parameter, int moment) const;
  [[nodiscard]] std::string key_of(std::size_t parameter, int moment) const;
  [[nodiscard]] StateDict counters() const;
  [[nodiscard]] Tensor new_moment(std::size_t parameter, int moment) const;
  /// Those that the rule keeps. They are made on first use, so frozen parameters cost no memory.
  const Moments& moments_of(std::size_t parameter);

  std::string_view name_;
  MomentNames moment_names_;
  std::vector<OptimizerGroup> groups_;
  Tensors parameters_;
  std::vector<std::size_t> group_of_;
  std::vector<Moments> moments_;
  Tensor rates_;
  Tensor steps_;
  std::uint64_t updates_ = 0;
  bool momentum_enabled_ = false;
  std::vector<double> made_lrs_;
  std::vector<double> initial_lrs_;
  Tensor initial_tensor_;
};

/// Throws unless `max_norm` is absent or at least 0.
void check_max_norm(std::string_view op, std::optional<double> max_norm);

/// A measured norm in the type that users get for such `parameters`.
Tensor reported_norm(const Measured& measured, TensorSpan parameters);

}  // namespace autograd::detail
