#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "optim/optimizer_state.hpp"

namespace autograd::detail {

/// x -> gain * x + offset. Every step of every schedule of PyTorch's is one, and they compose.
struct Affine {
  double gain = 1;
  double offset = 0;

  [[nodiscard]] static Affine constant(double value) { return {0, value}; }
  [[nodiscard]] Affine then(Affine next) const { return {next.gain * gain, (next.gain * offset) + next.offset}; }
};

/// What one step does to one group.
struct RateChange {
  Affine lr{};
  Affine momentum{};

  [[nodiscard]] RateChange then(const RateChange& next) const {
    return {lr.then(next.lr), momentum.then(next.momentum)};
  }
};

/// A parameter group, as a curve sees it.
struct RateGroup {
  std::size_t index;
  double initial_lr;
};

/// A schedule as a function of the step's number and the group. Step 0 is the making of the schedule.
struct Curve {
  std::function<RateChange(std::int64_t, RateGroup)> at;
  std::int64_t last_step = INT64_MAX;
};

/// Plays a curve on the device, with one small kernel a step that a compiled step can replay. The changes wait in a
/// ring of two blocks. The host counts steps too, and fills a block as the count enters it.
class RateSchedule : public std::enable_shared_from_this<RateSchedule> {
 public:
  RateSchedule(std::string_view name, std::shared_ptr<OptimizerState> optimizer, Curve curve);

  /// Applies step 0.
  void start() const;
  void step();

  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

  [[nodiscard]] const std::shared_ptr<OptimizerState>& optimizer() const { return optimizer_; }
  [[nodiscard]] const Curve& curve() const { return curve_; }
  [[nodiscard]] std::int64_t steps_taken() const { return steps_taken_; }

 private:
  void count();
  void fill_block_of(std::int64_t step);

  std::string_view name_;
  std::shared_ptr<OptimizerState> optimizer_;
  Curve curve_;
  Tensor ring_;
  std::vector<double> ring_lrs_;  ///< The initial rates that the ring was filled for.
  Tensor position_;
  std::int64_t steps_taken_ = 0;
  std::uint64_t filled_at_ = 0;  ///< A serial number.
};

}  // namespace autograd::detail
