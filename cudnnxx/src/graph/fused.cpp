#include "graph/fused.hpp"

#include <algorithm>
#include <ranges>

#include "base/layouts.hpp"
#include "classic/elementwise.hpp"
#include "graph/danger.hpp"
#include "graph/lowering.hpp"
#include "graph/proven.hpp"

namespace cudnnxx::detail::builder {

namespace {

/// Products and row norms have most engines at rank 3. Nothing if the program has that rank or cannot take it.
std::optional<Program> as_batches_of_matrices(Program program) {
  const auto keeps_axes = [](const Node& node) { return node.axes == Axes::images || node.counted_axis; };
  const int rank = program.tensors[program.nodes[0].results[0]].layout.rank();
  const bool multiplies = std::ranges::any_of(program.nodes, &Node::multiplies);
  if (rank < (multiplies ? 3 : 2) || rank == 3 || std::ranges::any_of(program.nodes, keeps_axes)) return std::nullopt;

  std::vector<std::int64_t> batch(rank - 2, 1);
  for (const Tensor& tensor : program.tensors) {
    if (tensor.is_number()) continue;
    if (tensor.layout.rank() != rank) return std::nullopt;
    for (int axis = 0; axis < rank - 2; ++axis) batch[axis] = std::max(batch[axis], tensor.layout.dim(axis));
  }
  for (Tensor& tensor : program.tensors) {
    if (tensor.is_number()) continue;
    const Layout& old = tensor.layout;
    std::vector<std::int64_t> dims{1, old.dim(rank - 2), old.dim(rank - 1)};
    std::vector<std::int64_t> strides{static_cast<std::int64_t>(old.size()), old.strides()[rank - 2],
                                      old.strides()[rank - 1]};
    for (int axis = rank - 3; axis >= 0; --axis) {
      if (old.dim(axis) == 1) continue;
      if (dims[0] == 1) strides[0] = old.strides()[axis];
      if (old.strides()[axis] != strides[0] * dims[0]) return std::nullopt;
      dims[0] *= old.dim(axis);
    }
    if (dims[0] != 1 && dims[0] != generator::volume(batch)) return std::nullopt;
    if (rank == 2) std::swap(dims[0], dims[1]), strides[0] = strides[1];
    tensor.layout = settled({old.type(), dims, strides, old.alignment()}, Order::channels_first);
  }
  return program;
}

/// With each tensor settled in the order that the first one shows which shows any.
Program with_settled_layouts(Program program) {
  const Order first = program.tensors[program.nodes[0].inputs[0]].layout.order();
  Order order = first != Order::strided ? first : program.has_images() ? Order::channels_last : Order::channels_first;
  // A matrix by columns would pass for channels last.
  if (program.has_images() || std::ranges::none_of(program.nodes, &Node::multiplies)) {
    for (const Tensor& tensor : program.tensors | std::views::reverse)
      order = evident_order(tensor.layout).value_or(order);
  }
  for (Tensor& tensor : program.tensors) tensor.layout = settled(tensor.layout, order);
  return program;
}

/// For a lone product of a half type: the precompiled engines that sum into float, each followed by a copy that rounds.
std::vector<Candidate> rounded_afterwards(Program program, const Target& target, Search search) {
  Tensor& result = program.tensors[program.nodes[0].results[0]];
  const Layout given = result.layout;
  if (program.nodes.size() > 1 || program.nodes[0].kind() != "matmul" || size_of(given.type()) != 2) return {};
  result.layout = like(given, CUDNN_DATA_FLOAT, given.dims());
  std::vector<Candidate> found;
  for (Candidate& engine : fused_candidates(program, target, search)) {
    if (engine.fault || engine.compiles) continue;
    engine.name += ":staged";
    found.push_back(staged(std::move(engine), program.slots.size(), {{result.slot, given, result.layout, Use::write}}));
  }
  return found;
}

}  // namespace

Program without_casts(Program program) {
  for (std::size_t i = 0; i < program.nodes.size(); ++i) {
    if (!program.nodes[i].is_cast) continue;
    const std::size_t from = program.nodes[i].inputs[0];
    const std::size_t to = program.nodes[i].results[0];
    const Layout& source = program.tensors[from].layout;
    const Layout& target = program.tensors[to].layout;
    if (program.tensors[from].storage != Storage::none) continue;

    const bool same = source.type() == target.type() && std::ranges::equal(source.strides(), target.strides());
    const bool exact = source.type() == target.type() || source.type() == CUDNN_DATA_FLOAT;
    if (!same && !(exact && program.uses(from) == 1)) continue;
    program.nodes.erase(program.nodes.begin() + static_cast<std::ptrdiff_t>(i--));
    for (Node& node : program.nodes) {
      std::ranges::replace(node.inputs, from, to);
      std::ranges::replace(node.results, from, to);
    }
  }
  return program;
}

std::vector<Candidate> fused_candidates(const Program& given, const Target& target, Search search) {
  const Program program = with_settled_layouts(given);
  const Program folded = without_casts(program);
  if (std::optional reason = danger(folded)) return {refusal(*reason)};
  std::vector<Candidate> engines = cudnn_candidates(folded, target, search);
  bool is_listed = is_proven(folded);
  const auto is_usable = [](const Candidate& engine) { return !engine.fault; };
  const auto try_form = [&](const std::optional<Program>& form) {
    if (!form || std::ranges::any_of(engines, is_usable)) return;
    if (std::vector others = cudnn_candidates(*form, target, search); std::ranges::any_of(others, is_usable)) {
      engines = std::move(others);
      is_listed = is_proven(*form);
    }
  };
  try_form(as_batches_of_matrices(folded));
  if (folded.nodes.size() != program.nodes.size()) try_form(program);

  const bool reduces = std::ranges::count(program.nodes, Axes::reduced, &Node::axes) > 0;
  for (Candidate& engine : engines) {
    if (const std::optional reason = danger(folded, engine)) engine = refusal(*reason, engine.name);
    // A check compiles beside such an engine, and adds little to its time.
    engine.is_unproven |= !is_listed || engine.compiles;
    // They add with atomics, and their notes do not say so.
    engine.numerics.nondeterministic |= reduces;
  }
  if (std::ranges::none_of(engines, [](const Candidate& engine) { return !engine.fault && !engine.compiles; })) {
    const std::vector others = rounded_afterwards(folded, target, search);
    engines.insert(engines.begin(), others.begin(), others.end());
  }
  return engines;
}

}  // namespace cudnnxx::detail::builder
