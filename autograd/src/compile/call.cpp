#include "compile/call.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/graph.hpp"
#include "core/tracing.hpp"

namespace autograd::detail {
namespace {

std::int64_t first_byte(const Tensor& tensor) { return layout_of(tensor).offset * element_size(tensor.dtype()); }

/// Whether `tensor` has a graph that no backward pass has met.
bool has_live_history(const Tensor& tensor) {
  std::vector<const Node*> nodes{tensor.impl()->producer.get()};
  std::unordered_set<const Node*> seen{nullptr};
  while (!nodes.empty()) {
    const Node* const node = nodes.back();
    nodes.pop_back();
    if (!seen.insert(node).second) continue;
    if (node->spent) return false;
    for (const Edge& edge : node->edges) nodes.push_back(edge.node.get());
  }
  return tensor.requires_grad();
}

}  // namespace

Call::Call(const std::shared_ptr<Plan>& plan, const Binding& binding, std::vector<std::function<void()>> host_effects)
    : plan_(plan), numbers_(binding.numbers), host_effects_(std::move(host_effects)) {
  places_.reserve(binding.places.size());
  for (const Place& place : binding.places) places_.push_back({place.storage, place.start});
}

Binding Call::binding() const {
  Binding binding{.numbers = numbers_};
  binding.places.reserve(places_.size());
  for (const WeakPlace& place : places_) binding.places.push_back({place.storage.lock(), place.start});
  return binding;
}

void Call::repeat_effects(const Record& record, const Binding& binding) const {
  for (const auto& effect : host_effects_) effect();
  for (std::size_t b = 0; b < places_.size(); ++b) {
    Storage* const storage = binding.places[b].storage.get();
    if (storage != nullptr && record.buffers[b].changes > 0) storage->version += record.buffers[b].changes;
  }
}

Profile Call::profile() const {
  const std::shared_ptr<Plan> plan = plan_.lock();
  Binding again = binding();
  require<Error>(plan != nullptr && plan->can_repeat(again), "profile",
                 "a tensor that the last call read is gone; call the compiled function again first");
  for (std::size_t b = 0; b < places_.size(); ++b) {
    if (!plan->record().buffers[b].is_input()) again.places[b] = {};
  }
  repeat_effects(plan->record(), again);
  return plan->profile(again);
}

Signature::Signature(const Listing& arguments) : words_(arguments.numbers) {
  for (const Tensor& tensor : arguments.tensors) {
    words_.push_back(tensor.defined() ? tensor.dim() : -1);
    if (!tensor.defined()) continue;
    const Layout& layout = layout_of(tensor);
    words_.insert(words_.end(), {static_cast<std::int64_t>(layout.dtype), layout.device.index(),
                                 first_byte(tensor) % buffer_alignment, tensor.requires_grad() ? 1 : 0});
    words_.insert(words_.end(), layout.shape.begin(), layout.shape.end());
    words_.insert(words_.end(), layout.strides.begin(), layout.strides.end());
  }
}

std::optional<Replay> Replay::of(std::shared_ptr<const Call> call, const Listing& arguments, const Listing& results) {
  if (!arguments.is_complete || !results.is_complete) return std::nullopt;
  const std::vector<Place> places = call->binding().places;
  const auto buffer_of = [&](const Tensor& tensor) -> std::size_t {
    return std::ranges::find(places, tensor.impl()->storage, &Place::storage) - places.begin();
  };
  Replay replay;
  replay.call_ = std::move(call);
  for (std::size_t i = 0; i < arguments.tensors.size(); ++i) {
    const Tensor& argument = arguments.tensors[i];
    if (!argument.defined()) continue;
    const std::size_t buffer = buffer_of(argument);
    if (argument.requires_grad() || std::ranges::count(replay.arguments_, buffer, &Argument::buffer) > 0) {
      return std::nullopt;
    }
    if (buffer < places.size()) replay.arguments_.push_back({i, buffer, places[buffer].start - first_byte(argument)});
  }
  for (const Tensor& result : results.tensors) {
    std::optional<Trace::Value>& value = replay.results_.emplace_back();
    if (!result.defined()) continue;
    value = {buffer_of(result), layout_of(result)};
    if (value->buffer == places.size() || replay.plan()->record().buffers[value->buffer].is_input() ||
        has_live_history(result)) {
      return std::nullopt;
    }
  }
  return replay;
}

bool Replay::repeats(const Replay& earlier) const {
  const std::shared_ptr<Plan> own = plan();
  if (own != earlier.plan() || call_->numbers_ != earlier.call_->numbers_) return false;
  for (std::size_t b = 0; b < call_->places_.size(); ++b) {
    if (own->record().buffers[b].role != Record::Role::captured) continue;
    const Call::WeakPlace& now = call_->places_[b];
    const Call::WeakPlace& before = earlier.call_->places_[b];
    if (now.storage.expired() || now.storage.lock() != before.storage.lock() || now.start != before.start) return false;
  }
  return true;
}

std::optional<Tensors> Replay::run(TensorSpan arguments) const {
  const std::shared_ptr<Plan> own = plan();
  if (own == nullptr) return std::nullopt;
  const Record& record = own->record();
  Binding binding = call_->binding();
  for (const auto& [position, buffer, shift] : arguments_) {
    const Tensor& given = arguments[position];
    require_memory("compile", given);
    binding.places[buffer] = {given.impl()->storage, record.buffers[buffer].bytes > 0 ? first_byte(given) + shift : 0};
  }
  Tensors results;
  for (const std::optional<Trace::Value>& value : results_) {
    Tensor& result = results.emplace_back();
    if (!value) continue;
    std::shared_ptr<Storage>& storage = binding.places[value->buffer].storage;
    if (storage == nullptr || !storage->is_pending()) {
      storage = std::make_shared<Storage>(record.buffers[value->buffer].bytes, record.device);
    }
    result = make_tensor(storage, value->layout);
  }
  for (std::size_t b = 0; b < record.buffers.size(); ++b) {
    if (record.buffers[b].role != Record::Role::temporary && binding.places[b].storage == nullptr) return std::nullopt;
  }
  if (has_overlap(record, binding)) return std::nullopt;
  call_->repeat_effects(record, binding);
  own->run(binding);
  return results;
}

}  // namespace autograd::detail
