#include "autograd/optim/ema.hpp"

#include "autograd/creation.hpp"
#include "autograd/modes.hpp"
#include "nn/restore.hpp"
#include "ops/training/optimizer.hpp"

namespace autograd::optim {
namespace {

using detail::require;
constexpr std::string_view op = "EMA";

}  // namespace

EMA::EMA(const nn::Module& model, EMAOptions options) {
  require(options.decay >= 0 && options.decay <= 1, op, "expected decay in [0, 1], got {}", options.decay);
  for (const StateDict& tensors :
       {model.named_parameters(), options.use_buffers ? model.named_buffers() : StateDict{}}) {
    for (const auto& [name, weight] : tensors) {
      if (!is_floating_point(weight.dtype())) continue;
      entries_.push_back({name, weight, weight.detach().to(detail::compute_type(weight.dtype())).clone()});
    }
  }
  require(!entries_.empty(), op, "expected a model with at least one parameter");
  const Device device = entries_.front().weight.device();
  rates_ = tensor({1 - options.decay, 0.0}, {float64, device}).view({1, 2});
  steps_ = zeros({std::ssize(entries_)}, {int64, device});
}

void EMA::require_unswapped() const {
  require<Error>(!swapped_, op, "the model holds the averages; call swap() again first");
}

void EMA::update() {
  require_unswapped();
  detail::UpdateBuilder builder{rates_, steps_};
  for (std::int64_t i = 0; const Entry& entry : entries_) {
    const Tensor& weight = entry.weight;
    require(weight.device() == rates_.device() && detail::compute_type(weight.dtype()) == entry.average.dtype(), op,
            "'{}' has become {} on {} since its average was made; move the model first", entry.name, weight.dtype(),
            weight.device());
    builder.add({.rule = {kernels::Algorithm::average}, .parameter = i++}, entry.average, weight);
  }
  builder.apply();
}

void EMA::swap() {
  const NoGradGuard no_grad;
  const bool back = swapped_;
  // All the memory is found first, so that running out of it leaves the model whole.
  if (!back) {
    for (Entry& entry : entries_) entry.set_aside = entry.weight.clone();
  }
  for (Entry& entry : entries_) entry.weight.copy_(back ? std::exchange(entry.set_aside, {}) : entry.average);
  swapped_ = !back;
}

StateDict EMA::state_dict() const {
  require_unswapped();
  StateDict state{{"n_averaged", steps_.select(0, 0)}};
  for (const Entry& entry : entries_) state.insert_or_assign("module." + entry.name, entry.average);
  return state;
}

void EMA::load_state_dict(const StateDict& state) {
  detail::restore("average", state_dict(), state);
  steps_.copy_(steps_.select(0, 0));
}

}  // namespace autograd::optim
