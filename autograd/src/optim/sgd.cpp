#include "autograd/optim/sgd.hpp"

#include <map>

#include "autograd/creation.hpp"
#include "autograd/modes.hpp"
#include "compile/recorder.hpp"
#include "core/launch.hpp"
#include "kernels/sgd.hpp"
#include "ops/copy.hpp"

namespace autograd {
namespace detail {
namespace {

/// Its inputs are the rates and then, for each parameter, its weight, its gradient and, with momentum, its velocity:
/// all dense, in one order and of one type.
struct SgdUpdate final : Op {
  explicit SgdUpdate(const kernels::SgdRule& settings) : rule(settings) {}
  kernels::SgdRule rule;

  [[nodiscard]] std::string_view name() const override { return "SGD"; }
  [[nodiscard]] std::size_t per_parameter() const { return rule.has_momentum ? 3 : 2; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    std::vector<Result> results;
    for (std::size_t i = 1; i < inputs.size(); i += per_parameter()) {
      results.push_back(Result::in_place(i));
      if (rule.has_momentum) results.push_back(Result::in_place(i + 2));
    }
    return results;
  }

  void run(TensorSpan inputs, TensorSpan /*outputs*/) const override {
    std::vector<kernels::Sgd::Slot> slots;
    for (std::size_t i = 1; i < inputs.size(); i += per_parameter()) {
      slots.push_back({data_of(inputs[i]), data_of(inputs[i + 1]), rule.has_momentum ? data_of(inputs[i + 2]) : nullptr,
                       inputs[i].numel()});
    }
    const double* const rates = data_of<double>(inputs[0]);
    launch(inputs[0].device(), kernels::Sgd{rule, kernel_type(inputs[1].dtype()), rates, rates + 1, slots});
  }
};

Tensor in_order(const Tensor& tensor, const Layout& layout) {
  return layout_of(tensor).has_strides(layout.strides) ? tensor : copy_as(tensor, layout);
}

}  // namespace
}  // namespace detail

namespace optim {

using detail::require;

SGD::SGD(std::vector<Tensor> parameters, const SGDOptions& options)
    : Optimizer(std::move(parameters), options.lr, options.momentum),
      options_(options),
      states_(this->parameters().size()) {
  require(options.weight_decay >= 0, "SGD", "expected weight_decay >= 0, got {}", options.weight_decay);
  require(!options.nesterov || (options.momentum > 0 && options.dampening == 0), "SGD",
          "nesterov needs a momentum and no dampening, got {} and {}", options.momentum, options.dampening);
}

void SGD::step() {
  const NoGradGuard no_grad;
  const bool momentum = has_momentum();
  std::map<std::pair<DType, bool>, detail::Tensors> launches;
  std::vector<std::pair<Tensor, Tensor>> repacked;
  for (std::size_t i = 0; i < parameters().size(); ++i) {
    const Tensor& parameter = parameters()[i];
    const Tensor grad = parameter.grad();
    if (!grad.defined()) continue;
    State& state = states_[i];
    require(parameter.device() == rates().device() &&
                (!state.velocity.defined() || state.velocity.dtype() == parameter.dtype()),
            "SGD", "parameter {} has become {} on {} since its optimizer was made; move the model first", i,
            parameter.dtype(), parameter.device());
    if (momentum && !state.velocity.defined()) {
      const detail::Untraced untraced;
      state.velocity = zeros_like(parameter);
    }
    // PyTorch does not dampen the first gradient. Without dampening the flag stays unread, so one trace serves all
    // steps.
    const bool dampened = options_.dampening != 0 && state.started.get();
    if (momentum) state.started.set(true);

    const detail::Layout layout = detail::dense_like(detail::layout_of(parameter));
    const Tensor weight = detail::in_order(parameter, layout);
    if (weight.impl() != parameter.impl()) repacked.emplace_back(parameter, weight);
    detail::Tensors& inputs =
        launches.try_emplace({parameter.dtype(), dampened}, detail::Tensors{rates()}).first->second;
    inputs.insert(inputs.end(), {weight, detail::in_order(grad, layout)});
    if (momentum) inputs.push_back(state.velocity);
  }
  for (const auto& [key, inputs] : launches) {
    const kernels::SgdRule rule{options_.weight_decay, key.second ? options_.dampening : 0, options_.nesterov,
                                momentum};
    detail::apply_all(detail::SgdUpdate{rule}, inputs);
  }
  for (const auto& [parameter, weight] : repacked) parameter.copy_(weight);
}

}  // namespace optim
}  // namespace autograd
