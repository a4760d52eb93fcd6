#include "graph/lowering.hpp"

#include <algorithm>

#include "base/layouts.hpp"
#include "graph/arrangement.hpp"
#include "planner/checks.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::builder {

namespace {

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
  [[nodiscard]] bool is_used(std::size_t result) const override { return program_.is_used(node_->results[result]); }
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
    const auto starts = tensor.starts ? std::optional{descriptor(*tensor.starts)} : std::nullopt;
    if (tensor.storage == Storage::dropped) return graph_.intermediate(layout);
    if (tensor.storage != Storage::none) return graph_.operand(tensor.slot, layout, starts);
    if (program_.uses(id) > 0) return graph_.intermediate(layout, starts);
    require(operands_.size() < max_slots, "the graph has more than {} operands", max_slots);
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

std::optional<Subject> epilogue_of(const Program& program) {
  const Node& first = program.nodes[0];
  if (first.kind() != "convolve" || program.nodes.size() == 1) return std::nullopt;
  Epilogue epilogue{program.tensors[first.inputs[1]].layout};
  for (const Node& node : std::span{program.nodes}.subspan(1)) {
    epilogue.kinds.push_back(node.kind());
    for (const std::size_t id : node.inputs) {
      const Tensor& tensor = program.tensors[id];
      epilogue.has_numbers |= tensor.is_number();
      epilogue.is_aligned &= tensor.storage != Storage::operand || tensor.layout.alignment() == Alignment{};
    }
  }
  return epilogue;
}

}  // namespace

std::optional<Subject> subject_of(const Program& program, const Node& node) {
  const auto layout = [&](std::size_t id) { return program.tensors[id].layout; };
  if (node.kind() == "convolve_backward_filter") {
    ConvolutionProblem problem = std::get<ConvolutionProblem>(*node.subject);
    problem.filter = layout(node.results[0]);
    return problem;
  }
  if (node.kind() != "matmul") return node.subject;
  const Layout last = layout(program.nodes.back().results[0]);
  return MatrixProduct{layout(node.inputs[0]), layout(node.inputs[1]),
                       last.rank() >= 2 ? last : layout(node.results[0])};
}

std::vector<Candidate> cudnn_candidates(const Program& program, const Target& target, Search search) try {
  std::function list = [&] { return Lowering{program}.candidates(target, search); };
  const auto vet = [&](const std::optional<Subject>& subject) {
    if (subject) list = [&target, subject, unvetted = list] { return vetted(*subject, target, unvetted); };
  };
  for (const Node& node : program.nodes) vet(subject_of(program, node));
  vet(epilogue_of(program));
  return list();
} catch (const Error& error) {
  // Every node has been validated, so a parameter that cuDNN calls bad is one that it does not support.
  const int category = CUDNN_STATUS_CATEGORY(error.status());
  if (category != CUDNN_STATUS_BAD_PARAM && category != CUDNN_STATUS_NOT_SUPPORTED) throw;
  return {refusal(std::string{error.message()})};
}

}  // namespace cudnnxx::detail::builder
