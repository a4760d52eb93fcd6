#include "compile/passes/rematerialise/masks.hpp"

#include <algorithm>
#include <set>

#include "compile/passes/passes.hpp"

namespace autograd::detail::passes {

std::optional<std::size_t> condition_on(const Formula& formula, std::size_t read) {
  enum Source : std::uint8_t { constants, that_read, others };
  std::vector<Source> sources;
  std::vector<std::size_t> uses;
  for (const Node& node : formula.nodes) {
    const bool is_function = node.kind == Node::Kind::constant || node.kind == Node::Kind::map;
    Source source = sources.size() == read ? that_read : is_function ? constants : others;
    for (const std::size_t operand : node.operands) source = std::max(source, sources[operand]);
    if (source == others) uses.insert(uses.end(), node.operands.begin(), node.operands.end());
    sources.push_back(source);
  }
  for (const Formula::Output& output : formula.outputs) uses.push_back(output.node);
  std::erase_if(uses, [&](std::size_t n) { return sources[n] != that_read; });
  const auto is_test = [&](std::size_t n) { return formula.nodes[n].type == boolean; };
  const bool are_few = !uses.empty() && std::set(uses.begin(), uses.end()).size() <= 3;
  return are_few && std::ranges::all_of(uses, is_test) ? std::optional{uses[0]} : std::nullopt;
}

namespace {

/// Has the maker of what node `read` of step `id` reads write the condition on it, as bits. Returns the new reader.
std::optional<StepId> pack_mask(Rewriter& trace, StepId id, const Formula& old, std::size_t read) {
  const Node& value = old.nodes[read];
  const auto step =
      value.kind == Node::Kind::read && !value.array.is_bits ? trace.producer<Op>({value.array.buffer}) : std::nullopt;
  const std::optional<std::size_t> condition = step ? condition_on(old, read) : std::nullopt;
  std::optional<Formula> maker = condition ? formula_of(trace, step->id) : std::nullopt;
  if (!maker) return std::nullopt;
  Formula::Output mask =
      *std::ranges::find(maker->outputs, value.array.buffer, [](const auto& output) { return output.array.buffer; });
  const std::int64_t elements = trace.buffer({value.array.buffer}).bytes / element_size(value.type);
  if (maker->nodes[mask.node].type != value.type || mask.array.place.dims() != maker->all() ||
      maker->volume(maker->all()) != elements) {
    return std::nullopt;
  }

  Importer import{*maker, old};
  import.known[read] = mask.node;
  mask.node = import(*condition);
  const auto same = std::ranges::find_if(maker->outputs, [&](const Formula::Output& output) {
    return output.array.is_bits && output.node == mask.node && output.array.place == mask.array.place;
  });
  const bool is_new = same == maker->outputs.end();
  mask.array.buffer = is_new ? trace.add_buffer({kernels::ceil_div(elements, 8)}) : same->array.buffer;
  mask.array.is_bits = true;
  if (is_new) maker->outputs.push_back(mask);

  Formula reader = old;
  reader.nodes[*condition] = {.kind = Node::Kind::read,
                              .type = boolean,
                              .array = {mask.array.buffer, value.array.place, value.array.windows, true}};
  if (!settle(reader) || reader.width() < old.width() || !settle(*maker) || !replace_by(trace, {step->id}, *maker))
    return std::nullopt;
  const StepId maker_id = trace.newest();
  if (!replace_by(trace, {id}, reader)) return std::nullopt;
  const StepId reader_id = trace.newest();
  prune(trace, maker_id, *maker);
  return reader_id;
}

}  // namespace

void pack_masks(Rewriter& trace) {
  // Makers come before their readers, so each step is still there when its turn comes.
  for (StepId id : trace.steps()) {
    std::optional<Formula> reader = formula_of(trace, id);
    for (std::size_t n = 0; reader && n < reader->nodes.size(); ++n) {
      if (const std::optional<StepId> packed = pack_mask(trace, id, *reader, n))
        reader = formula_of(trace, id = *packed), n = -1;
    }
  }
}

}  // namespace autograd::detail::passes
