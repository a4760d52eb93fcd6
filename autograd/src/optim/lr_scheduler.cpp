// The whole schedule is worked out at the start and kept on the device, so that stepping through it is ordinary tensor
// work that a compiled step can replay.
#include "autograd/optim/lr_scheduler.hpp"

#include <cmath>
#include <numbers>

#include "autograd/creation.hpp"
#include "compile/recorder.hpp"

namespace autograd::optim {
namespace {

using detail::require;
constexpr std::string_view op = "OneCycleLR";

struct Point {
  double step;
  double lr;
  double momentum;
};

std::vector<Point> turning_points(double max_lr, const OneCycleLROptions& options) {
  const auto total = static_cast<double>(options.total_steps);
  const double first_lr = max_lr / options.div_factor;
  std::vector<Point> points{{0, first_lr, options.max_momentum},
                            {(options.pct_start * total) - 1, max_lr, options.base_momentum}};
  if (options.three_phase) points.push_back({(2 * options.pct_start * total) - 2, first_lr, options.max_momentum});
  points.push_back({total - 1, first_lr / options.final_div_factor, options.max_momentum});
  return points;
}

/// A row for each step and one more: the learning rate and, if it cycles, the momentum.
std::vector<double> tabulate(double max_lr, const OneCycleLROptions& options) {
  const std::vector<Point> points = turning_points(max_lr, options);
  std::vector<double> table;
  auto to = points.begin() + 1;
  for (std::int64_t step = 0; step <= options.total_steps; ++step) {
    const auto now = static_cast<double>(step);
    while (now > to->step && to + 1 != points.end()) ++to;
    const Point& from = *(to - 1);
    const double elapsed = to->step == from.step ? 1 : (now - from.step) / (to->step - from.step);
    const double share =
        options.anneal_strategy == AnnealStrategy::cos ? (1 - std::cos(std::numbers::pi * elapsed)) / 2 : elapsed;
    table.push_back(std::lerp(from.lr, to->lr, share));
    if (options.cycle_momentum) table.push_back(std::lerp(from.momentum, to->momentum, share));
  }
  return table;
}

}  // namespace

OneCycleLR::OneCycleLR(Optimizer& optimizer, double max_lr, const OneCycleLROptions& options)
    : steps_taken_(std::make_shared<std::int64_t>(0)) {
  require(options.total_steps > 0, op, "expected positive total_steps, got {}", options.total_steps);
  require(options.pct_start >= 0 && options.pct_start <= 1, op, "expected pct_start in [0, 1], got {}",
          options.pct_start);
  require(max_lr >= 0 && std::isfinite(max_lr) && options.div_factor > 0 && options.final_div_factor > 0, op,
          "expected a finite max_lr >= 0 and positive factors, got {}, {} and {}", max_lr, options.div_factor,
          options.final_div_factor);
  rates_ = optimizer.rates().narrow(0, 0, options.cycle_momentum ? 2 : 1).unsqueeze(0);
  table_ = tensor(tabulate(max_lr, options), {.device = rates_.device()}).view({options.total_steps + 1, -1});
  position_ = zeros({1}, {int64, rates_.device()});
  rates_.copy_(table_.narrow(0, 0, 1));
  if (options.cycle_momentum) optimizer.has_momentum_.set(true);
}

void OneCycleLR::step() {
  const auto count = [taken = steps_taken_, total = table_.size(0) - 1] {
    require<Error>(*taken < total, op, "tried to step {} times, but total_steps is {}", *taken + 1, total);
    ++*taken;
  };
  count();
  if (detail::Recorder* const recorder = detail::Recorder::active()) {
    recorder->write(nullptr, count, [taken = steps_taken_] { --*taken; });
  }
  rates_.copy_(table_.index_select(0, position_.add_(1)));
}

}  // namespace autograd::optim
