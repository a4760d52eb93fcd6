#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "autograd/optim/optimizer.hpp"

namespace autograd::optim {

/// The options of GradScaler.
struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  std::int64_t growth_interval = 2000;
  bool enabled = true;  ///< If false, `step` is the optimizer's own and the rest do nothing.

  friend bool operator==(const GradScalerOptions&, const GradScalerOptions&) = default;
};

/// Loss scaling for float16, as torch.amp.GradScaler. Its decisions are made on the device, so it never waits for the
/// GPU and works inside `compile`.
class GradScaler {
 public:
  explicit GradScaler(Device device, const GradScalerOptions& options = {});

  /// `loss` times the scale. Call `backward` on it.
  [[nodiscard]] Tensor scale(const Tensor& loss) const;

  /// Divides the optimizer's gradients by the scale, to look at them or change them before `step`.
  void unscale_(Optimizer& optimizer);  // NOLINT(*-identifier-naming)

  /// The optimizer's step with unscaled gradients, or no step if any is infinite or NaN. Unless `unscale_` was called,
  /// the gradients themselves stay scaled. Returns what `Optimizer::step` does.
  Tensor step(Optimizer& optimizer, StepOptions options = {});

  /// Lowers the scale if a step since the last call overflowed, and raises it after `growth_interval` calls with none.
  void update();

  /// Waits for the GPU.
  [[nodiscard]] double get_scale() const;
  [[nodiscard]] bool is_enabled() const noexcept { return options_.enabled; }

  /// "scale" and "_growth_tracker", or nothing if it is not enabled. They share this object's memory.
  [[nodiscard]] StateDict state_dict() const;
  /// If a key does not fit, throws InvalidArgument and changes nothing.
  void load_state_dict(const StateDict& state);

 private:
  /// What has been done for one optimizer since the last `update`.
  struct Progress {
    Tensor overflow;
    bool unscaled = false;
    bool stepped = false;
  };

  Progress& progress_of(const Optimizer& optimizer, const char* op);

  GradScalerOptions options_;
  Tensor scale_;
  Tensor clean_steps_;
  std::map<const void*, Progress> progress_;
};

}  // namespace autograd::optim
