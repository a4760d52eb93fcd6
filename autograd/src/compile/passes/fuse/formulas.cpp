#include "compile/passes/fuse/formulas.hpp"

#include <algorithm>

#include "ops/elementwise/copy.hpp"
#include "ops/elementwise/fused.hpp"
#include "ops/elementwise/merged_dims.hpp"
#include "ops/reduce/moments.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/shape/rearrange.hpp"

namespace autograd::detail::passes {
namespace {

/// A kernel stays quick to compile, and its operands in registers.
constexpr std::size_t most_nodes = 128;
/// A `cat` works out all of its parts at each point.
constexpr std::size_t most_parts = 8;

/// Writes the formula of a step, on the grid of one of its values.
struct Builder {
  explicit Builder(const Layout& layout) : grid(layout), formula{layout.shape} {}

  [[nodiscard]] Formula::Array array(const Value& value) const {
    Formula::Array found{value.buffer, {value.layout.offset}};
    for (std::int64_t d = 0; d < std::ssize(grid.shape); ++d)
      found.place.strides.push_back(broadcast_stride(&value.layout, grid, d));
    return found;
  }

  std::size_t read(const Value& value) {
    return add_node(formula, {.kind = Node::Kind::read, .type = value.layout.dtype, .array = array(value)});
  }

  std::size_t constant(Scalar number, DType compute) {
    return add_node(formula, {.type = compute == int64 ? int64 : float64, .bits = bits_of(number, compute)});
  }

  std::size_t map(Function function, DType type, DType compute, std::vector<std::size_t> operands) {
    return add_node(formula, {Node::Kind::map, type, compute, std::move(operands), function});
  }

  /// `part` with its first element at `starts`, and `around` everywhere else.
  std::size_t within(const Value& part, const Shape& starts, std::size_t around) {
    Node reading{.kind = Node::Kind::read, .type = part.layout.dtype, .array = array(part)};
    for (std::size_t d = 0; d < starts.size(); ++d) {
      if (part.layout.shape[d] == grid.shape[d]) continue;
      reading.array.place.offset -= starts[d] * reading.array.place.strides[d];
      reading.array.windows.push_back({{-starts[d], Shape(starts.size())}, part.layout.shape[d]});
      reading.array.windows.back().place.strides[d] = 1;
    }
    const DType compute = compute_type(grid.dtype);
    if (reading.array.windows.empty()) return map(Function::copy, grid.dtype, compute, {add_node(formula, reading)});
    const Node inside{.kind = Node::Kind::inside, .type = boolean, .array = {.windows = reading.array.windows}};
    return map(Function::where, grid.dtype, compute, {add_node(formula, inside), add_node(formula, reading), around});
  }

  Formula writing(std::size_t node, const Value& result, bool is_update = false) {
    formula.outputs.push_back({node, array(result), is_update});
    return std::move(formula);
  }

  const Layout& grid;
  Formula formula;
};

Formula formula_for(const Match<Pointwise>& step) {
  const Value& result = step.outputs[0];
  Builder builder{result.layout};
  std::vector<std::size_t> operands;
  for (int k = 0, next = 0; k < kernels::info(step.op.function).arity; ++k) {
    const std::optional<Scalar>& number = step.op.constants[k];
    operands.push_back(number ? builder.constant(*number, step.op.compute) : builder.read(step.inputs[next++]));
  }
  return builder.writing(builder.map(step.op.function, result.layout.dtype, step.op.compute, operands), result,
                         step.op.in_place);
}

std::optional<Formula> formula_for(const Match<Reduce>& step) {
  using enum Reduce::Kind;
  const Layout& x = step.inputs[0].layout;
  const Reduce::Kind kind = step.op.kind;
  const bool counts = x.dtype == boolean && kind == sum && x.shape[1] <= 1 << 24;
  if (!(is_floating_point(x.dtype) || counts) || kind == argmax || kind == argmin) return std::nullopt;
  Builder builder{x};
  const DType compute = counts ? float32 : compute_type(x.dtype);
  // A grid has no dimension of one to fold.
  if (x.shape[1] == 1 && (kind == squares || step.op.divisor != 1)) return std::nullopt;
  if (x.shape[1] == 1) {
    const Function function = kind == root ? Function::abs : Function::copy;
    return builder.writing(builder.map(function, step.op.dtype, compute, {builder.read(step.inputs[0])}),
                           step.outputs[0]);
  }
  const auto turned = [&](std::size_t node, DType type) {
    return kind == min ? builder.map(Function::neg, type, compute, {node}) : node;
  };
  Node fold{Node::Kind::fold, step.op.dtype, compute, {turned(builder.read(step.inputs[0]), compute)}};
  fold.fold = kind == squares              ? Formula::Fold::squares
              : kind == root               ? Formula::Fold::root
              : kind == max || kind == min ? Formula::Fold::max
                                           : Formula::Fold::sum;
  fold.array.place.strides = builder.array(step.outputs[0]).place.strides;
  fold.bits = bits_of(kind == mean ? static_cast<double>(x.shape[1]) : step.op.divisor, float64);
  return builder.writing(turned(add_node(builder.formula, std::move(fold)), step.op.dtype), step.outputs[0]);
}

std::optional<Formula> formula_for(const Match<Cat>& step) {
  if (step.inputs.size() > most_parts) return std::nullopt;
  Builder builder{step.outputs[0].layout};
  std::size_t whole = builder.constant(0, compute_type(builder.grid.dtype));
  Shape starts(builder.grid.shape.size());
  for (const Value& part : step.inputs) {
    whole = builder.within(part, starts, whole);
    starts[step.op.dim] += part.layout.shape[step.op.dim];
  }
  return builder.writing(whole, step.outputs[0]);
}

std::optional<Formula> formula_for(const Match<Surround>& step) {
  if (std::ranges::any_of(step.op.region.steps, [](std::int64_t gap) { return gap != 1; })) return std::nullopt;
  Builder builder{step.outputs[0].layout};
  const Pointwise fill = filling(builder.grid.dtype, step.op.fill);
  const std::size_t around = builder.constant(*fill.constants[0], fill.compute);
  return builder.writing(builder.within(step.inputs[0], step.op.region.starts, around), step.outputs[0]);
}

Formula formula_for(const Match<Moments>& step) {
  return Moments::formula(step.inputs[0].layout,
                          {step.inputs[0].buffer, step.outputs[0].buffer, step.outputs[1].buffer});
}

template <class... Kinds>
std::optional<Formula> formula_among(const Rewriter& trace, StepId id) {
  std::optional<Formula> formula;
  const auto is_unfit = [&](const Value& value) {
    const std::size_t rank = value.layout.shape.size();
    return value.layout.numel() == 0 || rank > 12 || rank > trace.step(id).outputs[0].layout.shape.size();
  };
  const auto try_kind = [&](const auto& step) {
    if (step && std::ranges::none_of(step->inputs, is_unfit) && !is_unfit(step->outputs[0]))
      formula = formula_for(*step);
  };
  (try_kind(trace.as<Kinds>(id)), ...);
  return formula && settle(*formula) ? std::move(formula) : std::nullopt;
}

}  // namespace

std::optional<Formula> formula_of(const Rewriter& trace, StepId id) {
  const auto fused = trace.as<Fused>(id);
  if (!fused) return formula_among<Pointwise, Reduce, Moments, Cat, Surround>(trace, id);
  if (fused->op.formula().unless_equal) return std::nullopt;
  // The step may have been redirected since.
  Formula formula = fused->op.formula();
  auto input = fused->inputs.begin();
  for (Node& node : formula.nodes) {
    if (node.kind == Node::Kind::read) node.array.buffer = (input++)->buffer;
  }
  for (Node& node : formula.nodes) {
    if (!node.contraction) continue;
    Formula::Contraction contraction = *node.contraction;
    for (Formula::Contraction::Operand& operand : contraction.operands) operand.buffer = (input++)->buffer;
    node.contraction = std::make_shared<const Formula::Contraction>(std::move(contraction));
  }
  for (std::size_t k = 0; k < formula.outputs.size(); ++k) formula.outputs[k].array.buffer = fused->outputs[k].buffer;
  return formula;
}

Step step_of(const Rewriter& trace, const Formula& formula) {
  Step step{std::make_shared<const Fused>(formula)};
  const auto value_of = [&](const Formula::Array& array, DType type) {
    return Value{array.buffer, formula.layout_of(array, type, trace.device())};
  };
  for (const Node& node : formula.nodes) {
    if (node.kind == Node::Kind::read) step.inputs.push_back(value_of(node.array, node.type));
  }
  if (const Node* const node = formula.contracted()) {
    for (const auto& [buffer, layout] : node->contraction->operands) step.inputs.push_back({buffer, layout});
  }
  for (std::size_t k = 0; formula.unless_equal && k < 2; ++k)
    step.inputs.push_back({formula.unless_equal->at(k), dense({}, float32, trace.device())});
  for (const Formula::Output& output : formula.outputs) {
    step.outputs.push_back(value_of(output.array, formula.nodes[output.node].type));
    if (output.is_update && !step.reads(output.array.buffer)) step.inputs.push_back(step.outputs.back());
  }
  return step;
}

bool replace_by(Rewriter& trace, const std::vector<StepId>& old, const Formula& formula) {
  return trace.replace_steps(old, formula.outputs.empty() ? std::vector<Step>{} : std::vector{step_of(trace, formula)});
}

std::size_t add_node(Formula& formula, Node node) {
  // The copy of a read stays, since an output may overwrite what was read before another is written.
  if (node.kind == Node::Kind::map && node.function == Function::copy) {
    const Node& source = formula.nodes[node.operands[0]];
    if (source.kind >= Node::Kind::map && source.type == node.type) return node.operands[0];
  }
  const auto found = std::ranges::find(formula.nodes, node);
  if (found != formula.nodes.end()) return found - formula.nodes.begin();
  formula.nodes.push_back(std::move(node));
  return formula.nodes.size() - 1;
}

std::size_t Importer::operator()(std::size_t node) {
  if (known[node]) return *known[node];
  Node copy = from_.nodes[node];
  for (std::size_t& operand : copy.operands) operand = (*this)(operand);
  return known[node].emplace(add_node(to_, std::move(copy)));
}

void drop_unread_outputs(const Rewriter& trace, const std::vector<StepId>& old, Formula& formula) {
  const auto is_old = [&](StepId id) { return std::ranges::count(old, id) > 0; };
  std::erase_if(formula.outputs, [&](const Formula::Output& output) {
    const auto& [readers, writers] = trace.users(output.array.buffer);
    return trace.is_temporary({output.array.buffer}) && std::ranges::all_of(readers, is_old) &&
           std::ranges::all_of(writers, is_old);
  });
}

void prune(Rewriter& trace, StepId id, Formula formula) {
  const std::size_t outputs = formula.outputs.size();
  drop_unread_outputs(trace, {id}, formula);
  if (formula.outputs.size() < outputs && settle(formula)) replace_by(trace, {id}, formula);
}

bool settle(Formula& formula) {
  std::vector<Node>& nodes = formula.nodes;
  std::vector<bool> is_needed(nodes.size());
  for (const Formula::Output& output : formula.outputs) is_needed[output.node] = true;
  for (std::size_t n = nodes.size(); n-- > 0;) {
    for (const std::size_t operand : nodes[n].operands) is_needed[operand] = is_needed[operand] || is_needed[n];
  }
  std::vector<std::size_t> numbers(nodes.size());
  std::size_t kept = 0;
  for (std::size_t n = 0; n < nodes.size(); ++n) {
    if (!is_needed[n]) continue;
    for (std::size_t& operand : nodes[n].operands) operand = numbers[operand];
    std::swap(nodes[kept], nodes[n]);
    numbers[n] = kept++;
  }
  nodes.resize(kept);
  for (Formula::Output& output : formula.outputs) output.node = numbers[output.node];
  return kept == 0 || (kept <= most_nodes && formula.outputs.size() <= most_nodes && formula.arrange());
}

std::int64_t traffic_of(const Formula& formula) {
  std::int64_t bytes = 0;
  formula.for_each_array(
      [&](const Formula::Array& array, DType type) { bytes += Value{0, formula.layout_of(array, type)}.bytes(); });
  return bytes;
}

}  // namespace autograd::detail::passes
