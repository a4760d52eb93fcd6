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

Rewriter::Rewriter(Trace trace, Rewrites which)
    : trace_(std::move(trace)), which_(which), users_(trace_.buffers.size()) {
  for (Step& step : std::exchange(trace_.steps, {})) add_step(std::move(step), StepOrder::end);
}

Trace Rewriter::finish() && {
  for (const StepId id : steps()) trace_.steps.push_back(std::move(*steps_[id]));
  return std::move(trace_);
}

bool Rewriter::is_aligned(const Value& value) const {
  return value.layout.offset * element_size(value.layout.dtype) % buffer_alignment == 0;
}

std::vector<StepId> Rewriter::steps() const {
  std::vector<StepId> ids;
  for (StepId id = order_.next(StepOrder::end); id != StepOrder::end; id = order_.next(id)) ids.push_back(id);
  return ids;
}

std::size_t Rewriter::add_buffer(Trace::Buffer buffer) {
  trace_.buffers.push_back(std::move(buffer));
  users_.emplace_back();
  return users_.size() - 1;
}

std::vector<StepId>::const_iterator Rewriter::first_from(const std::vector<StepId>& ids, StepId id) const {
  return std::ranges::lower_bound(ids, position(id), {}, [&](StepId other) { return position(other); });
}

void Rewriter::set_listed(StepId id, bool listed) {
  const auto update = [&](std::vector<StepId>& ids) {
    const auto at = first_from(ids, id);
    if ((at != ids.end() && *at == id) != listed) listed ? ids.insert(at, id) : ids.erase(at);
  };
  for (const Value& value : step(id).inputs) update(users_[value.buffer].readers);
  for (const Value& value : step(id).outputs) update(users_[value.buffer].writers);
}

void Rewriter::add_step(Step step, StepId place) {
  const Op& op = *step.op;
  kinds_.push_back(&typeid(op));
  steps_.push_back(std::make_unique<Step>(std::move(step)));
  order_.insert(newest(), place);
  set_listed(newest(), true);
}

void Rewriter::remove(StepId id) {
  if (!is_live(id)) return;
  set_listed(id, false);
  order_.erase(id);
}

void Rewriter::move(StepId id, StepId place) {
  if (id == place) return;
  remove(id);
  order_.insert(id, place);
  set_listed(id, true);
}

bool Rewriter::loses_a_value(const std::vector<StepId>& old, const std::vector<Step>& added) const {
  const auto any_stays = [&](const std::vector<StepId>& ids) {
    return std::ranges::any_of(ids, [&](StepId user) { return !contains(old, user); });
  };
  for (const StepId id : old) {
    for (const Value& value : step(id).outputs) {
      if (any_writes(added, value.buffer)) continue;
      const Users& users = users_[value.buffer];
      const auto reads = [&](const Step& step) { return step.reads(value.buffer); };
      if (!is_temporary(value) || any_stays(users.readers) || any_stays(users.writers) ||
          std::ranges::any_of(added, reads)) {
        return true;
      }
    }
  }
  return false;
}

/// The nearest steps that a replacement for `old` must follow and precede.
class Rewriter::Bounds {
 public:
  Bounds(const Rewriter& trace, const std::vector<StepId>& old) : trace_(trace), old_(old) {}

  void follow(StepId other) {
    if (!after_ || trace_.position(other) > trace_.position(*after_)) after_ = other;
  }
  void precede(StepId other) {
    if (!before_ || trace_.position(other) < trace_.position(*before_)) before_ = other;
  }

  /// Keeps each of `others` that stays on the side of the replacement that it is on of step `ours`.
  void keep_order(const std::vector<StepId>& others, StepId ours) {
    const auto stays = [&](StepId id) { return !contains(old_, id); };
    const auto split = trace_.first_from(others, ours);
    const auto earlier = std::find_if(std::make_reverse_iterator(split), others.rend(), stays);
    const auto later = std::find_if(split, others.end(), stays);
    if (earlier != others.rend()) follow(*earlier);
    if (later != others.end()) precede(*later);
  }

  [[nodiscard]] std::optional<StepId> place_nearest(StepId wanted) const {
    if (after_ && before_ && trace_.position(*after_) >= trace_.position(*before_)) return std::nullopt;
    if (after_ && trace_.position(*after_) > trace_.position(wanted)) return trace_.order_.next(*after_);
    return before_ && trace_.position(*before_) < trace_.position(wanted) ? *before_ : wanted;
  }

 private:
  const Rewriter& trace_;
  const std::vector<StepId>& old_;
  std::optional<StepId> after_;
  std::optional<StepId> before_;
};

std::optional<StepId> Rewriter::place_for(const std::vector<StepId>& old, const std::vector<Step>& added) const {
  const StepId last = std::ranges::max(old, {}, [&](StepId id) { return position(id); });
  Bounds bounds{*this, old};
  for (const Step& fresh : added) {
    fresh.for_each_value([&](const Value& value) {
      const Users& users = users_[value.buffer];
      bool is_ours = false;
      for (const StepId id : old) {
        const bool writes = step(id).writes(value.buffer);
        if (!writes && !step(id).reads(value.buffer)) continue;
        is_ours = true;
        bounds.keep_order(users.writers, id);
        if (writes) bounds.keep_order(users.readers, id);
      }
      if (is_ours) return;
      // A buffer that the old steps did not use is taken as the last of them would have found it, or, if it is made
      // after them, as it is made.
      for (const StepId writer : users.writers) {
        const bool makes_it = !step(writer).reads(value.buffer);
        makes_it || position(writer) < position(last) ? bounds.follow(writer) : bounds.precede(writer);
      }
      if (fresh.writes(value.buffer)) bounds.keep_order(users.readers, last);
    });
  }
  return bounds.place_nearest(last);
}

bool Rewriter::replace(const std::vector<StepId>& old, const std::function<void(Draft&)>& body) {
  if (!std::ranges::all_of(old, [&](StepId id) { return is_live(id); })) return false;
  std::vector<Step> added;
  {
    const ModesGuard plain{Modes{.grad_enabled = false}};
    Draft draft{*this, tape_};
    body(draft);
    added = draft.finish();
  }
  return replace_steps(old, std::move(added));
}

bool Rewriter::replace_steps(const std::vector<StepId>& old, std::vector<Step> added) {
  const std::optional<StepId> place = place_for(old, added);
  if (!place || loses_a_value(old, added)) return false;

  for (Step& step : added) add_step(std::move(step), *place);
  for (const StepId id : old) remove(id);
  return true;
}

bool Rewriter::delay(StepId id, StepId after) {
  if (position(id) > position(after)) return true;
  const StepId place = order_.next(after);
  std::vector<StepId> moved{id};
  for (StepId other = order_.next(id); other != place; other = order_.next(other)) {
    if (std::ranges::any_of(moved, [&](StepId own) { return conflict(step(own), step(other)); }))
      moved.push_back(other);
  }
  if (moved.back() == after) return false;
  for (const StepId own : moved) move(own, place);
  return true;
}

void Rewriter::advance(StepId id) {
  StepId before = order_.previous(id);
  while (before != StepOrder::end && !conflict(step(before), step(id))) before = order_.previous(before);
  move(id, order_.next(before));
}

void Rewriter::redirect(std::size_t from, std::size_t to, StepId after, std::int64_t shift) {
  for (const auto list : {&Users::readers, &Users::writers}) {
    const std::vector<StepId>& ids = users_[from].*list;
    while (!ids.empty() && position(ids.back()) > position(after)) {
      const StepId id = ids.back();
      set_listed(id, false);
      for (std::vector<Value>* values : {&steps_[id]->inputs, &steps_[id]->outputs}) {
        for (Value& value : *values) {
          if (value.buffer == from) value.buffer = to, value.layout.offset += shift;
        }
      }
      set_listed(id, true);
    }
  }
}

void Rewriter::amend(StepId id, Step step) {
  const Op& op = *step.op;
  set_listed(id, false);
  kinds_[id] = &typeid(op);
  *steps_[id] = std::move(step);
  set_listed(id, true);
}

void Rewriter::hoist(StepId id) {
  for (const Value& value : step(id).outputs) {
    Trace::Buffer& result = trace_.buffers[value.buffer];
    if (result.storage == nullptr) result.storage = std::make_shared<Storage>(nullptr, result.bytes, device(), nullptr);
  }
  trace_.prologue.push_back(step(id));
  remove(id);
}

}  // namespace autograd::detail
