#pragma once

#include <cstdint>
#include <memory>

#include "autograd/optim/optimizer.hpp"

namespace autograd::optim {

/// The curve from one rate to the next.
enum class AnnealStrategy : std::uint8_t { cos, linear };

struct OneCycleLROptions {
  std::int64_t total_steps = 0;  ///< Required.
  double pct_start = 0.3;
  AnnealStrategy anneal_strategy = AnnealStrategy::cos;
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  bool three_phase = false;
};

/// Raises the learning rate to `max_lr` and lowers it again, as torch.optim.lr_scheduler.OneCycleLR. Making it sets the
/// optimizer's first rate.
class OneCycleLR {
 public:
  OneCycleLR(Optimizer& optimizer, double max_lr, const OneCycleLROptions& options);

  /// Sets the next step's rate, inside or outside a compiled step. Throws Error after `total_steps` calls.
  void step();

 private:
  Tensor rates_;
  Tensor table_;
  Tensor position_;
  std::shared_ptr<std::int64_t> steps_taken_;
};

}  // namespace autograd::optim
