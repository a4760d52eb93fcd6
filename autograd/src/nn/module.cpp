#include "autograd/nn/module.hpp"

#include <unordered_set>

#include "autograd/modes.hpp"
#include "compile/recorder.hpp"
#include "core/check.hpp"

namespace autograd::nn {

/// Collects the tensors and modules of a tree in PyTorch's order: a module's own tensors before its children's.
class Module::Walk final : public Members {
 public:
  // `members` takes children by reference so that `train` can reach them; a walk itself changes nothing.
  explicit Walk(const Module& root) { enter(const_cast<Module&>(root), ""); }

  StateDict parameters;  ///< Shared ones only under their first key.
  StateDict tensors;
  std::vector<Module*> modules;

  void parameter(std::string_view name, const Tensor& tensor) override {
    buffer(name, tensor);
    if (tensor.defined() && seen_.insert(tensor.impl().get()).second) parameters.insert_or_assign(key(name), tensor);
  }

  void buffer(std::string_view name, const Tensor& tensor) override {
    if (!tensor.defined()) return;
    detail::require(!tensors.contains(key(name)), "members", "two tensors are named '{}'", key(name));
    tensors.insert_or_assign(key(name), tensor);
  }

  void module(std::string_view name, Module& child) override { children_.emplace_back(key(name) + ".", &child); }

 private:
  [[nodiscard]] std::string key(std::string_view name) const { return prefix_ + std::string{name}; }

  void enter(Module& module, std::string prefix) {
    modules.push_back(&module);
    prefix_ = std::move(prefix);
    module.members(*this);
    for (auto& [child_prefix, child] : std::exchange(children_, {})) enter(*child, std::move(child_prefix));
  }

  std::string prefix_;
  std::vector<std::pair<std::string, Module*>> children_;
  std::unordered_set<const void*> seen_;
};

namespace {

/// Gives each tensor, and its gradient, the memory that `convert` returns. Nothing changes unless all succeed.
template <class Convert>
void rebind(const StateDict& tensors, const Convert& convert) {
  detail::require<Error>(detail::Recorder::active() == nullptr, "to", "a module cannot be moved inside compile()");
  std::vector<std::pair<Tensor, Tensor>> converted;
  for (const auto& [name, tensor] : tensors) {
    const Tensor grad = tensor.grad();
    converted.emplace_back(convert(tensor.detach()), grad.defined() ? convert(grad) : grad);
  }
  auto next = converted.begin();
  for (const auto& [name, tensor] : tensors) {
    const auto& [value, grad] = *next++;
    detail::TensorImpl& impl = *tensor.impl();
    impl.is_view = impl.is_view && impl.storage == value.impl()->storage;
    impl.storage = value.impl()->storage;
    impl.layout = value.impl()->layout;
    impl.grad = grad;
  }
}

}  // namespace

StateDict Module::named_parameters() const { return Walk{*this}.parameters; }

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> list;
  for (const auto& [name, tensor] : named_parameters()) list.push_back(tensor);
  return list;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, tensor] : Walk{*this}.tensors) state.insert_or_assign(name, tensor.detach());
  return state;
}

void Module::load_state_dict(const StateDict& state) {
  const StateDict own = Walk{*this}.tensors;
  std::vector<std::string> problems;
  for (const auto& [name, tensor] : own) {
    if (!state.contains(name)) {
      problems.push_back(fmt::format("missing key '{}'", name));
    } else if (state.at(name).shape() != tensor.shape()) {
      problems.push_back(
          fmt::format("key '{}' has shape {}, expected {}", name, state.at(name).shape(), tensor.shape()));
    }
  }
  for (const auto& [name, tensor] : state) {
    if (!own.contains(name)) problems.push_back(fmt::format("unexpected key '{}'", name));
  }
  detail::require(problems.empty(), "load_state_dict", "the state does not fit the module:\n  {}",
                  fmt::to_string(fmt::join(problems, "\n  ")));

  const NoGradGuard no_grad;
  for (const auto& [name, tensor] : own) tensor.copy_(state.at(name));
}

void Module::to(Device device) {
  rebind(Walk{*this}.tensors, [&](const Tensor& tensor) { return tensor.to(device); });
}

void Module::to(DType dtype) {
  detail::require(is_floating_point(dtype), "to", "expected a floating-point type for a module, got {}", dtype);
  rebind(Walk{*this}.tensors,
         [&](const Tensor& tensor) { return is_floating_point(tensor.dtype()) ? tensor.to(dtype) : tensor; });
}

void Module::train(bool mode) {
  for (Module* const module : Walk{*this}.modules) module->training_.set(mode);
}

void Module::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

}  // namespace autograd::nn
