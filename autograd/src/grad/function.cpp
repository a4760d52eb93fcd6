#include "autograd/function.hpp"

#include <algorithm>
#include <string>

#include "autograd/creation.hpp"
#include "core/graph.hpp"
#include "core/view_history.hpp"

namespace autograd::detail {
namespace {

bool expands_to(const Shape& shape, const Shape& larger) {
  return shape.size() <= larger.size() && std::equal(shape.rbegin(), shape.rend(), larger.rbegin(),
                                                     [](auto size, auto other) { return size == other || size == 1; });
}

}  // namespace

/// Stands in the graph for a user's function. It is recorded but never applied: the ops that `forward` and `backward`
/// use are what is launched or traced. Its inputs are the tensor arguments that are defined.
class UserFunction final : public Op {
 public:
  UserFunction(std::shared_ptr<FunctionContext> context, TensorSpan arguments, TensorSpan outputs)
      : context_(std::move(context)), name_(class_of(*context_)), argument_count_(arguments.size()) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].defined()) argument_of_input_.push_back(i);
    }
    for (const Tensor& output : outputs) {
      require(output.defined(), name_, "forward returned an undefined tensor");
      results_.push_back({layout_of(output)});
    }
  }

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override { return results_; }

  [[nodiscard]] Tensors save(TensorSpan /*inputs*/, TensorSpan /*outputs*/,
                             const std::vector<bool>& /*needs*/) const override {
    return std::exchange(context_->saved_, {});
  }

  [[nodiscard]] Tensors backward(const Backward& pass) const override {
    Tensors incoming{pass.grads.begin(), pass.grads.end()};
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      const Layout& output = results_[i].layout;
      if (!incoming[i].defined()) incoming[i] = zeros(output.shape, {output.dtype, output.device});
    }
    for (std::size_t i = 0; i < pass.needs.size(); ++i) context_->needs_[argument_of_input_[i]] = pass.needs[i];

    // Left in the context, a saved output with its history would own the node that owns it.
    const auto forget = [](FunctionContext* context) { context->saved_.clear(); };
    const std::unique_ptr<FunctionContext, decltype(forget)> lent{context_.get()};
    lent->saved_.assign(pass.saved.begin(), pass.saved.end());
    const Tensors returned = lent->call_backward(incoming);

    require<Error>(returned.size() == argument_count_, name_,
                   "expected backward to return a gradient for each of the {} tensor arguments, got {}",
                   argument_count_, returned.size());
    Tensors grads;
    for (const std::size_t argument : argument_of_input_) {
      const Layout& input = pass.inputs[grads.size()];
      const Tensor& grad = grads.emplace_back(returned[argument]);
      if (!grad.defined()) continue;
      require<Error>(expands_to(input.shape, grad.shape()) && grad.device() == input.device, name_,
                     "expected a gradient of shape {} on {} for tensor argument {}, got {} on {}", input.shape,
                     input.device, argument, grad.shape(), grad.device());
    }
    return grads;
  }

 private:
  std::shared_ptr<FunctionContext> context_;
  std::string name_;
  std::size_t argument_count_;
  std::vector<std::size_t> argument_of_input_;
  std::vector<Result> results_;
};

}  // namespace autograd::detail

namespace autograd {

using detail::Tensors;

bool FunctionContext::needs_input_grad(std::size_t index) const {
  detail::require(index < needs_.size(), "needs_input_grad", "expected one of the {} tensor arguments, got number {}",
                  needs_.size(), index);
  return needs_[index];
}

Tensors FunctionContext::run(const std::shared_ptr<FunctionContext>& context, const Tensors& arguments,
                             const std::function<Tensors()>& forward) {
  Tensors inputs;
  for (const Tensor& argument : arguments) {
    const bool recorded = is_grad_enabled() && argument.defined();
    if (recorded) detail::refresh_history("Function", argument);
    context->needs_.push_back(recorded && argument.requires_grad());
    if (argument.defined()) inputs.push_back(argument);
  }
  Tensors outputs;
  {
    const NoGradGuard no_grad;
    outputs = forward();
  }
  if (std::ranges::count(context->needs_, true) == 0) return outputs;

  auto op = std::make_shared<const detail::UserFunction>(context, arguments, outputs);
  // Each output gets a handle of its own, since `forward` may have returned a tensor that it keeps. One that shares an
  // argument's memory is copied, or a change in place to either would escape the other's history.
  for (Tensor& output : outputs) {
    const auto shares_memory = [&](const Tensor& other) { return other.impl()->storage == output.impl()->storage; };
    const Tensor detached = output.detach();
    const Tensor returned =
        std::exchange(output, std::ranges::any_of(inputs, shares_memory) ? detached.clone() : detached);
    if (std::ranges::count(inputs, returned.impl(), &Tensor::impl) > 0) continue;
    for (Tensor& saved : context->saved_) {
      if (saved.defined() && saved.impl() == returned.impl()) saved = output;
    }
  }
  detail::record(op, inputs, outputs, op->infer(inputs));
  return outputs;
}

}  // namespace autograd
