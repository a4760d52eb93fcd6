// The walk over the graph, for `backward` and `grad`.
#include <algorithm>
#include <functional>
#include <map>
#include <unordered_set>

#include "autograd/creation.hpp"
#include "autograd/gradients.hpp"
#include "autograd/math.hpp"
#include "core/graph.hpp"
#include "core/modes.hpp"
#include "core/view_history.hpp"
#include "grad/backward_observer.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/reduce/reduce.hpp"

namespace autograd {
namespace detail {
namespace {

/// Undoes the broadcasting and the promotion that an input went through.
Tensor fit(Tensor grad, const Layout& input) {
  if (grad.shape() == input.shape) return grad.to(input.dtype);
  const std::int64_t added = grad.dim() - std::ssize(input.shape);
  Shape dims;
  for (std::int64_t d = 0; d < grad.dim(); ++d) {
    if (d < added || grad.shape()[d] != input.shape[d - added]) dims.push_back(d);
  }
  return sum_as(grad, dims, {.keepdim = true}, input.dtype).reshape(input.shape);
}

void add_to(Tensor& total, Tensor grad) { total = total.defined() ? total + grad : std::move(grad); }

void accumulate(const Tensor& leaf, Tensor grad) {
  if (const Tensor total = leaf.grad(); total.defined()) {
    is_grad_enabled() ? leaf.set_grad(total + grad) : static_cast<void>(total.add_(grad));
    return;
  }
  // Later gradients are added in place, so this one must be nobody else's. Optimizers want it in the leaf's order.
  const Layout wanted = dense_like(layout_of(leaf));
  const bool unshared =
      grad.impl().use_count() == 1 && grad.impl()->storage.use_count() == 1 && !storage_of(grad).is_borrowed();
  leaf.set_grad(unshared && layout_of(grad).has_strides(wanted.strides) ? grad : copy_as(grad, wanted));
}

/// The tensors whose gradients `grad` returns, and the nodes that lead to them.
class Targets {
 public:
  Targets(TensorSpan inputs, TensorSpan roots) {
    for (const Tensor& input : inputs) totals_[key_of(edge_to(input))];
    for (const Node* node : ancestors(roots)) {
      if (std::ranges::any_of(node->edges, [&](const Edge& edge) { return wants(edge); })) leading_.insert(node);
    }
  }

  [[nodiscard]] bool passes(const Edge& edge) const { return leading_.contains(edge.node.get()); }
  [[nodiscard]] bool wants(const Edge& edge) const { return passes(edge) || totals_.contains(key_of(edge)); }

  /// The gradient so far of the target at `edge`, or null if there is no target.
  Tensor* total_at(const Edge& edge) {
    const auto found = totals_.find(key_of(edge));
    return found == totals_.end() ? nullptr : &found->second;
  }

 private:
  /// The serial number of a node or leaf, and the node's output.
  using Key = std::pair<std::uint64_t, std::size_t>;

  static Key key_of(const Edge& edge) {
    if (edge.node != nullptr) return {edge.node->serial, edge.output};
    const auto leaf = edge.leaf.lock();
    return {leaf != nullptr ? leaf->serial : 0, 0};
  }

  /// The nodes behind `roots`, the oldest first, without those that are too old to have used any target.
  [[nodiscard]] std::vector<const Node*> ancestors(TensorSpan roots) const {
    const std::uint64_t oldest_target = totals_.begin()->first.first;
    std::vector<const Node*> nodes;
    std::unordered_set<const Node*> seen;
    const auto visit = [&](const Node* node) {
      if (node != nullptr && node->serial > oldest_target && seen.insert(node).second) nodes.push_back(node);
    };
    for (const Tensor& root : roots) visit(root.impl()->producer.get());
    for (std::size_t next = 0; next < nodes.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows
      for (const Edge& edge : nodes[next]->edges) visit(edge.node.get());
    }
    std::ranges::sort(nodes, {}, &Node::serial);
    return nodes;
  }

  std::map<Key, Tensor> totals_;
  std::unordered_set<const Node*> leading_;
};

Modes modes_of_pass(BackwardOptions options) {
  Modes pass = modes();
  pass.grad_enabled = options.create_graph;
  pass.autocast_types = {};
  // A gradient may make a NaN and then mask it, so only what each returns is checked.
  pass.detect_anomaly = false;
  return pass;
}

/// A node is younger than all that feed it, so taking the youngest first sees each only when its gradient is whole.
class Sweep {
 public:
  /// With no `targets`, gradients go to the `grad` of every leaf.
  Sweep(BackwardOptions options, Targets* targets)
      : retains_(options.retain_graph.value_or(options.create_graph)),
        detects_anomaly_(is_anomaly_enabled()),
        modes_(modes_of_pass(options)),
        targets_(targets) {}

  void start(std::string_view op, const Tensor& root, const Tensor& gradient) {
    require<Error>(root.requires_grad(), op, "the tensor does not require grad: no leaf that does led to it");
    if (!gradient.defined()) {
      require(root.numel() == 1, op, "grad can be implicitly created only for scalar outputs, got shape {}",
              root.shape());
      return send(edge_to(root), ones_like(root));
    }
    require(gradient.shape() == root.shape() && gradient.device() == root.device(), op,
            "expected a gradient of shape {} on {}, got {} on {}", root.shape(), root.device(), gradient.shape(),
            gradient.device());
    send(edge_to(root), (is_grad_enabled() ? gradient : gradient.detach()).to(root.dtype()));
  }

  void finish() {
    while (!waiting_.empty()) visit(std::move(waiting_.extract(waiting_.begin()).mapped()));
    for (const auto& observer : observers_) observer->backward_ended(reached_);
  }

 private:
  struct Waiting {
    std::shared_ptr<Node> node;
    Tensors grads;
  };

  void send(const Edge& edge, Tensor grad) {
    if (targets_ != nullptr) {
      if (Tensor* const total = targets_->total_at(edge)) add_to(*total, grad);
      if (!targets_->passes(edge)) return;
    }
    if (edge.node == nullptr) {
      const Tensor leaf{edge.leaf.lock()};
      if (!leaf.defined() || !leaf.requires_grad()) return;
      if (!leaf.impl()->is_listed) unlisted_leaves.add(leaf.impl()->serial);
      if (!observers_.empty()) reached_.insert(leaf.impl().get());
      return accumulate(leaf, std::move(grad));
    }
    Waiting& waiting = waiting_[edge.node->serial];
    waiting.node = edge.node;
    waiting.grads.resize(edge.node->output_count);
    add_to(waiting.grads[edge.output], std::move(grad));
  }

  void visit(Waiting next) {
    Node& node = *next.node;
    std::vector<bool> needs = node.needs;
    for (std::size_t i = 0; targets_ != nullptr && i < needs.size(); ++i) needs[i] = targets_->wants(node.edges[i]);

    const bool watched = detects_anomaly_ && !has_nan(next.grads);
    Tensors grads = node.op->backward({next.grads, saved_tensors(next.node), node.inputs, needs});
    next.grads.clear();
    if (!retains_) node.release();

    for (std::size_t i = 0; i < grads.size(); ++i) {
      if (!needs[i] || !grads[i].defined()) continue;
      Tensor grad = fit(std::move(grads[i]), node.inputs[i]);
      require<Error>(!watched || !has_nan({&grad, 1}), "backward",
                     "the gradient of {} made a NaN, for its input {} of shape {}", node.op->name(), i, grad.shape());
      send(node.edges[i], std::move(grad));
    }
  }

  bool retains_;
  bool detects_anomaly_;
  ModesGuard modes_;
  Targets* targets_;
  std::vector<std::shared_ptr<BackwardObserver>> observers_ = backward_observers();
  BackwardObserver::Leaves reached_;
  std::map<std::uint64_t, Waiting, std::greater<>> waiting_;
};

}  // namespace
}  // namespace detail

void Tensor::backward(const Tensor& gradient, BackwardOptions options) const {
  detail::refresh_history("backward", *this);
  detail::unlisted_leaves = {};
  detail::Sweep sweep{options, nullptr};
  sweep.start("backward", *this, gradient);
  sweep.finish();
}

std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options) {
  using detail::require;
  const std::vector<Tensor>& given = options.grad_outputs;
  require(!outputs.empty() && !inputs.empty(), "grad", "expected at least one output and one input, got {} and {}",
          outputs.size(), inputs.size());
  require(given.empty() || given.size() == outputs.size(), "grad",
          "expected one of grad_outputs for each of the {} outputs, got {}", outputs.size(), given.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(inputs[i].requires_grad(), "grad", "input {} does not require grad", i);
  }

  for (const Tensor& output : outputs) detail::refresh_history("grad", output);
  detail::Targets targets{inputs, outputs};
  detail::Sweep sweep{{options.retain_graph, options.create_graph}, &targets};
  for (std::size_t i = 0; i < outputs.size(); ++i) sweep.start("grad", outputs[i], given.empty() ? Tensor{} : given[i]);
  sweep.finish();

  std::vector<Tensor> grads;
  for (const Tensor& input : inputs) {
    const Tensor& total = *targets.total_at(detail::edge_to(input));
    require<Error>(total.defined() || options.allow_unused, "grad",
                   "no output depends on input {}; set allow_unused if that is expected", grads.size());
    grads.push_back(total);
  }
  return grads;
}

}  // namespace autograd
