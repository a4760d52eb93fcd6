#pragma once

#include <vector>

#include "autograd/detail/traced_flag.hpp"
#include "autograd/tensor.hpp"

namespace autograd::optim {

class OneCycleLR;

/// The base of optimizers. The learning rate and the momentum live on the parameters' device, so a compiled step sees
/// them change. Move the model before making its optimizer.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient.
  virtual void step() = 0;

  /// Clears the gradient of every parameter.
  void zero_grad();

  /// The learning rate of the next step. Waits for the GPU; throws inside `compile`.
  [[nodiscard]] double lr() const;
  void set_lr(double lr);

  [[nodiscard]] const std::vector<Tensor>& parameters() const noexcept { return parameters_; }

 protected:
  /// Throws InvalidArgument unless `parameters` are distinct floating-point leaves on one device.
  Optimizer(std::vector<Tensor> parameters, double lr, double momentum);
  Optimizer(Optimizer&&) = default;

  /// The learning rate and the momentum, as two float64 values on the device.
  [[nodiscard]] const Tensor& rates() const noexcept { return rates_; }
  [[nodiscard]] bool has_momentum() const { return has_momentum_.get(); }

 private:
  friend class OneCycleLR;

  std::vector<Tensor> parameters_;
  Tensor rates_;
  detail::TracedFlag has_momentum_;
};

}  // namespace autograd::optim
