// Where the innermost dimension is a pair, as in interleaved rotary or a channel shuffle, a thread could take only that
// much at a time. So the work is written out for each place in it, and the arrays become ones that are woven together.
#include "compile/passes/fuse/formulas.hpp"
#include "compile/passes/passes.hpp"

namespace autograd::detail::passes {
namespace {

using kernels::Function;

/// Adds to `whole` what `formula` does at one place of its innermost dimension.
void add_place(Formula& whole, Formula formula, std::int64_t place) {
  formula.for_each_affine([&](Formula::Affine& own) { own.offset += place * std::exchange(own.strides.back(), 0); });
  const auto is_settled = [](const Formula::Window& window) { return window.place.dims() == 0; };
  const auto is_missed = [&](const Formula::Window& window) {
    return is_settled(window) && (window.place.offset < 0 || window.place.offset >= window.size);
  };
  for (Node& node : formula.nodes) {
    const bool is_outside = std::ranges::any_of(node.array.windows, is_missed);
    std::erase_if(node.array.windows, is_settled);
    if (is_outside || (node.kind == Node::Kind::inside && node.array.windows.empty()))
      node = {.type = int64, .bits = is_outside ? 0 : 1};
    if (node.function != Function::where) continue;
    if (const Node& condition = formula.nodes[node.operands[0]];
        condition.kind == Node::Kind::constant && condition.type == int64)
      node = {Node::Kind::map, node.type, node.compute, {node.operands[condition.bits != 0 ? 1 : 2]}, Function::copy};
  }
  Importer import{whole, formula};
  for (const auto& [node, array, is_update] : formula.outputs)
    whole.outputs.push_back({import(node), array, is_update});
}

}  // namespace

void unroll_pairs(Rewriter& trace) {
  const auto is_special = [](const Node& node) { return node.kind >= Node::Kind::fold || node.array.is_bits; };
  for (const StepId id : trace.steps()) {
    const std::optional<Formula> formula = formula_of(trace, id);
    if (!formula || formula->sizes.size() < 2 || formula->width() >= 4 || 4 % formula->sizes.back() != 0 ||
        std::ranges::any_of(formula->nodes, is_special) ||
        !trace.pays(formula->volume(formula->all()) > Formula::large)) {
      continue;
    }
    Formula whole{formula->sizes};
    whole.sizes.back() = 1;
    for (std::int64_t place = 0; place < formula->sizes.back(); ++place) add_place(whole, *formula, place);
    if (settle(whole) && whole.width() >= 4) replace_by(trace, {id}, whole);
  }
}

}  // namespace autograd::detail::passes
