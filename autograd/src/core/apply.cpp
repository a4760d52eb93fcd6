#include <algorithm>

#include "autograd/modes.hpp"
#include "core/graph.hpp"
#include "core/modes.hpp"
#include "core/op.hpp"
#include "core/recorder.hpp"
#include "core/tracing.hpp"
#include "core/view_history.hpp"

namespace autograd::detail {
namespace {

Tensor make_output(Result& result, TensorSpan inputs, Recorder* recorder) {
  switch (result.memory) {
    case Result::Memory::in_place: return inputs[result.input];
    case Result::Memory::view: {
      Tensor view = make_tensor(inputs[result.input].impl()->storage, std::move(result.layout));
      link_view(view, inputs[result.input]);
      return view;
    }
    case Result::Memory::fresh: break;
  }
  return recorder != nullptr ? recorder->declare(std::move(result.layout)) : allocate(std::move(result.layout));
}

/// Auxiliary outputs may hold anything.
void require_no_nan(const Op& op, TensorSpan inputs, TensorSpan outputs, const std::vector<Result>& results) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool auxiliary = !results[i].differentiable && results[i].memory == Result::Memory::fresh;
    if (auxiliary || !has_nan(outputs.subspan(i, 1))) continue;
    std::vector<Shape> shapes;
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
    fail<Error>(op.name(), "this operation made a NaN out of inputs that had none, of shapes {}", shapes);
  }
}

}  // namespace

bool has_nan(TensorSpan tensors) {
  const NoGradGuard no_grad;
  const DetectAnomalyGuard unwatched{false};
  return std::ranges::any_of(tensors, [](const Tensor& tensor) {
    return tensor.defined() && is_floating_point(tensor.dtype()) && tensor.isnan().any().item<bool>();
  });
}

std::vector<Result> Op::infer(TensorSpan inputs) const {
  return {{dense(inputs[0].shape(), inputs[0].dtype(), inputs[0].device())}};
}

Tensors Op::save(TensorSpan inputs, TensorSpan /*outputs*/, const std::vector<bool>& /*needs*/) const {
  Tensors kept;
  std::ranges::copy_if(inputs, std::back_inserter(kept), [](const Tensor& x) { return !is_floating_point(x.dtype()); });
  return kept;
}

Tensors apply(std::shared_ptr<const Op> op, TensorSpan inputs, OpEquality equality) {
  const Modes& mode = modes();
  const std::string_view name = op->name();
  for (const Tensor& input : inputs) {
    require(input.defined(), name, "a tensor is undefined; it may be a gradient that backward has not yet made");
    require(input.device() == inputs[0].device(), name, "expected all tensors on one device, got {} and {}",
            inputs[0].device(), input.device());
    if (mode.grad_enabled) refresh_history(name, input);
  }

  std::vector<Result> results = op->infer(inputs);
  const bool runs = results.front().memory != Result::Memory::view;
  Recorder* const recorder = runs ? Recorder::taker_of(inputs, results) : nullptr;
  if (runs && recorder == nullptr) {
    for (const Tensor& input : inputs) require_memory(name, input);
  }
  Tensors outputs;
  outputs.reserve(results.size());
  for (Result& result : results) outputs.push_back(make_output(result, inputs, recorder));

  if (recorder != nullptr) {
    recorder->add(op, equality, inputs, outputs);
  } else if (runs) {
    const bool watched = mode.detect_anomaly && !inputs.empty() && !has_nan(inputs);
    op->run(inputs, outputs);
    if (watched) require_no_nan(*op, inputs, outputs, results);
  }
  for (const Result& result : results) {
    if (result.memory == Result::Memory::in_place) ++storage_of(inputs[result.input]).version;
  }
  if (mode.grad_enabled && std::ranges::any_of(inputs, &Tensor::requires_grad)) {
    record(std::move(op), inputs, outputs, results);
  }
  return outputs;
}

Tensor apply_composed(std::shared_ptr<const Op> op, const Tensors& inputs, const std::function<Tensors()>& forward) {
  const bool may_record = modes().grad_enabled;
  for (const Tensor& input : inputs) {
    if (may_record) refresh_history(op->name(), input);
  }
  const Tensors outputs = [&] {
    const NoGradGuard no_grad;
    return forward();
  }();
  if (may_record && std::ranges::any_of(inputs, &Tensor::requires_grad)) {
    std::vector results(outputs.size(), Result::auxiliary({}));
    results[0] = {};
    record(std::move(op), inputs, outputs, results);
  }
  return outputs[0];
}

}  // namespace autograd::detail
