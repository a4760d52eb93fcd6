// The ops of optim/. Each works on any number of tensors at once.
#pragma once

#include <optional>
#include <vector>

#include "core/op.hpp"
#include "kernels/gradients.hpp"
#include "kernels/optimizer.hpp"

namespace autograd::detail {

/// One step of an optimizer, for weights of one type.
///
/// Inputs: the rates, float64 (groups, 2); the step counts, int64 (parameters); and then what the positions below point
/// at. The tensors of one slot are dense and in the same order.
/// Outputs, all changed in place: the step counts; each slot's weight and moments; and then each slot's copy, if any.
struct Update final : Op {
  struct Slot {
    kernels::UpdateRule rule{};
    std::int64_t group = 0;      ///< Its row of the rates.
    std::int64_t parameter = 0;  ///< Its step count.
    /// The position of the weight among the inputs. The gradient is next, of the same type or, for a float32 weight,
    /// of a half type; and then the moments that `rule` keeps.
    std::size_t weight = 0;
    /// The position of a half-type tensor that gets the new float32 weight. A skipped step leaves it as it was.
    std::optional<std::size_t> copy{};

    [[nodiscard]] std::size_t gradient() const { return weight + 1; }

    friend bool operator==(const Slot&, const Slot&) = default;
  };

  std::optional<std::size_t> factor;  ///< The position of a float64 number that multiplies the gradients.
  std::optional<std::size_t> skip;    ///< The position of a boolean. If it is true, nothing changes.
  std::vector<Slot> slots;

  bool operator==(const Update&) const = default;
  [[nodiscard]] std::string_view name() const override { return "optimizer_step"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// Gathers tensors into one `Update` for each type of weight.
class UpdateBuilder {
 public:
  /// `factor` and `skip` may be undefined.
  UpdateBuilder(Tensor rates, Tensor steps, Tensor factor = {}, Tensor skip = {});

  /// The weight and the gradient may have any strides. The moments are dense, and of its compute type.
  void add(Update::Slot slot, const Tensor& weight, const Tensor& gradient, TensorSpan moments = {});
  void apply();

 private:
  struct Pending {
    DType dtype;
    Update op;
    Tensors inputs;
  };

  Pending& pending_for(DType dtype);

  Tensor rates_;
  Tensor steps_;
  Tensor factor_;
  Tensor skip_;
  std::vector<Pending> pending_;
  std::vector<std::pair<Tensor, Tensor>> repacked_;
};

/// The outputs of `GradientNorm`.
struct Measured {
  Tensor norm;
  Tensor factor;
  Tensor overflow;
};

/// The defined gradients of `parameters`, once for each. One that is not dense, or is another's too, is replaced by a
/// dense copy, in its parameter as well.
Tensors gradients_of(TensorSpan parameters);

/// Applies `GradientNorm` to at least one gradient. `scale` may be undefined.
Measured measure(Tensors gradients, double order, std::optional<double> max_norm, const Tensor& scale = {});

/// Applies `Rescale`. `factor` may be undefined.
void rescale(Tensors gradients, const Tensor& factor, double limit = kernels::GradientNorm::infinity);

}  // namespace autograd::detail
