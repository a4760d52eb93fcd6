#include "device/codegen/late_part.hpp"

namespace autograd::detail::gpu {

Formula late_part(const Formula& whole, std::vector<std::size_t>& arrays) {
  using Kind = Formula::Node::Kind;
  const auto is_late = [&](const Formula::Output& output) { return (output.array.place.dims() & whole.rows()) == 0; };
  std::vector<bool> is_needed(whole.nodes.size());
  for (const Formula::Output& output : whole.outputs)
    is_needed[output.node] = is_needed[output.node] || is_late(output);
  for (std::size_t n = is_needed.size(); n-- > 0;) {
    if (!is_needed[n] || whole.nodes[n].kind == Kind::fold) continue;
    for (const std::size_t operand : whole.nodes[n].operands) is_needed[operand] = true;
  }
  Formula late{whole.sizes, whole.row_rank};
  std::vector<std::size_t> numbers(is_needed.size());
  std::size_t array = 0;
  for (std::size_t n = 0; n < is_needed.size(); array += whole.nodes[n++].kind == Kind::read ? 1 : 0) {
    if (!is_needed[n]) continue;
    Formula::Node node = whole.nodes[n];
    for (std::size_t& operand : node.operands) operand = numbers[operand];
    // A fold's operand only tells which folds share a state.
    if (node.kind == Kind::fold && whole.keeper_of(n) == n) late.nodes.emplace_back();
    if (node.kind == Kind::fold)
      node.operands = {(whole.keeper_of(n) == n ? late.nodes.size() : numbers[whole.keeper_of(n)]) - 1};
    if (node.kind == Kind::read) arrays.push_back(array);
    numbers[n] = late.nodes.size();
    late.nodes.push_back(std::move(node));
  }
  for (const Formula::Output& output : whole.outputs) {
    if (is_late(output)) arrays.push_back(array), late.outputs.push_back({numbers[output.node], output.array});
    ++array;
  }
  return late;
}

}  // namespace autograd::detail::gpu
