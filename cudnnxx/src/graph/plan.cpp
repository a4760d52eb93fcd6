// Lowers a program to cuDNN's graph and hands it to the planner.

#include <algorithm>
#include <array>

#include <cudnnxx/batch_norm/plan.hpp>

#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "graph/arrangement.hpp"
#include "graph/program.hpp"
#include "graph/safety.hpp"
#include "planner/checks.hpp"
#include "planner/planner.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::builder {

namespace {

bool is_used(const Program& program, std::size_t tensor) {
  return program.tensors[tensor].storage != Storage::none || program.uses(tensor) > 0;
}

void validate(const Program& program, Location where) {
  require(!program.nodes.empty(), where, "the graph has no output");
  for (const Node& node : program.nodes) {
    require(std::ranges::any_of(node.results, [&](std::size_t id) { return is_used(program, id); }), where,
            "the result of {} is neither used nor an output, in {}", node.name, program.to_string());
  }
  for (std::size_t id = 0; id < program.tensors.size(); ++id) {
    if (const Tensor& tensor = program.tensors[id]; tensor.storage == Storage::updated) {
      require(program.uses(id) == 1, where, "{} must be updated by one operation, but {} do",
              program.slots[tensor.slot].name, program.uses(id));
    }
  }
}

/// cuDNN's operations convert their own results, and its engines match patterns that have no separate conversion.
/// So an operation takes over the cast that follows it, unless that would change a value that something else reads
/// or skip a rounding.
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

class Lowering final : Site {
 public:
  explicit Lowering(const Program& program)
      : program_{program},
        arrangement_{program},
        descriptors_(program.tensors.size()),
        operands_{Ref::to_slots(program.slots.size())} {
    for (const Node& node : program.nodes) {
      node_ = &node;
      graph_.add(node.lower(*this));
    }
  }

  [[nodiscard]] std::vector<Candidate> candidates(const Target& target, Search search) const {
    const bool float_factors = std::ranges::any_of(program_.nodes, [&](const Node& node) {
      return node.multiplies && program_.tensors[node.inputs[0]].layout.type() == CUDNN_DATA_FLOAT;
    });
    std::vector<Candidate> found = graph_.candidates(target, search, float_factors);
    // cuDNN's float matrix products round to TF32 even where the engine's notes do not say so.
    const bool has_matmul = std::ranges::any_of(
        program_.nodes, [](const Node& node) { return node.multiplies && node.axes != Axes::images; });
    for (Candidate& candidate : found) {
      if (float_factors && has_matmul) {
        candidate.numerics.tensor_cores = candidate.numerics.tf32 = true;
      }
    }
    for (const Node& node : program_.nodes) {
      if (node.distrusts) std::erase_if(found, node.distrusts);
    }
    if (operands_.size() == program_.slots.size()) return found;
    for (Candidate& candidate : found) {
      candidate = wrapped(candidate, [temporaries = temporaries_, operands = operands_](SharedExecutable engine) {
        auto sequence = std::make_shared<Sequence>(temporaries);
        sequence->add(std::move(engine), operands);
        return sequence;
      });
    }
    return found;
  }

 private:
  Descriptor input(std::size_t index) override { return descriptor(node_->inputs[index]); }
  Descriptor result(std::size_t index) override { return descriptor(node_->results[index]); }
  Descriptor update(std::size_t input) override { return describe(node_->inputs[input]); }
  Descriptor integer(std::int64_t value) override {
    return graph_.constant(static_cast<double>(value), CUDNN_DATA_INT64, arrangement_.of(first_result()).rank());
  }
  [[nodiscard]] bool is_used(std::size_t result) const override {
    return builder::is_used(program_, node_->results[result]);
  }
  [[nodiscard]] int axis(int axis) const override { return arrangement_.position(first_result(), axis); }

  [[nodiscard]] const Layout& first_result() const { return program_.tensors[node_->results[0]].layout; }

  Descriptor descriptor(std::size_t id) {
    if (!descriptors_[id]) descriptors_[id] = describe(id);
    return *descriptors_[id];
  }

  Descriptor describe(std::size_t id) {
    const Tensor& tensor = program_.tensors[id];
    if (tensor.is_number()) {
      const int rank = arrangement_.of(first_result()).rank();
      if (tensor.storage == Storage::constant) return graph_.constant(tensor.constant, tensor.layout.type(), rank);
      return graph_.host_operand(tensor.slot, packed(tensor.layout.type(), Order::channels_first,
                                                     std::vector<std::int64_t>(rank, 1), tensor.layout.alignment()));
    }
    const Layout layout = arrangement_.of(tensor.layout);
    if (tensor.storage != Storage::none) return graph_.operand(tensor.slot, layout);
    if (program_.uses(id) > 0) return graph_.intermediate(layout);
    require(operands_.size() < max_slots, Location::current(), "the graph has more than {} operands", max_slots);
    operands_.push_back(temporaries_.temporary(layout.size_bytes()));
    return graph_.operand(operands_.size() - 1, layout);
  }

  const Program& program_;
  const Node* node_ = nullptr;
  Arrangement arrangement_;
  backend::Graph graph_;
  std::vector<std::optional<Descriptor>> descriptors_;
  /// The program's slots, then the results that nothing uses.
  std::vector<Ref> operands_;
  Sequence temporaries_;
};

}  // namespace

Problem problem_of(const Program& program, Location where) {
  validate(program, where);
  const auto folded = std::make_shared<const Program>(without_casts(program));
  const auto candidates = [folded](const Target& target, Search search) -> std::vector<Candidate> {
    try {
      refuse_if_unsafe(*folded);
      return Lowering{*folded}.candidates(target, search);
    } catch (const Error& error) {
      // Every node has been validated, so a parameter that cuDNN calls bad is one that it does not support.
      const int category = CUDNN_STATUS_CATEGORY(error.status());
      if (category != CUDNN_STATUS_BAD_PARAM && category != CUDNN_STATUS_NOT_SUPPORTED) throw;
      return {{.name = "graph", .build = [error]() -> SharedExecutable { throw Error{error}; }}};
    }
  };
  return {folded->to_string(), folded->slots, candidates};
}

SharedPlan plan_graph(HandleView handle, const Builder& graph, const Policy& policy, Location where) {
  return make_plan(handle, problem_of(graph.program(where), where), policy, where);
}

SharedPlan try_plan_graph(HandleView handle, const Builder& graph, const Policy& policy, Location where) try {
  return plan_graph(handle, graph, policy, where);
} catch (const NotSupported&) {
  return nullptr;
}

BoundPlan::BoundPlan(SharedPlan state, const Builder& graph)
    : Plan{std::move(state)},
      readers_{graph.program(Location::current()).readers},
      averaging_factors_{graph.program(Location::current()).averaging_factors} {}
BoundPlan::BoundPlan(const BoundPlan& other) = default;
BoundPlan& BoundPlan::operator=(const BoundPlan& other) = default;
BoundPlan::~BoundPlan() = default;

void BoundPlan::read_and_run(HandleView handle, const void* operands, DeviceSpan<std::byte> workspace,
                             Location where) const {
  std::array<Memory, max_slots> memory;
  std::ranges::transform(readers_, memory.begin(), [&](Reader read) { return read(operands); });
  for (const std::size_t slot : averaging_factors_) {
    check_averaging_factor(*static_cast<const float*>(memory[slot].data), where);
  }
  run(handle, std::span{memory}.first(readers_.size()), workspace, where);
}

}  // namespace cudnnxx::detail::builder
