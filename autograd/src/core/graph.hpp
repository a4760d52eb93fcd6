// The graph that `backward` walks.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/op.hpp"

namespace autograd::detail {

/// Where the gradient of an input goes: to an output of another node, to a leaf, or nowhere.
struct Edge {
  std::shared_ptr<Node> node{};
  std::size_t output = 0;
  Tensor leaf{};
};

/// One recorded use of an op. It owns the nodes before it. Saved tensors are detached, so it never owns itself.
struct Node {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  std::shared_ptr<const Op> op;
  const std::uint64_t serial = next_serial();
  std::size_t output_count = 0;
  std::vector<Edge> edges;
  std::vector<Layout> inputs;
  std::vector<bool> needs;
  Tensors saved;
  std::vector<std::uint64_t> saved_versions;
  bool released = false;  ///< Whether backward has freed the saved tensors.
};

/// Makes a node for this use of `op`, and hangs the differentiable outputs from it.
void record(std::shared_ptr<const Op> op, TensorSpan inputs, TensorSpan outputs, const std::vector<Result>& results);

/// Throws for a view whose base has been given a new history by a change in place.
void require_current_history(std::string_view op, const Tensor& tensor);

}  // namespace autograd::detail
