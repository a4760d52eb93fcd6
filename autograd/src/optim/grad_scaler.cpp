#include "autograd/optim/grad_scaler.hpp"

#include <cmath>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "core/tracing.hpp"
#include "device/launch.hpp"
#include "kernels/bookkeeping.hpp"
#include "nn/restore.hpp"
#include "optim/optimizer_state.hpp"

namespace autograd {
namespace detail {
namespace {

/// (overflow, scale, clean steps) -> the last two, in place
struct AdjustLossScale final : Op {
  explicit AdjustLossScale(const optim::GradScalerOptions& settings) : options(settings) {}
  optim::GradScalerOptions options;

  bool operator==(const AdjustLossScale&) const = default;
  [[nodiscard]] std::string_view name() const override { return "adjust_loss_scale"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override {
    return {Result::in_place(1), Result::in_place(2)};
  }

  void run(TensorSpan inputs, TensorSpan /*outputs*/) const override {
    launch(inputs[0].device(), kernels::AdjustLossScale{options.growth_factor, options.backoff_factor,
                                                        options.growth_interval, data_of<bool>(inputs[0]),
                                                        data_of<float>(inputs[1]), data_of<std::int64_t>(inputs[2])});
  }
};

Tensors required_gradients(std::string_view op, const optim::Optimizer& optimizer) {
  Tensors gradients = gradients_of(optimizer.parameters());
  require<Error>(!gradients.empty(), op, "no parameter has a gradient; call backward on the scaled loss first");
  return gradients;
}

}  // namespace
}  // namespace detail

namespace optim {

using detail::require;

GradScaler::GradScaler(Device device, const GradScalerOptions& options)
    : options_(options),
      scale_(full({}, options.init_scale, {float32, device})),
      clean_steps_(zeros({}, {int64, device})) {
  require(options.init_scale > 0 && std::isfinite(static_cast<float>(options.init_scale)), "GradScaler",
          "expected a positive init_scale that float32 holds, got {}", options.init_scale);
  require(options.growth_factor > 1 && options.backoff_factor > 0 && options.backoff_factor < 1 &&
              options.growth_interval > 0,
          "GradScaler",
          "expected growth_factor > 1, backoff_factor in (0, 1) and growth_interval > 0, got {}, {} and {}",
          options.growth_factor, options.backoff_factor, options.growth_interval);
}

Tensor GradScaler::scale(const Tensor& loss) const {
  if (!is_enabled()) return loss;
  require(loss.device() == scale_.device(), "GradScaler", "expected a loss on {}, got one on {}", scale_.device(),
          loss.device());
  return loss * scale_;
}

GradScaler::Progress& GradScaler::progress_of(const Optimizer& optimizer, const char* op) {
  Progress& progress = progress_[optimizer.impl().get()];
  if (!progress.overflow.defined()) {
    const detail::Untraced untraced;
    progress.overflow = zeros({}, {boolean, scale_.device()});
  }
  require<Error>(!progress.stepped, op, "step() has already been called for this optimizer since update()");
  return progress;
}

void GradScaler::unscale_(Optimizer& optimizer) {
  if (!is_enabled()) return;
  constexpr const char* op = "GradScaler::unscale_";
  Progress& progress = progress_of(optimizer, op);
  require<Error>(!progress.unscaled, op, "it has already been called for this optimizer since update()");
  const detail::Tensors gradients = detail::required_gradients(op, optimizer);
  const detail::Measured measured = detail::measure(gradients, 2, {}, scale_);
  detail::rescale(gradients, measured.factor);
  progress.overflow.copy_(measured.overflow);
  progress.unscaled = true;
}

Tensor GradScaler::step(Optimizer& optimizer, StepOptions options) {
  if (!is_enabled()) return optimizer.step(options);
  constexpr const char* op = "GradScaler::step";
  detail::check_max_norm(op, options.max_grad_norm);
  Progress& progress = progress_of(optimizer, op);
  const detail::Tensors gradients = detail::required_gradients(op, optimizer);
  const bool scaled = !progress.unscaled;
  detail::Measured measured;
  if (scaled || options.max_grad_norm) {
    measured = detail::measure(gradients, 2, options.max_grad_norm, scaled ? scale_ : Tensor{});
  }
  if (scaled) progress.overflow.copy_(measured.overflow);
  optimizer.impl()->update(measured.factor, progress.overflow);
  progress.stepped = true;
  return options.max_grad_norm ? detail::reported_norm(measured, gradients) : Tensor{};
}

void GradScaler::update() {
  if (!is_enabled()) return;
  Tensor overflow;
  for (auto& [optimizer, progress] : progress_) {
    if (!progress.stepped && !progress.unscaled) continue;
    overflow = overflow.defined() ? logical_or(overflow, progress.overflow) : progress.overflow;
    progress.stepped = false;
    progress.unscaled = false;
  }
  require<Error>(overflow.defined(), "GradScaler::update", "step() has not been called since the last update()");
  detail::apply_all(detail::AdjustLossScale{options_}, {overflow, scale_, clean_steps_});
}

double GradScaler::get_scale() const { return is_enabled() ? scale_.item<double>() : 1; }

StateDict GradScaler::state_dict() const {
  return is_enabled() ? StateDict{{"scale", scale_}, {"_growth_tracker", clean_steps_}} : StateDict{};
}

void GradScaler::load_state_dict(const StateDict& state) {
  if (is_enabled()) detail::restore("scaler", state_dict(), state);
}

}  // namespace optim
}  // namespace autograd
