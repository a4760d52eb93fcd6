#include "ops/training/optimizer.hpp"

#include <algorithm>
#include <set>

#include "autograd/modes.hpp"
#include "device/launch.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd::detail {
namespace {

std::vector<kernels::Gradient> arrays_of(TensorSpan gradients) {
  std::vector<kernels::Gradient> arrays;
  arrays.reserve(gradients.size());
  for (const Tensor& gradient : gradients) {
    arrays.push_back({data_of(gradient), gradient.numel(), kernel_type(gradient.dtype())});
  }
  return arrays;
}

/// Inputs: the float32 loss scale, if `scaled`; and then dense gradients, each of any floating-point type.
/// Outputs, 0-D: the float64 norm of the unscaled gradients; the float64 factor that unscales them and clips them to
/// `max_norm`; and whether any is not finite.
struct GradientNorm final : Op {
  double order = 2;
  double max_norm = kernels::GradientNorm::infinity;
  bool scaled = false;

  bool operator==(const GradientNorm&) const = default;
  [[nodiscard]] std::string_view name() const override { return "gradient_norm"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const auto number = [&](DType dtype) { return Result::auxiliary(dense({}, dtype, inputs[0].device())); };
    return {number(float64), number(float64), number(boolean)};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const std::vector<kernels::Gradient> arrays = arrays_of(inputs.subspan(scaled ? 1 : 0));
    const auto is_double = [](const Tensor& input) { return input.dtype() == float64; };
    launch(inputs[0].device(),
           kernels::GradientNorm{{order, max_norm, scaled ? data_of<float>(inputs[0]) : nullptr,
                                  data_of<double>(outputs[0]), data_of<double>(outputs[1]), data_of<bool>(outputs[2]),
                                  order == 2 && std::ranges::none_of(inputs, is_double)},
                                 arrays});
  }
};

/// Inputs: a float64 factor, if `has_factor`; and then dense gradients.
/// Outputs: the gradients, multiplied and clamped to [-limit, limit] in place.
struct Rescale final : Op {
  bool has_factor = false;
  double limit = kernels::GradientNorm::infinity;

  bool operator==(const Rescale&) const = default;
  [[nodiscard]] std::string_view name() const override { return "rescale_gradients"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    std::vector<Result> results;
    for (std::size_t i = has_factor ? 1 : 0; i < inputs.size(); ++i) results.push_back(Result::in_place(i));
    return results;
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const std::vector<kernels::Gradient> arrays = arrays_of(outputs);
    launch(inputs[0].device(), kernels::Rescale{{has_factor ? data_of<double>(inputs[0]) : nullptr, limit}, arrays});
  }
};

}  // namespace

std::vector<Result> Update::infer(TensorSpan /*inputs*/) const {
  std::vector<Result> results{Result::in_place(1)};
  for (const Slot& slot : slots) {
    results.push_back(Result::in_place(slot.weight));
    std::size_t next = slot.gradient() + 1;
    for (const bool kept : slot.rule.moments()) {
      if (kept) results.push_back(Result::in_place(next++));
    }
  }
  for (const Slot& slot : slots) {
    if (slot.copy) results.push_back(Result::in_place(*slot.copy));
  }
  return results;
}

void Update::run(TensorSpan inputs, TensorSpan /*outputs*/) const {
  std::vector<kernels::Update::Arrays> all_arrays;
  std::vector<kernels::Update::Settings> settings;
  for (const Slot& slot : slots) {
    const Tensor& gradient = inputs[slot.gradient()];
    kernels::Update::Arrays arrays{.weight = data_of(inputs[slot.weight]),
                                   .gradient = data_of(gradient),
                                   .count = gradient.numel(),
                                   .gradient_type = kernel_type(gradient.dtype())};
    std::size_t next = slot.gradient() + 1;
    for (int k = 0; k < kernels::moment_count; ++k) {
      if (slot.rule.moments()[k]) arrays.moments[k] = data_of(inputs[next++]);
    }
    if (slot.copy) {
      arrays.copy = data_of(inputs[*slot.copy]);
      arrays.copy_type = kernel_type(inputs[*slot.copy].dtype());
    }
    all_arrays.push_back(arrays);
    settings.push_back(
        {slot.rule, data_of<double>(inputs[0]) + (2 * slot.group), data_of<std::int64_t>(inputs[1]) + slot.parameter});
  }
  const kernels::Update::Control control{factor ? data_of<double>(inputs[*factor]) : nullptr,
                                         skip ? data_of<bool>(inputs[*skip]) : nullptr};
  launch(inputs[0].device(),
         kernels::Update{kernel_type(inputs[slots.front().weight].dtype()), control, all_arrays, settings});
}

UpdateBuilder::UpdateBuilder(Tensor rates, Tensor steps, Tensor factor, Tensor skip)
    : rates_(std::move(rates)), steps_(std::move(steps)), factor_(std::move(factor)), skip_(std::move(skip)) {}

UpdateBuilder::Pending& UpdateBuilder::pending_for(DType dtype) {
  if (const auto found = std::ranges::find(pending_, dtype, &Pending::dtype); found != pending_.end()) return *found;
  Pending& pending = pending_.emplace_back(Pending{dtype, {}, {rates_, steps_}});
  const auto append = [&](const Tensor& tensor) -> std::optional<std::size_t> {
    if (!tensor.defined()) return {};
    pending.inputs.push_back(tensor);
    return pending.inputs.size() - 1;
  };
  pending.op.factor = append(factor_);
  pending.op.skip = append(skip_);
  return pending;
}

void UpdateBuilder::add(Update::Slot slot, const Tensor& weight, const Tensor& gradient, TensorSpan moments) {
  const NoGradGuard no_grad;
  const Layout layout = dense_like(layout_of(moments.empty() ? weight : moments.front()));
  const Tensor packed_weight = in_order(weight, layout);
  if (packed_weight.impl() != weight.impl()) repacked_.emplace_back(weight, packed_weight);

  Pending& pending = pending_for(weight.dtype());
  slot.weight = pending.inputs.size();
  pending.op.slots.push_back(slot);
  pending.inputs.insert(pending.inputs.end(), {packed_weight, in_order(gradient, layout)});
  pending.inputs.insert(pending.inputs.end(), moments.begin(), moments.end());
}

void UpdateBuilder::apply() {
  const NoGradGuard no_grad;
  for (Pending& pending : pending_) apply_all(std::move(pending.op), pending.inputs);
  for (const auto& [weight, packed_weight] : repacked_) weight.copy_(packed_weight);
}

Tensors gradients_of(TensorSpan parameters) {
  const NoGradGuard no_grad;
  Tensors gradients;
  std::set<const TensorImpl*> listed;
  std::set<std::pair<const Storage*, std::int64_t>> places;
  for (const Tensor& parameter : parameters) {
    Tensor gradient = parameter.grad();
    if (!gradient.defined() || !listed.insert(parameter.impl().get()).second) continue;
    if (!layout_of(gradient).is_dense() || !places.emplace(&storage_of(gradient), layout_of(gradient).offset).second) {
      gradient = gradient.clone();
      parameter.set_grad(gradient);
    }
    gradients.push_back(std::move(gradient));
  }
  return gradients;
}

Measured measure(Tensors gradients, double order, std::optional<double> max_norm, const Tensor& scale) {
  GradientNorm op;
  op.order = order;
  op.max_norm = max_norm.value_or(op.max_norm);
  op.scaled = scale.defined();
  if (op.scaled) gradients.insert(gradients.begin(), scale);
  const Tensors outputs = apply_all(std::move(op), gradients);
  return {outputs[0], outputs[1], outputs[2]};
}

void rescale(Tensors gradients, const Tensor& factor, double limit) {
  if (gradients.empty()) return;
  Rescale op;
  op.has_factor = factor.defined();
  op.limit = limit;
  if (op.has_factor) gradients.insert(gradients.begin(), factor);
  apply_all(std::move(op), gradients);
}

}  // namespace autograd::detail
