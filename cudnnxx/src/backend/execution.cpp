// Runs one of cuDNN's execution plans.

#include <algorithm>

#include "backend/engines.hpp"

namespace cudnnxx::detail::backend {

namespace {

class ExecutionPlan final : public Executable {
 public:
  ExecutionPlan(std::shared_ptr<BuiltPlan> built, std::vector<Graph::Binding> bindings)
      : built_{std::move(built)},
        workspace_size_{
            static_cast<std::size_t>(built_->plan.get<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE))},
        bindings_{std::move(bindings)} {
    for (Graph::Binding& binding : bindings_) {
      ids_.push_back(binding.id);
      pointers_.push_back(binding.value.data());
    }
  }

  void run(cudnnHandle_t handle, Pointers operands, void* workspace) const override {
    const std::scoped_lock lock{built_->mutex};
    if (bind(operands, workspace)) pack_.reset();
    if (!pack_) pack_ = make_pack();
    check(cudnnBackendExecute(handle, built_->plan.native(), pack_.get()), "running a cuDNN engine");
  }

  [[nodiscard]] std::size_t workspace_size() const override { return workspace_size_; }

 private:
  using Pack = Owner<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

  /// Records the run's pointers, and says whether the last run's variant pack is out of date.
  bool bind(Pointers operands, void* workspace) const {
    bool changed = std::exchange(workspace_, workspace) != workspace;
    for (std::size_t i = 0; i < bindings_.size(); ++i) {
      if (const auto& slot = bindings_[i].slot) {
        changed |= std::exchange(pointers_[i], operands[*slot]) != operands[*slot] || bindings_[i].on_host;
      }
    }
    return changed;
  }

  // Not a Descriptor, whose shared state would cost an allocation on the path of every run.
  Pack make_pack() const {
    constexpr std::string_view action = "binding the operands";
    cudnnBackendDescriptor_t raw = nullptr;
    check(cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &raw), action);
    Pack pack{raw};
    const auto count = static_cast<std::int64_t>(ids_.size());
    check(cudnnBackendSetAttribute(raw, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids_.data()),
          action);
    check(cudnnBackendSetAttribute(raw, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
                                   pointers_.data()),
          action);
    check(cudnnBackendSetAttribute(raw, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace_),
          action);
    check(cudnnBackendFinalize(raw), action);
    return pack;
  }

  std::shared_ptr<BuiltPlan> built_;
  std::size_t workspace_size_;
  std::vector<Graph::Binding> bindings_;
  std::vector<std::int64_t> ids_;

  mutable std::vector<void*> pointers_;
  mutable void* workspace_ = nullptr;
  mutable Pack pack_;
};

}  // namespace

SharedExecutable executable_of(std::shared_ptr<BuiltPlan> built, std::vector<Graph::Binding> bindings) {
  return std::make_shared<ExecutionPlan>(std::move(built), std::move(bindings));
}

}  // namespace cudnnxx::detail::backend
