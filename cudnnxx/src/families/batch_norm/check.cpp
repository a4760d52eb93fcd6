// Batch norm by its definition, for `Policy::verify`.

#include "generator/check.hpp"

#include "base/layouts.hpp"
#include "families/batch_norm/passes.hpp"
#include "graph/norm_terms.hpp"

namespace cudnnxx::detail::batch_norm {

namespace {

using generator::Term;

/// A check's numbers are floats, and the training pass takes its factor as a double.
class WithFloatFactor final : public Executable {
 public:
  explicit WithFloatFactor(const Executable& training) : training_{training} {}

  void run(cudnnHandle_t handle, Pointers operands, void* workspace) const override {
    double factor = *static_cast<const float*>(operands[forward::factor]);
    std::vector<void*> widened(operands.begin(), operands.end());
    widened[forward::factor] = &factor;
    training_.run(handle, widened, workspace);
  }

  [[nodiscard]] std::size_t workspace_size() const override { return training_.workspace_size(); }

 private:
  const Executable& training_;
};

}  // namespace

Check check_of(const Kernel& kernel, std::vector<Slot> slots, Blending data, Blending parameters,
               const Target& target) {
  if (kernel.pass == Pass::training)
    slots[forward::factor].layout = packed(CUDNN_DATA_FLOAT, Order::channels_first, {1});
  const auto operand = [&](std::size_t slot) { return generator::operand(slot, slots[slot]); };
  std::vector<generator::Output> outputs;
  const auto write = [&](std::size_t slot, const Term& value, Blending blend = {}) {
    outputs.push_back(blended(value, operand(slot), blend));
  };

  if (kernel.pass == Pass::backward) {
    using namespace backward;  // NOLINT(google-build-using-namespace): the slot names
    Term incoming = operand(dy);
    if (kernel.fusion == BatchNormFusion::add_relu) {
      incoming = generator::arithmetic("a > 0 ? b : 0", {operand(y), incoming}, generator::exact);
      write(dz, incoming, data);
    }
    const std::vector gradients = builder::norm_gradient_terms(
        builder::Norm::batch, {operand(x), incoming, operand(scale), operand(saved_mean), operand(saved_inv_std)});
    write(dx, gradients[0], data);
    write(dscale, gradients[1], parameters);
    write(dbias, gradients[2], parameters);
    return generator::checker(target, slots, outputs, true);
  }

  using namespace forward;  // NOLINT(google-build-using-namespace): the slot names
  const Term epsilon = generator::constant(kernel.options.epsilon);
  Term result;
  if (kernel.pass == Pass::inference) {
    const Term inv_std = generator::arithmetic("rsqrt(a + b)", {operand(running_variance), epsilon});
    result = (operand(x) - operand(running_mean)) * inv_std * operand(scale) + operand(bias);
  } else {
    const std::vector results =
        builder::norm_terms(builder::Norm::batch, operand(scale)->dims,
                            {operand(x), operand(scale), operand(bias), epsilon, operand(factor), operand(running_mean),
                             operand(running_variance)});
    result = results[0];
    for (std::size_t i = 1; const std::size_t slot : {saved_mean, saved_inv_std, running_mean, running_variance}) {
      write(slot, results[i++]);
    }
  }
  // Steps in turn round before they add.
  if (kernel.fusion == BatchNormFusion::add_relu) result = convert(kernel.data.type(), result) + operand(z);
  if (kernel.fusion != BatchNormFusion::none)
    result = generator::arithmetic("a < 0 ? 0 : a", {result}, generator::exact);
  write(y, result, data);
  Check check = generator::checker(target, slots, outputs, true);
  if (kernel.pass == Pass::inference) return check;
  return
      [check](const Executable& engine, const Numerics& numerics) { return check(WithFloatFactor{engine}, numerics); };
}

}  // namespace cudnnxx::detail::batch_norm
