#include "compile/schedule.hpp"

#include <algorithm>
#include <array>
#include <deque>

namespace autograd::detail {
namespace {

/// How many main steps may pass before the main lane waits for a step that holds temporaries.
constexpr std::size_t most_lag = 8;

/// For each lane, one more than the index of a step on it, or 0 for none.
using Marks = std::array<std::size_t, lane_count>;

void raise(Marks& marks, const Marks& to) {
  for (std::size_t lane = 0; lane < lane_count; ++lane) marks[lane] = std::max(marks[lane], to[lane]);
}

/// The last uses of a buffer.
struct Uses {
  Marks any{};
  Marks writes{};
};

/// A step that the main lane has not waited for.
struct Pending {
  std::size_t step = 0;
  std::size_t main_steps_before = 0;
  bool holds_temporaries = false;
};

}  // namespace

Schedule schedule(const Trace& trace) {
  const std::size_t count = trace.steps.size();
  Schedule result{std::vector<std::vector<std::size_t>>(count), std::vector<std::size_t>(count, count - 1)};
  std::vector<Uses> uses(trace.buffers.size());
  std::array<Marks, lane_count> seen{};  // What each lane has waited for.
  std::array<std::deque<Pending>, lane_count> pending;
  std::size_t main_steps = 0;

  for (std::size_t s = 0; s < count; ++s) {
    const Trace::Step& step = trace.steps[s];
    const auto lane = static_cast<std::size_t>(step.lane);
    Marks needed{seen[0][0]};
    for (const Trace::Value& value : step.inputs) raise(needed, uses[value.buffer].writes);
    for (const Trace::Value& value : step.outputs) raise(needed, uses[value.buffer].any);

    if (step.lane == Lane::main) {
      result.ends[s] = s;
      for (std::size_t other = 1; other < lane_count; ++other) {
        for (const Pending& behind : pending[other]) {
          if (behind.holds_temporaries && main_steps - behind.main_steps_before >= most_lag) {
            needed[other] = std::max(needed[other], behind.step + 1);
          }
        }
        for (; !pending[other].empty() && pending[other].front().step < needed[other]; pending[other].pop_front()) {
          result.ends[pending[other].front().step] = s - 1;
        }
      }
      ++main_steps;
    } else {
      Pending& added = pending[lane].emplace_back(Pending{s, main_steps});
      step.for_each_value(
          [&](const Trace::Value& value) { added.holds_temporaries |= !trace.buffers[value.buffer].storage; });
    }

    for (std::size_t other = 0; other < lane_count; ++other) {
      if (other != lane && needed[other] > seen[lane][other]) result.waits[s].push_back(needed[other] - 1);
    }
    needed[lane] = s + 1;
    raise(seen[lane], needed);
    step.for_each_value([&](const Trace::Value& value) { uses[value.buffer].any[lane] = s + 1; });
    for (const Trace::Value& value : step.outputs) uses[value.buffer].writes[lane] = s + 1;
  }
  return result;
}

}  // namespace autograd::detail
