#include "compile/passes/fuse/hoarding.hpp"

#include <algorithm>
#include <map>

#include "compile/passes/fuse/formulas.hpp"

namespace autograd::detail::passes {
namespace {

/// Looking back no further keeps rewriting linear.
constexpr int horizon = 128;

bool is_large(const Rewriter& trace, const Value& value) {
  return trace.buffer(value).bytes / element_size(value.layout.dtype) > Formula::large;
}

bool makes_large(const Rewriter& trace, StepId id) {
  return std::ranges::any_of(trace.step(id).outputs, [&](const Value& output) { return is_large(trace, output); });
}

}  // namespace

bool would_hoard(const Rewriter& trace, StepId id, const std::vector<Value>& inputs, std::int64_t spared) {
  // In units of the step's largest operand. A long sum then moves a third more bytes than it would in one kernel.
  constexpr std::int64_t most_held = 6;
  std::int64_t unit = 0;
  for (const Value& input : trace.step(id).inputs) unit = std::max(unit, input.bytes());
  for (const Value& output : trace.step(id).outputs) unit = std::max(unit, trace.buffer(output).bytes);
  std::map<std::size_t, std::uint64_t> freed_at;
  for (const Value& input : inputs) {
    const std::vector<StepId>& readers = trace.users(input.buffer).readers;
    if (is_large(trace, input) && trace.is_temporary(input) && !readers.empty())
      freed_at[input.buffer] = trace.position(readers.back());
  }
  for (int back = 0; back < horizon; ++back) {
    id = trace.previous(id);
    std::int64_t excess = -spared;
    for (const auto& [buffer, end] : freed_at) excess += end < trace.position(id) ? trace.buffer({buffer}).bytes : 0;
    if (excess <= most_held * unit) return false;
    if (makes_large(trace, id)) return true;
  }
  return false;
}

bool would_hurry(const Rewriter& trace, StepId first, StepId second) {
  if (!makes_large(trace, second)) return false;
  std::uint64_t needed_at = trace.position(second);
  for (const Value& output : trace.step(first).outputs) {
    const std::vector<StepId>& readers = trace.users(output.buffer).readers;
    auto next = trace.first_from(readers, first);
    if (next != readers.end() && *next == first) ++next;
    if (next != readers.end()) needed_at = std::min(needed_at, trace.position(*next));
  }
  // A few blocks of a network, in large steps.
  constexpr int most_early = 16;
  StepId id = second;
  for (int back = 0, early = 0; back < horizon && early < most_early; ++back) {
    id = trace.previous(id);
    if (trace.position(id) <= needed_at) return false;
    early += makes_large(trace, id) ? 1 : 0;
  }
  std::int64_t stored = 0;
  for (const Value& output : trace.step(second).outputs) {
    // Generated readers can work it out again.
    const auto is_generated = [&](StepId reader) { return formula_of(trace, reader).has_value(); };
    stored += std::ranges::all_of(trace.users(output.buffer).readers, is_generated) ? 0 : output.bytes();
  }
  for (const Value& input : trace.step(second).inputs)
    stored -= trace.is_temporary(input) && trace.users(input.buffer).readers.back() == second ? input.bytes() : 0;
  return stored > negligible_bytes;
}

}  // namespace autograd::detail::passes
