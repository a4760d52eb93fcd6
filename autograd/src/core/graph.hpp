// The graph that `backward` walks.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/op.hpp"

namespace autograd::detail {

class CheckpointFrame;

/// Where the gradient of an input goes: to an output of another node, to a leaf, or nowhere.
struct Edge {
  std::shared_ptr<Node> node{};
  std::size_t output = 0;
  std::weak_ptr<TensorImpl> leaf{};  ///< Weak, since the leaf's `grad` may own this graph.
};

/// A tensor that a gradient will read. It is detached, so that no node owns itself, and remembers where its history is.
struct Saved {
  enum class Origin : std::uint8_t { constant, input, output };

  Tensor tensor{};
  std::uint64_t version = 0;
  Origin origin = Origin::constant;
  std::size_t index = 0;  ///< Among the node's inputs or outputs.
};

/// One recorded use of an op. It owns the nodes before it.
struct Node {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// Frees what was saved.
  void release();

  std::shared_ptr<const Op> op;
  const std::uint64_t serial = next_serial();
  std::size_t output_count = 0;
  std::vector<Edge> edges;
  std::vector<Layout> inputs;
  std::vector<bool> needs;
  std::vector<Saved> saved;
  bool released = false;  ///< Whether it has freed anything that it saved.
  bool spent = false;     ///< Whether a backward pass that keeps no graph has been through it.

  std::shared_ptr<CheckpointFrame>
      checkpoint;         ///< If set, the tensors of `saved` were dropped, and it makes them again.
  std::size_t place = 0;  ///< Among the nodes of that checkpoint.
};

Edge edge_to(const Tensor& tensor);

/// Makes a node for this use of `op`, and hangs the differentiable outputs from it.
void record(std::shared_ptr<const Op> op, TensorSpan inputs, TensorSpan outputs, const std::vector<Result>& results);

/// What `node` saved, with its history if gradients are being recorded. Throws if it has been freed or changed.
Tensors saved_tensors(const std::shared_ptr<Node>& node);

}  // namespace autograd::detail
