#include <algorithm>
#include <map>

#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"

namespace autograd::detail::passes {

void remove_repeats(Rewriter& trace) {
  // To keep a large result for long would undo a checkpoint, which repeats steps on purpose.
  constexpr std::int64_t small = 64 << 10;
  constexpr std::size_t near = 32;
  std::map<std::vector<std::int64_t>, std::pair<StepId, std::size_t>> last_of_kind;
  std::size_t count = 0;
  trace.for_each<Pointwise>([&](const Match<Pointwise>& step) {
    const Value& result = step.outputs[0];
    // A large fill costs nothing inside the kernel of its one reader.
    if (step.op.in_place || !trace.is_temporary(result) || trace.users(result.buffer).writers.size() > 1 ||
        (step.inputs.empty() && result.layout.numel() > 1)) {
      return;
    }
    std::vector<std::int64_t> key{static_cast<std::int64_t>(step.op.function), result.bytes()};
    step.op.add_numbers(key);
    for (const Value& input : step.inputs)
      key.insert(key.end(), {static_cast<std::int64_t>(input.buffer), input.layout.offset});
    auto& [id, when] = last_of_kind.try_emplace(std::move(key), step.id, ++count).first->second;

    const Match<Pointwise> earlier = *trace.as<Pointwise>(id);
    const std::vector<StepId>& readers = trace.users(earlier.outputs[0].buffer).readers;
    const auto stays = [&](const Value& input) { return stays_between(trace, input.buffer, earlier.id, step.id); };
    const bool is_at_hand =
        result.bytes() <= small || count - when <= near || trace.first_from(readers, step.id) != readers.end();
    if (id != step.id && is_at_hand && earlier.op == step.op && same_layout(earlier.outputs[0].layout, result.layout) &&
        std::ranges::equal(earlier.inputs, step.inputs, same_value) && std::ranges::all_of(step.inputs, stays)) {
      trace.redirect(result.buffer, earlier.outputs[0].buffer, step.id);
    } else {
      id = step.id, when = count;
    }
  });
}

}  // namespace autograd::detail::passes
