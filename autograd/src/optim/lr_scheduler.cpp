// Each schedule is a `Curve`, with the formulas of PyTorch's `get_lr`.
#include "autograd/optim/lr_scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "optim/schedule.hpp"

namespace autograd::optim {
namespace {

using detail::Affine;
using detail::Curve;
using detail::RateChange;
using detail::RateGroup;
using detail::RateSchedule;
using detail::require;

std::shared_ptr<RateSchedule> started(std::string_view op, const Optimizer& optimizer, Curve curve) {
  auto schedule = std::make_shared<RateSchedule>(op, optimizer.impl(), std::move(curve));
  schedule->start();
  return schedule;
}

/// Multiplies every group's rate by `gain(step)`.
Curve multiplying(std::function<double(std::int64_t)> gain) {
  return {[gain = std::move(gain)](std::int64_t step, RateGroup /*group*/) { return RateChange{{gain(step)}}; }};
}

void check_gamma(std::string_view op, double gamma) {
  require(gamma >= 0 && std::isfinite(gamma), op, "expected a finite gamma >= 0, got {}", gamma);
}

Curve stepped(std::string_view op, std::int64_t step_size, double gamma) {
  require(step_size > 0, op, "expected a positive step_size, got {}", step_size);
  check_gamma(op, gamma);
  return multiplying([=](std::int64_t step) { return step > 0 && step % step_size == 0 ? gamma : 1; });
}

Curve multi_stepped(std::vector<std::int64_t> milestones, double gamma) {
  check_gamma("MultiStepLR", gamma);
  return multiplying([gamma, milestones = std::move(milestones)](std::int64_t step) {
    return std::pow(gamma, std::ranges::count(milestones, step));
  });
}

Curve constant(ConstantLROptions options) {
  require(options.factor > 0 && options.factor <= 1 && options.total_iters > 0, "ConstantLR",
          "expected a factor in (0, 1] and positive total_iters, got {} and {}", options.factor, options.total_iters);
  return multiplying([=](std::int64_t step) {
    return step == 0 ? options.factor : step == options.total_iters ? 1 / options.factor : 1;
  });
}

Curve linear(LinearLROptions options) {
  require(options.start_factor > 0 && options.start_factor <= 1 && options.end_factor >= 0 && options.end_factor <= 1 &&
              options.total_iters >= 0,
          "LinearLR", "expected start_factor in (0, 1], end_factor in [0, 1] and total_iters >= 0, got {}, {} and {}",
          options.start_factor, options.end_factor, options.total_iters);
  const auto factor = [=](std::int64_t step) {
    return std::lerp(options.start_factor, options.end_factor,
                     static_cast<double>(step) / static_cast<double>(options.total_iters));
  };
  return multiplying([=](std::int64_t step) {
    return step == 0 ? options.start_factor : step > options.total_iters ? 1 : factor(step) / factor(step - 1);
  });
}

Curve cosine(std::int64_t t_max, double eta_min) {
  require(t_max > 0 && eta_min >= 0 && std::isfinite(eta_min), "CosineAnnealingLR",
          "expected a positive t_max and a finite eta_min >= 0, got {} and {}", t_max, eta_min);
  // (1 + cos(2x)) / 2 as a square, which keeps its digits near the bottom.
  const auto height = [=](std::int64_t step) {
    return std::pow(std::cos(std::numbers::pi / 2 * static_cast<double>(step) / static_cast<double>(t_max)), 2);
  };
  return {[=](std::int64_t step, RateGroup group) -> RateChange {
    if (step == 0) return {};
    const bool leaves_bottom = (step - 1) % t_max == 0 && (step - 1) / t_max % 2 == 1;
    if (leaves_bottom) return {{1, (group.initial_lr - eta_min) * height(step)}};
    const double ratio = height(step) / height(step - 1);
    return {{ratio, eta_min * (1 - ratio)}};
  }};
}

Curve of_function(std::function<double(std::int64_t)> factor) {
  require(factor != nullptr, "LambdaLR", "expected a function, got none");
  return {[factor = std::move(factor)](std::int64_t step, RateGroup group) {
    return RateChange{Affine::constant(group.initial_lr * factor(step))};
  }};
}

Curve one_cycle(Optimizer& optimizer, const std::vector<double>& max_lr, const OneCycleLROptions& options) {
  constexpr std::string_view op = "OneCycleLR";
  require(options.total_steps > 0, op, "expected positive total_steps, got {}", options.total_steps);
  require(options.pct_start >= 0 && options.pct_start <= 1, op, "expected pct_start in [0, 1], got {}",
          options.pct_start);
  require(std::ssize(max_lr) == optimizer.impl()->rates().size(0), op,
          "expected a max_lr for each of {} groups, got {}", optimizer.impl()->rates().size(0), max_lr.size());
  for (const double peak : max_lr) {
    require(peak >= 0 && std::isfinite(peak) && options.div_factor > 0 && options.final_div_factor > 0, op,
            "expected a finite max_lr >= 0 and positive factors, got {}, {} and {}", peak, options.div_factor,
            options.final_div_factor);
  }
  if (options.cycle_momentum) optimizer.impl()->enable_momentum(op);

  struct Point {
    double step;
    double share;  ///< Of max_lr.
    double momentum;
  };
  const auto total = static_cast<double>(options.total_steps);
  const double first = 1 / options.div_factor;
  std::vector<Point> points{{0, first, options.max_momentum},
                            {(options.pct_start * total) - 1, 1, options.base_momentum}};
  if (options.three_phase) points.push_back({(2 * options.pct_start * total) - 2, first, options.max_momentum});
  points.push_back({total - 1, first / options.final_div_factor, options.max_momentum});

  const auto at = [=](std::int64_t step, RateGroup group) {
    const auto now = static_cast<double>(step);
    auto to = points.begin() + 1;
    while (now > to->step && to + 1 != points.end()) ++to;
    const Point& from = *(to - 1);
    const double elapsed = to->step == from.step ? 1 : (now - from.step) / (to->step - from.step);
    const double way =
        options.anneal_strategy == AnnealStrategy::cos ? (1 - std::cos(std::numbers::pi * elapsed)) / 2 : elapsed;
    return RateChange{
        Affine::constant(max_lr[group.index] * std::lerp(from.share, to->share, way)),
        options.cycle_momentum ? Affine::constant(std::lerp(from.momentum, to->momentum, way)) : Affine{}};
  };
  return {at, options.total_steps};
}

/// The curves of at least one scheduler, all of one optimizer.
std::vector<Curve> curves_of(std::string_view op, const std::vector<LRScheduler>& schedulers,
                             const Optimizer* optimizer = nullptr) {
  require(!schedulers.empty(), op, "expected at least one scheduler");
  const auto& owner = optimizer != nullptr ? optimizer->impl() : schedulers[0].impl()->optimizer();
  std::vector<Curve> curves;
  for (const LRScheduler& scheduler : schedulers) {
    require(scheduler.impl()->optimizer() == owner, op, "scheduler {} belongs to another optimizer", curves.size());
    curves.push_back(scheduler.impl()->curve());
  }
  return curves;
}

Curve in_sequence(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers, std::vector<std::int64_t> starts) {
  constexpr std::string_view op = "SequentialLR";
  const std::vector<Curve> curves = curves_of(op, schedulers, &optimizer);
  require(starts.size() + 1 == curves.size() && std::ranges::is_sorted(starts) && (starts.empty() || starts[0] >= 0),
          op, "expected {} rising milestones from 0 on for {} schedulers, got {}", curves.size() - 1, curves.size(),
          starts);
  starts.insert(starts.begin(), 0);
  const auto at = [curves, starts](std::int64_t step, RateGroup group) {
    const auto phase = std::ranges::upper_bound(starts, step) - starts.begin() - 1;
    const RateChange change = curves[phase].at(step - starts[phase], group);
    return step == starts[phase] ? RateChange{Affine::constant(group.initial_lr)}.then(change) : change;
  };
  // The first schedule that ends before its successor begins ends the sequence.
  for (std::size_t i = 0; i < curves.size(); ++i) {
    const std::int64_t length = (i + 1 < curves.size() ? starts[i + 1] - 1 : INT64_MAX) - starts[i];
    if (curves[i].last_step < length) return {at, starts[i] + curves[i].last_step};
  }
  return {at};
}

/// Not started, since each of its parts already has been.
std::shared_ptr<RateSchedule> chained(const std::vector<LRScheduler>& schedulers) {
  constexpr std::string_view op = "ChainedScheduler";
  const std::vector<Curve> curves = curves_of(op, schedulers);
  const auto at = [curves](std::int64_t step, RateGroup group) {
    RateChange change;
    for (const Curve& curve : curves) change = change.then(curve.at(step, group));
    return change;
  };
  return std::make_shared<RateSchedule>(op, schedulers[0].impl()->optimizer(),
                                        Curve{at, std::ranges::min(curves, {}, &Curve::last_step).last_step});
}

}  // namespace

StepLR::StepLR(Optimizer& optimizer, std::int64_t step_size, StepLROptions options)
    : LRScheduler(started("StepLR", optimizer, stepped("StepLR", step_size, options.gamma))) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, std::vector<std::int64_t> milestones, StepLROptions options)
    : LRScheduler(started("MultiStepLR", optimizer, multi_stepped(std::move(milestones), options.gamma))) {}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : LRScheduler(started("ExponentialLR", optimizer, stepped("ExponentialLR", 1, gamma))) {}

ConstantLR::ConstantLR(Optimizer& optimizer, ConstantLROptions options)
    : LRScheduler(started("ConstantLR", optimizer, constant(options))) {}

LinearLR::LinearLR(Optimizer& optimizer, LinearLROptions options)
    : LRScheduler(started("LinearLR", optimizer, linear(options))) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, CosineAnnealingLROptions options)
    : LRScheduler(started("CosineAnnealingLR", optimizer, cosine(t_max, options.eta_min))) {}

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(std::int64_t)> lr_lambda)
    : LRScheduler(started("LambdaLR", optimizer, of_function(std::move(lr_lambda)))) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, double max_lr, const OneCycleLROptions& options)
    : OneCycleLR(optimizer, std::vector<double>(optimizer.impl()->rates().size(0), max_lr), options) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, const std::vector<double>& max_lr, const OneCycleLROptions& options)
    : LRScheduler(started("OneCycleLR", optimizer, one_cycle(optimizer, max_lr, options))) {}

SequentialLR::SequentialLR(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers,
                           std::vector<std::int64_t> milestones)
    : LRScheduler(started("SequentialLR", optimizer, in_sequence(optimizer, schedulers, std::move(milestones)))) {}

ChainedScheduler::ChainedScheduler(const std::vector<LRScheduler>& schedulers) : LRScheduler(chained(schedulers)) {}

}  // namespace autograd::optim
