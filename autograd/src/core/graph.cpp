#include "core/graph.hpp"

#include <functional>
#include <map>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "core/modes.hpp"
#include "ops/copy.hpp"

namespace autograd {
namespace detail {
namespace {

Edge edge_to(const Tensor& tensor) {
  if (!tensor.requires_grad()) return {};
  if (tensor.is_leaf()) return {.leaf = tensor};
  return {tensor.impl()->producer, tensor.impl()->output};
}

/// Undoes the broadcasting and the promotion that an input went through.
Tensor fit(Tensor grad, const Layout& input) {
  if (grad.shape() != input.shape) {
    const std::int64_t added = grad.dim() - std::ssize(input.shape);
    Shape dims;
    for (std::int64_t d = 0; d < grad.dim(); ++d) {
      if (d < added || grad.shape()[d] != input.shape[d - added]) dims.push_back(d);
    }
    grad = grad.sum(dims, {.keepdim = true}).reshape(input.shape);
  }
  return grad.to(input.dtype);
}

void accumulate(const Tensor& leaf, Tensor grad) {
  if (const Tensor total = leaf.grad(); total.defined()) {
    total.add_(grad);
    return;
  }
  // Later gradients are added in place, so this one must be nobody else's. Optimizers want it in the leaf's order.
  const Layout wanted = dense_like(layout_of(leaf));
  const bool unshared = grad.impl().use_count() == 1 && grad.impl()->storage.use_count() == 1;
  leaf.set_grad(unshared && layout_of(grad).has_strides(wanted.strides) ? std::move(grad) : copy_as(grad, wanted));
}

void require_saved_tensors(const Node& node) {
  require<Error>(!node.released, "backward",
                 "trying to backward through the graph a second time: the first freed the tensors saved by {}",
                 node.op->name());
  for (std::size_t i = 0; i < node.saved.size(); ++i) {
    const Tensor& saved = node.saved[i];
    if (!saved.defined()) continue;
    require<Error>(storage_of(saved).version == node.saved_versions[i], "backward",
                   "a {} tensor of shape {} that {} saved for its gradient has since been changed in place",
                   saved.dtype(), saved.shape(), node.op->name());
  }
}

/// A node is younger than all that feed it, so taking the youngest first sees each only when its gradient is whole.
class Sweep {
 public:
  void send(const Edge& edge, Tensor grad) {
    if (edge.leaf.defined()) return accumulate(edge.leaf, std::move(grad));
    Waiting& waiting = waiting_[edge.node->serial];
    waiting.node = edge.node;
    waiting.grads.resize(edge.node->output_count);
    Tensor& total = waiting.grads[edge.output];
    total = total.defined() ? total + grad : std::move(grad);
  }

  void finish() {
    while (!waiting_.empty()) {
      Waiting next = std::move(waiting_.extract(waiting_.begin()).mapped());
      Node& node = *next.node;
      require_saved_tensors(node);
      Tensors grads = node.op->backward({next.grads, node.saved, node.inputs, node.needs});
      next.grads.clear();
      node.released = !node.saved.empty();
      node.saved.clear();
      for (std::size_t i = 0; i < grads.size(); ++i) {
        if (!node.needs[i] || !grads[i].defined()) continue;
        Tensor grad = fit(std::move(grads[i]), node.inputs[i]);
        send(node.edges[i], std::move(grad));
      }
    }
  }

 private:
  struct Waiting {
    std::shared_ptr<Node> node;
    Tensors grads;
  };

  std::map<std::uint64_t, Waiting, std::greater<>> waiting_;
};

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

  node->output_count = outputs.size();
  for (const Tensor& input : inputs) {
    node->edges.push_back(edge_to(input));
    node->inputs.push_back(layout_of(input));
    node->needs.push_back(input.requires_grad());
  }
  node->saved = op->save(inputs, outputs, node->needs);
  for (Tensor& saved : node->saved) {
    if (saved.defined()) saved = saved.detach();
    node->saved_versions.push_back(saved.defined() ? storage_of(saved).version : 0);
  }
  node->op = std::move(op);
}

void require_current_history(std::string_view op, const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  require<Error>(!impl.is_view || impl.rewrites_seen == impl.storage->rewrites, op,
                 "this view was taken before its base was changed in place, so its gradient would be wrong; take the "
                 "view again");
}

}  // namespace detail

void Tensor::backward(const Tensor& gradient, BackwardOptions /*options*/) const {
  using detail::require;
  require<Error>(requires_grad(), "backward", "the tensor does not require grad: no leaf that does led to it");
  detail::require_current_history("backward", *this);
  if (gradient.defined()) {
    require(gradient.shape() == shape() && gradient.device() == device(), "backward",
            "expected a gradient of shape {} on {}, got {} on {}", shape(), device(), gradient.shape(),
            gradient.device());
  } else {
    require(numel() == 1, "backward", "grad can be implicitly created only for scalar outputs, got shape {}", shape());
  }

  const NoGradGuard no_grad;
  const AutocastGuard no_autocast{device(), {.enabled = false}};
  detail::Sweep sweep;
  sweep.send(detail::edge_to(*this), gradient.defined() ? gradient.detach().to(dtype()) : ones_like(*this));
  sweep.finish();
}

}  // namespace autograd
