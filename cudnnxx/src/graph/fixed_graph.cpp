#include "graph/fixed_graph.hpp"

#include "base/layouts.hpp"
#include "graph/lowering.hpp"

namespace cudnnxx::detail::builder {

FixedGraph::FixedGraph(std::size_t slots) { program_->slots.resize(slots, {"", Edge{0}.layout()}); }

Edge FixedGraph::add(const Tensor& tensor) {
  program_->tensors.push_back(tensor);
  return {program_, program_->tensors.size() - 1};
}

Edge FixedGraph::input(std::size_t slot, const Layout& layout, Storage storage) { return add({layout, storage, slot}); }

Edge FixedGraph::constant(double value, cudnnDataType_t type) {
  return add({packed(type, Order::channels_first, {1}, Alignment{size_of(type)}), Storage::constant, 0, value});
}

Edge FixedGraph::output(std::size_t slot, const Layout& layout, const Edge& result) {
  program_->tensors[result.id] = {layout, Storage::operand, slot};
  return result;
}

Edge FixedGraph::as(const Layout& layout, const Edge& result) {
  program_->tensors[result.id].layout = layout;
  return result;
}

Edge FixedGraph::ragged(const Edge& x, const Edge& starts) {
  program_->tensors[x.id].starts = starts.id;
  return x;
}

void FixedGraph::drop(const Edge& result) { program_->tensors[result.id].storage = Storage::dropped; }

void FixedGraph::widen_numbers() {
  for (Tensor& tensor : program_->tensors) {
    if (tensor.is_number())
      tensor.layout = packed(CUDNN_DATA_DOUBLE, Order::channels_first, {1}, Alignment{sizeof(double)});
  }
}

std::vector<Candidate> FixedGraph::candidates(const Target& target, Search search) const {
  Program program = *program_;
  // Or the axes of a graph that is all pointwise would be merged.
  for (Node& node : program.nodes) node.axes = std::max(node.axes, Axes::fixed);
  return cudnn_candidates(program, target, search);
}

}  // namespace cudnnxx::detail::builder
