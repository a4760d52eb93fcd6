#include "compile/rewriter.hpp"

#include <algorithm>

#include "core/modes.hpp"

namespace autograd::detail {
namespace {

bool contains(const std::vector<StepId>& ids, StepId id) { return std::ranges::find(ids, id) != ids.end(); }

bool any_writes(const std::vector<Step>& steps, std::size_t buffer) {
  return std::ranges::any_of(steps, [&](const Step& step) { return step.writes(buffer); });
}

/// Whether either step writes a buffer that the other uses.
bool conflict(const Step& a, const Step& b) {
  const auto writes_for = [](const Step& writer, const Step& user) {
    return std::ranges::any_of(
        writer.outputs, [&](const Value& value) { return user.reads(value.buffer) || user.writes(value.buffer); });
  };
  return writes_for(a, b) || writes_for(b, a);
}

}  // namespace

Rewriter::Rewriter(Trace trace) : trace_(std::move(trace)), users_(trace_.buffers.size()) {
  for (Step& step : std::exchange(trace_.steps, {})) order_.push_back(add_step(std::move(step)));
  number();
}

Trace Rewriter::finish() && {
  for (const StepId id : order_) trace_.steps.push_back(std::move(*steps_[id]));
  return std::move(trace_);
}

bool Rewriter::is_aligned(const Value& value) const {
  return value.layout.offset * element_size(value.layout.dtype) % buffer_alignment == 0;
}

std::vector<StepId> Rewriter::readers(const Value& value) const { return users(value.buffer, &Step::reads); }
std::vector<StepId> Rewriter::writers(const Value& value) const { return users(value.buffer, &Step::writes); }

std::vector<StepId> Rewriter::users(std::size_t buffer, bool (Step::*uses)(std::size_t) const) const {
  std::vector<StepId> ids;
  for (const StepId id : users_[buffer]) {
    if ((step(id).*uses)(buffer)) ids.push_back(id);
  }
  std::sort(ids.begin(), ids.end(), [&](StepId a, StepId b) { return positions_[a] < positions_[b]; });
  return ids;
}

std::size_t Rewriter::add_buffer(Trace::Buffer buffer) {
  trace_.buffers.push_back(std::move(buffer));
  users_.emplace_back();
  return users_.size() - 1;
}

StepId Rewriter::add_step(Step step) {
  const StepId id = steps_.size();
  step.for_each_value([&](const Value& value) {
    if (!contains(users_[value.buffer], id)) users_[value.buffer].push_back(id);
  });
  steps_.push_back(std::make_unique<Step>(std::move(step)));
  return id;
}

void Rewriter::remove(StepId id) {
  step(id).for_each_value([&](const Value& value) { std::erase(users_[value.buffer], id); });
  std::erase(order_, id);
}

void Rewriter::number() {
  positions_.assign(steps_.size(), nowhere);
  for (std::size_t i = 0; i < order_.size(); ++i) positions_[order_[i]] = i;
}

bool Rewriter::loses_a_value(const std::vector<StepId>& old, const std::vector<Step>& added) const {
  for (const StepId id : old) {
    for (const Value& value : step(id).outputs) {
      if (any_writes(added, value.buffer)) continue;
      const auto stays = [&](StepId user) { return !contains(old, user); };
      const auto reads = [&](const Step& step) { return step.reads(value.buffer); };
      if (!is_temporary(value) || std::ranges::any_of(users_[value.buffer], stays) || std::ranges::any_of(added, reads))
        return true;
    }
  }
  return false;
}

// A place is the position of the step that the new ones go before.
std::optional<std::size_t> Rewriter::place_for(const std::vector<StepId>& old, const std::vector<Step>& added) const {
  std::size_t earliest = 0;
  std::size_t latest = order_.size();
  const auto keep_order = [&](StepId other, std::size_t ours) {
    if (position(other) < ours) {
      earliest = std::max(earliest, position(other) + 1);
    } else {
      latest = std::min(latest, position(other));
    }
  };
  std::size_t last = 0;
  for (const StepId id : old) last = std::max(last, position(id));

  for (const Step& step : added) {
    step.for_each_value([&](const Value& value) {
      std::vector<StepId> ours = users_[value.buffer];
      std::erase_if(ours, [&](StepId id) { return !contains(old, id); });
      for (const StepId other : users_[value.buffer]) {
        if (contains(old, other)) continue;
        const bool other_writes = steps_[other]->writes(value.buffer);
        for (const StepId id : ours) {
          if (other_writes || steps_[id]->writes(value.buffer)) keep_order(other, position(id));
        }
        // A buffer that the old steps did not use is taken as the last of them would have found it, or, if it is made
        // after them, as it is made.
        const bool makes_it = other_writes && !steps_[other]->reads(value.buffer);
        if (ours.empty() && (other_writes || step.writes(value.buffer))) keep_order(other, makes_it ? nowhere : last);
      }
    });
  }
  if (earliest > latest) return std::nullopt;
  return std::clamp(last, earliest, latest);
}

bool Rewriter::replace(const std::vector<StepId>& old, const std::function<void(Draft&)>& body) {
  if (!std::ranges::all_of(old, [&](StepId id) { return is_live(id); })) return false;
  std::vector<Step> added;
  {
    const ModesGuard plain{Modes{.grad_enabled = false}};
    Draft draft{*this};
    body(draft);
    added = draft.finish();
  }
  const std::optional<std::size_t> place = place_for(old, added);
  if (!place || loses_a_value(old, added)) return false;

  std::vector<StepId> ids;
  ids.reserve(added.size());
  for (Step& step : added) ids.push_back(add_step(std::move(step)));
  order_.insert(order_.begin() + static_cast<std::ptrdiff_t>(*place), ids.begin(), ids.end());
  for (const StepId id : old) remove(id);
  number();
  return true;
}

bool Rewriter::delay(StepId id, StepId after) {
  if (position(id) > position(after)) return true;
  std::vector<StepId> moved{id};
  std::vector<StepId> passed;
  for (std::size_t p = position(id) + 1; p <= position(after); ++p) {
    const bool follows = std::ranges::any_of(moved, [&](StepId own) { return conflict(step(own), step(order_[p])); });
    (follows ? moved : passed).push_back(order_[p]);
  }
  if (moved.back() == after) return false;
  std::ranges::copy(moved, std::ranges::copy(passed, &order_[position(id)]).out);
  number();
  return true;
}

void Rewriter::advance(StepId id) {
  const auto from = order_.begin() + static_cast<std::ptrdiff_t>(position(id));
  auto to = from;
  while (to != order_.begin() && !conflict(step(*(to - 1)), step(id))) --to;
  std::rotate(to, from, from + 1);
  number();
}

void Rewriter::redirect(std::size_t from, std::size_t to, StepId after) {
  for (const StepId id : std::vector{users_[from]}) {
    if (position(id) <= position(after)) continue;
    for (std::vector<Value>* values : {&steps_[id]->inputs, &steps_[id]->outputs}) {
      for (Value& value : *values) value.buffer = value.buffer == from ? to : value.buffer;
    }
    std::erase(users_[from], id);
    if (!contains(users_[to], id)) users_[to].push_back(id);
  }
}

void Rewriter::renew(StepId id, std::shared_ptr<const Op> op) {
  Step& renewed = *steps_[id];
  const std::size_t old = renewed.outputs[0].buffer;
  const std::size_t fresh = add_buffer({trace_.buffers[old].bytes});
  renewed.op = std::move(op);
  renewed.inputs.pop_back();
  renewed.outputs[0].buffer = fresh;
  if (!renewed.reads(old)) std::erase(users_[old], id);
  users_[fresh] = {id};
  redirect(old, fresh, id);
}

void Rewriter::hoist(StepId id) {
  for (const Value& value : step(id).outputs) {
    Trace::Buffer& result = trace_.buffers[value.buffer];
    if (result.storage == nullptr) result.storage = allocate(result.bytes, device());
  }
  trace_.prologue.push_back(step(id));
  remove(id);
  number();
}

}  // namespace autograd::detail
