#include "autograd/nn/rnn.hpp"

#include "autograd/creation.hpp"
#include "autograd/functional/dropout.hpp"
#include "autograd/math.hpp"
#include "core/modes.hpp"
#include "core/optional_operands.hpp"
#include "nn/default_init.hpp"
#include "ops/sequence/recurrent.hpp"

namespace autograd::nn {
namespace {

using detail::Recurrence;
using detail::require;
using detail::Tensors;

std::string_view name_of(bool is_lstm) { return is_lstm ? "LSTM" : "GRU"; }

/// Runs `r.layers` of the layers from `first` on, given the first states of them all.
Tensors run_layers(Recurrence r, std::int64_t first, const Tensor& x, const Tensors& states,
                   const std::vector<RNNBase::Weights>& all_weights) {
  r.features = x.size(2);
  const std::int64_t start = first * r.directions;
  const std::int64_t count = r.layers * r.directions;
  Tensors inputs{x};
  for (const Tensor& state : states) inputs.push_back(count == state.size(0) ? state : state.narrow(0, start, count));
  for (const RNNBase::Weights& w : std::span{all_weights}.subspan(start, count)) {
    for (const Tensor& weight : detail::present({w.weight_ih, w.weight_hh, w.bias_ih, w.bias_hh})) {
      inputs.push_back(detail::autocast(weight));
    }
  }
  return detail::recur(r, inputs);
}

/// The layers one at a time, so that the masks between them come from our generator and not from one of cuDNN's.
Tensors run_with_dropout(Recurrence r, double p, Tensor x, const Tensors& states,
                         const std::vector<RNNBase::Weights>& all_weights) {
  const std::int64_t layers = std::exchange(r.layers, 1);
  std::vector<Tensors> last(states.size());
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const Tensors results = run_layers(r, layer, layer == 0 ? x : dropout(x, {.p = p}), states, all_weights);
    x = results[0];
    for (std::size_t s = 0; s < last.size(); ++s) last[s].push_back(results[1 + s]);
  }
  Tensors results{x};
  for (const Tensors& parts : last) results.push_back(cat(parts));
  return results;
}

}  // namespace

RNNBase::RNNBase(Cell cell, std::int64_t input_size, std::int64_t hidden_size, const RNNOptions& options)
    : cell_(cell), options_(options) {
  const std::string_view name = name_of(cell == Cell::lstm);
  require(input_size > 0 && hidden_size > 0 && options.num_layers > 0, name,
          "expected positive sizes, got input_size {}, hidden_size {} and num_layers {}", input_size, hidden_size,
          options.num_layers);
  detail::require_probability(name, options.dropout);
  const std::int64_t rows = (cell == Cell::lstm ? 4 : 3) * hidden_size;
  const std::int64_t directions = options.bidirectional ? 2 : 1;
  const auto make = [&](const Shape& shape) { return detail::default_init(empty(shape), hidden_size); };
  for (std::int64_t i = 0; i < options.num_layers * directions; ++i) {
    all_weights.push_back({make({rows, i < directions ? input_size : directions * hidden_size}),
                           make({rows, hidden_size}), options.bias ? make({rows}) : Tensor{},
                           options.bias ? make({rows}) : Tensor{}});
  }
}

void RNNBase::members(Members& visit) {
  const std::size_t directions = options_.bidirectional ? 2 : 1;
  for (std::size_t i = 0; i < all_weights.size(); ++i) {
    const std::string suffix = fmt::format("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : "");
    visit.parameter("weight_ih" + suffix, all_weights[i].weight_ih);
    visit.parameter("weight_hh" + suffix, all_weights[i].weight_hh);
    visit.parameter("bias_ih" + suffix, all_weights[i].bias_ih);
    visit.parameter("bias_hh" + suffix, all_weights[i].bias_hh);
  }
}

Tensors RNNBase::run(const Tensor& input, Tensors states) const {
  const std::string_view name = name_of(cell_ == Cell::lstm);
  const Tensor& weight = all_weights.front().weight_ih;
  const DType dtype = detail::autocast_type(weight);
  const auto converted = [&](const Tensor& given, std::string_view role) {
    require(detail::autocast_type(given) == dtype && given.device() == weight.device(), name,
            "expected a {} {} on {}, as the weights are, got {} on {}", weight.dtype(), role, weight.device(),
            given.dtype(), given.device());
    return given.to(dtype);
  };

  const bool batched = input.dim() == 3;
  const bool transposed = batched && options_.batch_first;
  require((batched || input.dim() == 2) && input.size(-1) == weight.size(1) && input.size(transposed ? 1 : 0) > 0, name,
          "expected an input {} or (L, {}) with at least one step, got {}",
          fmt::format("({}, {})", options_.batch_first ? "N, L" : "L, N", weight.size(1)), weight.size(1),
          input.shape());
  const Tensor x = converted(transposed ? input.transpose(0, 1) : batched ? input : input.unsqueeze(1), "input");
  const Recurrence r{.cell = cell_ == Cell::lstm ? Recurrence::Cell::lstm : Recurrence::Cell::gru,
                     .steps = x.size(0),
                     .batch = x.size(1),
                     .hidden = all_weights.front().weight_hh.size(1),
                     .layers = options_.num_layers,
                     .directions = options_.bidirectional ? 2 : 1,
                     .bias = options_.bias};

  Shape state_shape{r.layers * r.directions, r.hidden};
  if (batched) state_shape.insert(state_shape.begin() + 1, r.batch);
  for (Tensor& state : states) {
    state = state.defined() ? converted(state, "state") : zeros(state_shape, {dtype, x.device()});
    require(state.shape() == state_shape, name, "expected a state of shape {}, got {}", state_shape, state.shape());
    if (!batched) state = state.unsqueeze(1);
  }

  Tensors results = options_.dropout > 0 && r.layers > 1 && is_training()
                        ? run_with_dropout(r, options_.dropout, x, states, all_weights)
                        : run_layers(r, 0, x, states, all_weights);
  if (transposed) results[0] = results[0].transpose(0, 1);
  if (!batched) {
    for (Tensor& result : results) result = result.squeeze(1);
  }
  return results;
}

std::pair<Tensor, LSTMState> LSTM::operator()(const Tensor& input, const LSTMState& hx) const try {
  const Tensors results = run(input, {hx.h, hx.c});
  return {results[0], {results[1], results[2]}};
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

std::pair<Tensor, Tensor> GRU::operator()(const Tensor& input, const Tensor& hx) const try {
  const Tensors results = run(input, {hx});
  return {results[0], results[1]};
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

}  // namespace autograd::nn
