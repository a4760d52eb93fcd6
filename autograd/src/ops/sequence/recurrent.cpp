#include "ops/sequence/recurrent.hpp"

#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/functional/linear.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/optional_operands.hpp"
#include "device/gpu.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/sequence/recompute.hpp"

namespace autograd::detail {
namespace {

using RecurrentPass = RecurrentCall::Pass;

/// One step: the next states, from the gates' shares of the input and of h.
Tensors advance(Recurrence::Cell cell, const Tensor& from_input, const Tensor& from_hidden, const Tensors& states) {
  const std::int64_t hidden = states[0].size(1);
  if (cell == Recurrence::Cell::lstm) {
    const Tensors gates = (from_input + from_hidden).split(hidden, 1);
    const Tensor c = (gates[1].sigmoid() * states[1]) + (gates[0].sigmoid() * gates[2].tanh());
    return {gates[3].sigmoid() * c.tanh(), c};
  }
  const Tensors x = from_input.split(hidden, 1);
  const Tensors h = from_hidden.split(hidden, 1);
  const Tensor candidate = (x[2] + ((x[0] + h[0]).sigmoid() * h[2])).tanh();
  return {candidate + ((x[1] + h[1]).sigmoid() * (states[0] - candidate))};
}

/// One direction of one layer: its output. `states` become the last ones.
Tensor sweep(const Recurrence& r, const Tensor& x, TensorSpan weights, bool reverse, Tensors& states) {
  const Tensors from_input = linear(x, weights[0], r.bias ? weights[2] : Tensor{}).split(1, 0);
  Tensors outputs(r.steps);
  for (std::int64_t step = 0; step < r.steps; ++step) {
    const std::int64_t t = reverse ? r.steps - 1 - step : step;
    const Tensor from_hidden = linear(states[0], weights[1], r.bias ? weights[3] : Tensor{});
    states = advance(r.cell, from_input[t].squeeze(0), from_hidden, states);
    outputs[t] = states[0];
  }
  return stack(outputs);
}

Tensors composite(const Recurrence& r, const Tensors& given) {
  const AutocastGuard no_autocast{given[0].device(), {.enabled = false}};
  const DType dtype = given[0].dtype();
  Tensors inputs;
  for (const Tensor& input : given) inputs.push_back(input.to(compute_type(dtype)));

  Tensor x = inputs[0];
  std::vector<Tensors> last(r.states());
  for (std::int64_t layer = 0; layer < r.layers; ++layer) {
    Tensors outputs;
    for (std::int64_t direction = 0; direction < r.directions; ++direction) {
      const std::int64_t index = (layer * r.directions) + direction;
      Tensors states;
      for (std::size_t s = 0; s < r.states(); ++s) states.push_back(inputs[1 + s].select(0, index));
      const TensorSpan weights = TensorSpan{inputs}.subspan(1 + r.states() + (index * r.weights_each()));
      outputs.push_back(sweep(r, x, weights, direction == 1, states));
      for (std::size_t s = 0; s < r.states(); ++s) last[s].push_back(states[s]);
    }
    x = outputs.size() == 1 ? outputs[0] : cat(outputs, 2);
  }
  Tensors results{x.to(dtype)};
  for (const Tensors& states : last) results.push_back(stack(states).to(dtype));
  return results;
}

void launch_on_gpu(Device device, const RecurrentCall& call) {
  if constexpr (gpu::is_built) gpu::run(device, call);
}

/// The place of a weight, or of its gradient, in cuDNN's buffer.
Tensor place_in(const Tensor& buffer, const Shape& shape, std::int64_t offset) {
  Layout layout = dense(shape, buffer.dtype(), buffer.device());
  layout.offset = layout_of(buffer).offset + offset;
  return make_tensor(buffer.impl()->storage, std::move(layout));
}

/// Takes a sequence and its states from `dealer`.
void deal(Dealer& dealer, const Recurrence& r, void*& sequence, void*& h, void*& c) {
  sequence = data_of(dealer.next());
  h = data_of(dealer.next());
  c = data_or_null(dealer.next(r.states() == 2));
}

/// Packed (x, hx, [cx], y, weight buffer, reserve, dy, dhy, [dcy]) -> (dx, dhx, [dcx], scratch, [the buffer's
/// gradient])
struct RecurrentBackward final : Op {
  Recurrence recurrence{};
  bool needs_weights = false;

  bool operator==(const RecurrentBackward&) const = default;
  [[nodiscard]] std::string_view name() const override {
    return recurrence.cell == Recurrence::Cell::lstm ? "lstm_backward" : "gru_backward";
  }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const std::size_t y = 1 + recurrence.states();
    std::vector<Result> results;
    const auto add_like = [&](const Tensor& x) { results.push_back({dense(x.shape(), x.dtype(), x.device())}); };
    std::ranges::for_each(inputs.first(y), add_like);
    add_like(inputs[y + 2]);
    if (needs_weights) add_like(inputs[y + 1]);
    return results;
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    RecurrentCall call{{RecurrentPass::backward, inputs[0].dtype(), recurrence}};
    Dealer read{inputs};
    Dealer written{outputs};
    deal(read, recurrence, call.values.x, call.values.hx, call.values.cx);
    call.values.y = data_of(read.next());
    call.values.weights = data_of(read.next());
    const Tensor reserve = read.next();
    deal(read, recurrence, call.grads.y, call.grads.hy, call.grads.cy);
    deal(written, recurrence, call.grads.x, call.grads.hx, call.grads.cx);

    // cuDNN uses the reserve up, and a graph that is retained needs it again.
    const Tensor scratch = written.next();
    launch_copy(scratch, reserve);
    call.reserve = data_of(scratch);
    call.grads.weights = data_or_null(written.next(needs_weights));
    launch_on_gpu(scratch.device(), call);
  }
};

/// (packed x, hx and [cx], each weight) -> (y, hy, [cy], the weights in cuDNN's one buffer, [reserve]), on a GPU.
struct Recurrent final : Op {
  Recurrence recurrence{};
  RecurrentCall::Plan plan{};
  bool training = false;

  bool operator==(const Recurrent&) const = default;
  [[nodiscard]] std::string_view name() const override {
    return recurrence.cell == Recurrence::Cell::lstm ? "lstm" : "gru";
  }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Recurrence& r = recurrence;
    const auto packed_as = [&](Shape shape) { return dense(std::move(shape), inputs[0].dtype(), inputs[0].device()); };
    std::vector<Result> results{{packed_as({r.steps, r.batch, r.directions * r.hidden})}};
    results.insert(results.end(), r.states(), {packed_as(inputs[1].shape())});
    results.push_back(Result::auxiliary(packed_as({plan.weights})));
    if (training) results.push_back(Result::auxiliary(dense({plan.reserve}, uint8, inputs[0].device())));
    return results;
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    RecurrentCall call{{training ? RecurrentPass::training : RecurrentPass::inference, inputs[0].dtype(), recurrence}};
    Dealer read{inputs};
    Dealer written{outputs};
    deal(read, recurrence, call.values.x, call.values.hx, call.values.cx);
    deal(written, recurrence, call.values.y, call.values.hy, call.values.cy);
    const Tensor buffer = written.next();
    for (const std::int64_t offset : plan.offsets) {
      const Tensor weight = read.next();
      launch_copy(place_in(buffer, weight.shape(), offset), weight);
    }
    call.values.weights = data_of(buffer);
    call.reserve = data_or_null(written.next(training));
    launch_on_gpu(buffer.device(), call);
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const override {
    Tensors saved{inputs.begin(), inputs.end()};
    saved.insert(saved.end(), {outputs[0], outputs[outputs.size() - 2], outputs.back()});
    return saved;
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    if (is_grad_enabled()) {
      return gradients_through([&](const Tensors& inputs) { return composite(recurrence, inputs); },
                               context.saved.first(context.inputs.size()), context);
    }
    const auto first_weight = static_cast<std::ptrdiff_t>(1 + recurrence.states());
    const TensorSpan results = context.saved.last(3);
    Tensors inputs{context.saved.begin(), context.saved.begin() + first_weight};
    inputs.insert(inputs.end(), results.begin(), results.end());
    for (std::ptrdiff_t i = 0; i < first_weight; ++i) {
      const Tensor& grad = context.grads[i];
      inputs.push_back(grad.defined() ? packed(grad) : zeros_like(i == 0 ? results[0] : inputs[1]));
    }

    RecurrentBackward gradient;
    gradient.recurrence = recurrence;
    gradient.needs_weights =
        std::find(context.needs.begin() + first_weight, context.needs.end(), true) != context.needs.end();
    Tensors grads = apply_all(gradient, inputs);
    const Tensor buffer = grads.back();
    grads.resize(first_weight);
    if (!gradient.needs_weights) return grads;
    for (const std::int64_t offset : plan.offsets) {
      grads.push_back(place_in(buffer, context.inputs[grads.size()].shape, offset));
    }
    return grads;
  }
};

}  // namespace

Tensors recur(const Recurrence& recurrence, const Tensors& inputs) {
  const Tensor& x = inputs[0];
  if (x.device().is_cpu() || x.numel() == 0) return composite(recurrence, inputs);
  const auto plan_for = [&](RecurrentPass pass) {
    RecurrentCall::Plan plan;
    launch_on_gpu(x.device(), {{pass, x.dtype(), recurrence}, &plan});
    return plan;
  };
  Recurrent op;
  op.recurrence = recurrence;
  op.training = is_grad_enabled() && std::ranges::any_of(inputs, &Tensor::requires_grad);
  op.plan = plan_for(op.training ? RecurrentPass::training : RecurrentPass::inference);
  if (!op.plan.supported || (op.training && !plan_for(RecurrentPass::backward).supported))
    return composite(recurrence, inputs);

  Tensors operands = inputs;
  for (std::size_t i = 0; i <= recurrence.states(); ++i) operands[i] = packed(operands[i]);
  Tensors results = apply_all(std::move(op), operands);
  results.resize(1 + recurrence.states());
  return results;
}

}  // namespace autograd::detail
