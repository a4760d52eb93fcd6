#include "core/checkpoint.hpp"

#include <algorithm>
#include <utility>

#include "core/view_history.hpp"

namespace autograd::detail {
namespace {

thread_local CheckpointFrame* current = nullptr;

[[noreturn]] void fail_to_repeat(std::string_view difference) {
  fail<Error>("checkpoint", "the function must do the same when it runs again, but {}", difference);
}

}  // namespace

CheckpointFrame::CheckpointFrame(CheckpointScope::Body body, TensorSpan arguments) : body_(std::move(body)) {
  for (const Tensor& argument : arguments) {
    if (argument.defined() && modes_.grad_enabled) refresh_history("checkpoint", argument);
    arguments_.push_back(argument.defined()
                             ? Argument{{argument.detach(), storage_of(argument).version}, argument.requires_grad()}
                             : Argument{});
  }
}

CheckpointFrame* CheckpointFrame::active() noexcept { return current; }

void CheckpointFrame::intercept(Node& node) {
  Tensors tensors;
  for (Saved& saved : node.saved) tensors.push_back(recomputing_ ? saved.tensor : std::exchange(saved.tensor, {}));
  if (recomputing_) {
    recomputed_.push_back({std::string{node.op->name()}, node.inputs, std::move(tensors)});
  } else {
    node.checkpoint = shared_from_this();
    node.place = node_count_++;
  }
}

Tensors CheckpointFrame::take(const Node& node) {
  if (node.place >= recomputed_.size() || !recomputed_[node.place].tensors) recompute();
  if (node.place >= recomputed_.size()) fail_to_repeat(fmt::format("it did not reach {}", node.op->name()));
  Recomputed& again = recomputed_[node.place];
  if (again.op != node.op->name() || again.tensors->size() != node.saved.size() ||
      !std::ranges::equal(again.inputs, node.inputs, {}, &Layout::shape, &Layout::shape)) {
    fail_to_repeat(fmt::format("{} of shape {} took the place of {} of shape {}", again.op, again.inputs[0].shape,
                               node.op->name(), node.inputs[0].shape));
  }
  return *std::exchange(again.tensors, std::nullopt);
}

Tensor CheckpointFrame::random_state(Device device, Tensor (*draw)(Device)) {
  if (recomputing_) {
    if (next_random_state_ == random_states_.size()) fail_to_repeat("it drew more random numbers");
    return random_states_[next_random_state_++];
  }
  const Override outer{current, outer_};
  return random_states_.emplace_back(draw(device));
}

void CheckpointFrame::recompute() {
  Tensors arguments;
  for (const auto& [saved, requires_grad] : arguments_) {
    require<Error>(!saved.tensor.defined() || storage_of(saved.tensor).version == saved.version, "checkpoint",
                   "argument {} has been changed in place since the function first ran", arguments.size());
    arguments.push_back(requires_grad ? saved.tensor.detach().requires_grad_() : saved.tensor);
  }
  recomputed_.clear();
  next_random_state_ = 0;
  const ModesGuard as_before{modes_};
  const Override innermost{current, this};
  const Override second_run{recomputing_, true};
  body_(arguments);
}

CheckpointScope::CheckpointScope(Body body, const std::vector<Tensor>& arguments)
    : checkpoint_(std::make_shared<CheckpointFrame>(std::move(body), arguments)) {
  current = checkpoint_.get();
}

CheckpointScope::~CheckpointScope() { current = checkpoint_->outer_; }

}  // namespace autograd::detail
