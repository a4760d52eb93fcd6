#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "autograd/state_dict.hpp"
#include "autograd/tensor.hpp"

namespace autograd {
namespace detail {
class OptimizerState;
}

namespace optim {

/// Parameters with all of their settings. A group inherits none from another.
template <class Options>
struct ParamGroup {
  std::vector<Tensor> params;
  Options options;
};

/// The options of Optimizer::step and GradScaler::step.
struct StepOptions {
  /// Updates as if `clip_grad_norm_` had been called with this, but leaves the gradients as they are, which saves a
  /// pass over them.
  std::optional<double> max_grad_norm{};
};

/// The base of optimizers. Learning rates, momenta and step counts live on the parameters' device, so a compiled step
/// sees them change. Move the model before making its optimizer. A constructor throws InvalidArgument unless the
/// parameters are floating-point leaves on one device, each in one group. One that is listed twice counts once.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient. If it clips, it returns the norm that the gradients had. Throws Error
  /// for one that has none and does not require grad, unless it was frozen with `requires_grad_(false)`.
  Tensor step(StepOptions options = {});

  /// Clears the gradient of every parameter.
  void zero_grad();

  /// A group's learning rate for the next step. Waits for the GPU.
  [[nodiscard]] double lr(std::size_t group = 0) const;
  /// Sets the learning rate of every group.
  void set_lr(double lr);
  /// Sets the learning rate of one group.
  void set_lr(std::size_t group, double lr);

  /// The parameters of all groups, in order.
  [[nodiscard]] const std::vector<Tensor>& parameters() const;

  /// "param_groups.G.lr" and ".momentum", "state.N.step" and, for each parameter that has been updated, its moments
  /// under PyTorch's names, as in "state.N.exp_avg". Those of half types are float32. They share the optimizer's
  /// memory.
  [[nodiscard]] StateDict state_dict() const;
  /// Goes on from the `state_dict` of an optimizer that was made in the same way, bit for bit. If a key does not fit,
  /// throws InvalidArgument and changes nothing.
  void load_state_dict(const StateDict& state);

  /// For the engine alone; no release promises to keep it.
  [[nodiscard]] const std::shared_ptr<detail::OptimizerState>& impl() const noexcept { return state_; }

 protected:
  explicit Optimizer(std::shared_ptr<detail::OptimizerState> state) noexcept : state_(std::move(state)) {}

 private:
  std::shared_ptr<detail::OptimizerState> state_;
};

}  // namespace optim
}  // namespace autograd
