/// @file
/// The schedules of torch.optim.lr_scheduler. Making one sets the optimizer's first rates. As in PyTorch, most change
/// the rate that they find, so they can be stepped one after another, and they go on from a `set_lr`.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "autograd/optim/optimizer.hpp"

namespace autograd {
namespace detail {
class RateSchedule;
}

namespace optim {

/// The base of schedules. It is a shared handle, so any schedule can be kept as one.
class LRScheduler {
 public:
  LRScheduler(const LRScheduler&) = default;
  LRScheduler& operator=(const LRScheduler&) = default;
  virtual ~LRScheduler() = default;

  /// Sets the next step's rates, inside or outside a compiled step.
  void step();

  /// The number of calls of `step`.
  [[nodiscard]] std::int64_t last_epoch() const;
  /// Each group's learning rate. Waits for the GPU.
  [[nodiscard]] std::vector<double> get_last_lr() const;

  /// "last_epoch"; "rates", each group's learning rate and momentum; and "base_lrs", the rates that it began with.
  [[nodiscard]] StateDict state_dict() const;
  /// Goes on from the `state_dict` of a schedule that was made in the same way, bit for bit, whether the optimizer is
  /// loaded before this is made or after. If a key does not fit, throws InvalidArgument and changes nothing.
  void load_state_dict(const StateDict& state);

  /// For the engine alone; no release promises to keep it.
  [[nodiscard]] const std::shared_ptr<detail::RateSchedule>& impl() const noexcept { return schedule_; }

 protected:
  explicit LRScheduler(std::shared_ptr<detail::RateSchedule> schedule) noexcept : schedule_(std::move(schedule)) {}

 private:
  std::shared_ptr<detail::RateSchedule> schedule_;
};

/// The options of StepLR and MultiStepLR.
struct StepLROptions {
  double gamma = 0.1;
};

/// Multiplies the rate by `gamma` every `step_size` steps.
class StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, std::int64_t step_size, StepLROptions options = {});
};

/// Multiplies the rate by `gamma` at each of the `milestones`.
class MultiStepLR : public LRScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, std::vector<std::int64_t> milestones, StepLROptions options = {});
};

/// Multiplies the rate by `gamma` at every step.
class ExponentialLR : public LRScheduler {
 public:
  ExponentialLR(Optimizer& optimizer, double gamma);
};

/// The options of ConstantLR.
struct ConstantLROptions {
  double factor = 1.0 / 3;
  std::int64_t total_iters = 5;
};

/// Holds the rate at `factor` of itself for the first `total_iters` steps.
class ConstantLR : public LRScheduler {
 public:
  explicit ConstantLR(Optimizer& optimizer, ConstantLROptions options = {});
};

/// The options of LinearLR.
struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  std::int64_t total_iters = 5;
};

/// Multiplies the rate by a factor that moves evenly over the first `total_iters` steps: a warm-up, by default.
class LinearLR : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, LinearLROptions options = {});
};

/// The options of CosineAnnealingLR.
struct CosineAnnealingLROptions {
  double eta_min = 0;
};

/// Lowers the rate to `eta_min` along half a cosine of `t_max` steps, and then follows the cosine on.
class CosineAnnealingLR : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, CosineAnnealingLROptions options = {});
};

/// Sets the rate to the first one times `lr_lambda(step)`. The function is called up to 512 steps ahead, so it must
/// depend on its argument alone.
class LambdaLR : public LRScheduler {
 public:
  LambdaLR(Optimizer& optimizer, std::function<double(std::int64_t)> lr_lambda);
};

/// The curve from one rate to the next.
enum class AnnealStrategy : std::uint8_t { cos, linear };

/// The options of OneCycleLR.
struct OneCycleLROptions {
  std::int64_t total_steps = 0;  ///< Required.
  double pct_start = 0.3;
  AnnealStrategy anneal_strategy = AnnealStrategy::cos;
  bool cycle_momentum = true;  ///< The momentum, or the first beta.
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  bool three_phase = false;
};

/// Raises the rate to `max_lr`, one for all groups or one for each, and lowers it again. `step` throws Error after
/// `total_steps` calls.
class OneCycleLR : public LRScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, double max_lr, const OneCycleLROptions& options);
  OneCycleLR(Optimizer& optimizer, const std::vector<double>& max_lr, const OneCycleLROptions& options);
};

/// Follows one schedule after another. At each of the rising `milestones` the next starts from the first rate.
class SequentialLR : public LRScheduler {
 public:
  SequentialLR(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers, std::vector<std::int64_t> milestones);
};

/// Steps all of `schedulers`, which belong to one optimizer, in order.
class ChainedScheduler : public LRScheduler {
 public:
  explicit ChainedScheduler(const std::vector<LRScheduler>& schedulers);
};

}  // namespace optim
}  // namespace autograd
