#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "autograd/checkpoint.hpp"
#include "core/graph.hpp"
#include "core/modes.hpp"

namespace autograd::detail {

/// One call of `checkpoint`. The first run of its function records a graph as usual, whose nodes keep no tensors. When
/// one of them needs its own, the function runs again, and the nth node that then saves supplies the nth of the first.
class CheckpointFrame : public std::enable_shared_from_this<CheckpointFrame> {
 public:
  CheckpointFrame(CheckpointScope::Body body, TensorSpan arguments);

  /// The checkpoint whose function this thread is running, the innermost if there are several, or null.
  static CheckpointFrame* active() noexcept;

  /// To be called with each new node that has saved something.
  void intercept(Node& node);

  /// The tensors that `node` dropped.
  Tensors take(const Node& node);

  /// The state for the next random op: from `draw`, or in a second run the one that it had in the first.
  Tensor random_state(Device device, Tensor (*draw)(Device));

 private:
  friend class CheckpointScope;

  struct Argument {
    Saved saved;
    bool requires_grad;
  };

  struct Recomputed {
    std::string op;
    std::vector<Layout> inputs;
    std::optional<Tensors> tensors;  ///< Until they are taken.
  };

  void recompute();

  CheckpointScope::Body body_;
  std::vector<Argument> arguments_;
  Modes modes_ = modes();
  CheckpointFrame* outer_ = active();  ///< Valid only during the first run.
  std::size_t node_count_ = 0;
  Tensors random_states_;

  bool recomputing_ = false;
  std::size_t next_random_state_ = 0;
  std::vector<Recomputed> recomputed_;
};

}  // namespace autograd::detail
