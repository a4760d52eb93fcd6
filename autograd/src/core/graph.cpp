#include "core/graph.hpp"

#include <algorithm>

#include "autograd/modes.hpp"
#include "core/checkpoint.hpp"

namespace autograd::detail {
namespace {

Saved save(const Tensor& tensor, const std::shared_ptr<Node>& node, TensorSpan inputs) {
  if (!tensor.defined()) return {};
  Saved saved{tensor.detach(), storage_of(tensor).version};
  if (tensor.impl()->producer == node) {
    saved.origin = Saved::Origin::output;
    saved.index = tensor.impl()->output;
  } else if (const auto input = std::ranges::find(inputs, tensor.impl(), &Tensor::impl);
             input != inputs.end() && tensor.requires_grad()) {
    saved.origin = Saved::Origin::input;
    saved.index = input - inputs.begin();
  }
  return saved;
}

Tensor with_history(const Tensor& values, const Edge& edge) {
  if (auto leaf = edge.leaf.lock()) return Tensor{std::move(leaf)};
  if (edge.node == nullptr) return values;
  Tensor tensor = values.detach();
  TensorImpl& impl = *tensor.impl();
  impl.requires_grad = true;
  impl.producer = edge.node;
  impl.output = edge.output;
  return tensor;
}

}  // namespace

// Left to its members, each node would destroy the next from inside its own destructor, as deep as the graph is long.
Node::~Node() {
  std::vector<std::shared_ptr<Node>> orphans;
  const auto adopt = [&](Node& node) {
    for (Edge& edge : node.edges) {
      if (edge.node != nullptr) orphans.push_back(std::move(edge.node));
    }
  };
  adopt(*this);
  while (!orphans.empty()) {
    const std::shared_ptr<Node> node = std::move(orphans.back());
    orphans.pop_back();
    if (node.use_count() == 1) adopt(*node);
  }
}

void Node::release() {
  released = released || !saved.empty();
  spent = true;
  saved.clear();
  checkpoint.reset();
}

Edge edge_to(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  if (!impl.requires_grad) return {};
  if (impl.producer == nullptr) return {.leaf = tensor.impl()};
  return {impl.producer, impl.output};
}

void record(std::shared_ptr<const Op> op, TensorSpan inputs, TensorSpan outputs, const std::vector<Result>& results) {
  std::shared_ptr<Node> node;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!results[i].differentiable || !is_floating_point(outputs[i].dtype())) continue;
    if (node == nullptr) node = std::make_shared<Node>();
    TensorImpl& output = *outputs[i].impl();
    output.requires_grad = true;
    output.producer = node;
    output.output = i;
  }
  if (node == nullptr) return;

  node->op = std::move(op);
  node->output_count = outputs.size();
  node->edges.reserve(inputs.size());
  node->inputs.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    node->edges.push_back(edge_to(input));
    node->inputs.push_back(layout_of(input));
    node->needs.push_back(input.requires_grad());
  }

  const Tensors kept = node->op->save(inputs, outputs, node->needs);
  if (kept.empty()) return;
  node->saved.reserve(kept.size());
  for (const Tensor& tensor : kept) node->saved.push_back(save(tensor, node, inputs));
  if (CheckpointFrame* const checkpoint = CheckpointFrame::active()) checkpoint->intercept(*node);
}

Tensors saved_tensors(const std::shared_ptr<Node>& node) {
  require<Error>(!node->released, "backward",
                 "trying to backward through the graph a second time: the first freed the tensors saved by {}; give it "
                 "retain_graph",
                 node->op->name());
  Tensors tensors = node->checkpoint != nullptr ? node->checkpoint->take(*node) : Tensors(node->saved.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Saved& saved = node->saved[i];
    Tensor& tensor = tensors[i];
    if (node->checkpoint == nullptr) tensor = saved.tensor;
    if (!tensor.defined()) continue;
    require<Error>(storage_of(tensor).version == saved.version, "backward",
                   "a {} tensor of shape {} that {} saved for its gradient has since been changed in place",
                   tensor.dtype(), tensor.shape(), node->op->name());
    if (!is_grad_enabled() || saved.origin == Saved::Origin::constant) continue;
    tensor =
        with_history(tensor, saved.origin == Saved::Origin::input ? node->edges[saved.index] : Edge{node, saved.index});
  }
  return tensors;
}

}  // namespace autograd::detail
