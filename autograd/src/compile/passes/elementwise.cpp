#include <algorithm>

#include "compile/passes/passes.hpp"
#include "ops/fused_pointwise.hpp"
#include "ops/pointwise.hpp"

namespace autograd::detail::passes {
namespace {

/// Keeps a generated kernel quick to compile, and its operands in registers.
constexpr std::size_t most_nodes = 64;

/// Elementwise steps over one shape, to which the inputs have been expanded.
struct Group {
  std::vector<Formula::Node> nodes;
  std::vector<Value> inputs;
  struct Output {
    std::size_t node = 0;
    Value value;
    bool in_place = false;
  };
  std::vector<Output> outputs;

  [[nodiscard]] const Shape& shape() const { return outputs[0].value.layout.shape; }

  std::size_t input(const Value& value) {
    const auto found = std::ranges::find_if(inputs, [&](const Value& known) { return same_value(known, value); });
    if (found != inputs.end()) return found - inputs.begin();
    inputs.push_back(value);
    return inputs.size() - 1;
  }
};

Value expanded(Value value, const Shape& shape) {
  Shape strides(shape.size());
  const std::size_t added = shape.size() - value.layout.shape.size();
  for (std::size_t d = added; d < shape.size(); ++d) {
    if (value.layout.shape[d - added] != 1) strides[d] = value.layout.strides[d - added];
  }
  value.layout.shape = shape;
  value.layout.strides = std::move(strides);
  return value;
}

std::optional<Group> group_of(const Rewriter& trace, StepId id) {
  Group group;
  if (const auto step = trace.as<Pointwise>(id)) {
    const Value& result = step->outputs[0];
    const auto has_more_dims = [&](const Value& in) { return in.layout.shape.size() > result.layout.shape.size(); };
    if (result.layout.numel() == 0 || std::ranges::any_of(step->inputs, has_more_dims)) return std::nullopt;
    Formula::Node node{step->op.function, step->op.compute, result.layout.dtype};
    for (int k = 0, next = 0; k < kernels::info(node.function).arity; ++k) {
      if (const auto& constant = step->op.constants[k]) {
        node.operands.emplace_back(*constant);
      } else {
        node.operands.emplace_back(Formula::Input{group.input(expanded(step->inputs[next++], result.layout.shape))});
      }
    }
    group.nodes = {node};
    group.outputs = {{0, result, step->op.in_place}};
  } else if (const auto fused = trace.as<FusedPointwise>(id)) {
    group.nodes = fused->op.nodes();
    group.inputs.assign(fused->inputs.begin(), fused->inputs.begin() + fused->op.read_count());
    for (std::size_t k = 0; k < fused->outputs.size(); ++k) {
      group.outputs.push_back({fused->op.outputs()[k].node, fused->outputs[k], !fused->op.outputs()[k].fresh});
    }
  } else {
    return std::nullopt;
  }
  return group;
}

/// The same work over another shape, if every operand has such a view.
std::optional<Group> reshaped(Group group, const Shape& shape) {
  if (product(shape, 0, std::ssize(shape)) != group.outputs[0].value.layout.numel()) return std::nullopt;
  const auto view = [&](Value& value) {
    std::optional<Shape> strides = view_strides(value.layout, shape);
    if (strides)
      value.layout = {shape, std::move(*strides), value.layout.offset, value.layout.dtype, value.layout.device};
    return strides.has_value();
  };
  const bool viewed =
      std::all_of(group.inputs.begin(), group.inputs.end(), view) &&
      std::all_of(group.outputs.begin(), group.outputs.end(), [&](auto& out) { return view(out.value); });
  return viewed ? std::optional{std::move(group)} : std::nullopt;
}

/// `first` and then `second`, unless one element's work would then depend on another's.
std::optional<Group> joined(Group first, const Group& second) {
  const std::size_t base = first.nodes.size();
  for (Formula::Node node : second.nodes) {
    for (Formula::Operand& operand : node.operands) {
      if (auto* earlier = std::get_if<Formula::Earlier>(&operand)) {
        earlier->node += base;
      } else if (const auto* input = std::get_if<Formula::Input>(&operand)) {
        const Value& value = second.inputs[input->index];
        const auto made = std::ranges::find_if(first.outputs, [&](auto& out) { return same_value(out.value, value); });
        operand = made != first.outputs.end() ? Formula::Operand{Formula::Earlier{made->node}}
                                              : Formula::Operand{Formula::Input{first.input(value)}};
      }
    }
    first.nodes.push_back(std::move(node));
  }
  for (const Group::Output& output : second.outputs) {
    const auto shares = [&](const Group::Output& other) { return other.value.buffer == output.value.buffer; };
    if (std::ranges::any_of(first.outputs, shares)) return std::nullopt;
    first.outputs.push_back({output.node + base, output.value, output.in_place});
  }
  for (const Group::Output& output : first.outputs) {
    for (const Value& input : first.inputs) {
      if (input.buffer == output.value.buffer && !same_value(input, output.value)) return std::nullopt;
    }
  }
  return first.nodes.size() <= most_nodes ? std::optional{std::move(first)} : std::nullopt;
}

/// Makes one step of two, and returns it.
std::optional<StepId> fuse(Rewriter& trace, StepId first_id, StepId second_id) {
  const std::optional<Group> first = group_of(trace, first_id);
  const std::optional<Group> second = group_of(trace, second_id);
  if (!first || !second) return std::nullopt;
  std::optional<Group> group;
  if (auto viewed = reshaped(*first, second->shape())) {
    group = joined(std::move(*viewed), *second);
  } else if (const auto other = reshaped(*second, first->shape())) {
    group = joined(*first, *other);
  }
  if (!group) return std::nullopt;
  std::erase_if(group->outputs, [&](const Group::Output& output) {
    return !output.in_place && trace.is_temporary(output.value) &&
           trace.readers(output.value) == std::vector{second_id};
  });
  if (group->outputs.empty()) return std::nullopt;

  std::vector<FusedPointwise::Output> outputs;
  std::vector<Value> inputs = group->inputs;
  for (const Group::Output& output : group->outputs) {
    outputs.push_back({output.node, output.in_place ? std::nullopt : std::optional{output.value.layout}});
    if (output.in_place) inputs.push_back(output.value);
  }
  const bool replaced = trace.replace({first_id, second_id}, [&](Draft& draft) {
    const Tensors results = draft.apply(FusedPointwise{group->nodes, outputs, group->inputs.size()}, inputs, {});
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (!group->outputs[k].in_place) draft.define(group->outputs[k].value, results[k]);
    }
  });
  return replaced ? std::optional{trace.newest()} : std::nullopt;
}

/// Fuses `id` with one of the steps that make its inputs.
std::optional<StepId> fuse_with_a_producer(Rewriter& trace, StepId id) {
  for (const Value& input : trace.step(id).inputs) {
    const auto producer = trace.producer<Op>(input);
    if (!producer) continue;
    if (const auto fused = fuse(trace, producer->id, id)) return fused;
  }
  return std::nullopt;
}

/// Whether the step changes one number in place that no other step uses.
bool is_counter(const Rewriter& trace, const Match<Pointwise>& step) {
  return step.op.in_place && step.outputs[0].layout.numel() == 1 && trace.readers(step.outputs[0]).size() == 1;
}

}  // namespace

void fuse_elementwise(Rewriter& trace) {
  trace.for_each<Pointwise>([&](const Match<Pointwise>& step) {
    for (std::optional id = step.id; id;) id = fuse_with_a_producer(trace, *id);
  });
  std::optional<StepId> counters;
  trace.for_each<Pointwise>([&](const Match<Pointwise>& step) {
    if (is_counter(trace, step))
      counters = (counters ? fuse(trace, *counters, step.id) : std::nullopt).value_or(step.id);
  });
}

}  // namespace autograd::detail::passes
