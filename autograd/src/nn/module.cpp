#include "autograd/nn/module.hpp"

#include <unordered_set>

#include "core/check.hpp"
#include "core/tracing.hpp"
#include "nn/restore.hpp"

namespace autograd::nn {

/// Collects the tensors and modules of a tree in PyTorch's order: a module's own tensors before its children's.
class Module::Walk final : public Members {
 public:
  // `members` takes children by reference so that `train` can reach them; a walk itself changes nothing.
  explicit Walk(const Module& root) { enter(const_cast<Module&>(root), ""); }

  StateDict parameters;  ///< A shared tensor is here, or in `buffers`, only under its first key.
  StateDict buffers;
  StateDict saved;
  std::vector<std::pair<std::string, Module*>> parents_first;
  std::vector<Module*> children_first;

  void parameter(std::string_view name, const Tensor& tensor) override { add(parameters, name, tensor, true); }

  void buffer(std::string_view name, const Tensor& tensor, BufferOptions options) override {
    add(buffers, name, tensor, options.persistent);
  }

  void module(std::string_view name, Module& child) override { children_.emplace_back(key(name), &child); }

  [[nodiscard]] std::vector<Tensor> tensors() const {
    std::vector<Tensor> all;
    for (const auto& [name, tensor] : parameters) all.push_back(tensor);
    for (const auto& [name, tensor] : buffers) all.push_back(tensor);
    return all;
  }

 private:
  [[nodiscard]] std::string key(std::string_view name) const {
    return fmt::format("{}{}{}", path_, path_.empty() || name.empty() ? "" : ".", name);
  }

  void add(StateDict& kind, std::string_view name, const Tensor& tensor, bool is_saved) {
    if (!tensor.defined()) return;
    const std::string full = key(name);
    detail::require(!saved.contains(full) && !buffers.contains(full), "members", "two tensors are named '{}'", full);
    if (is_saved) saved.insert_or_assign(full, tensor);
    if (seen_.insert(tensor.impl().get()).second) kind.insert_or_assign(full, tensor);
  }

  void enter(Module& module, std::string path) {
    parents_first.emplace_back(path, &module);
    path_ = std::move(path);
    module.members(*this);
    for (auto& [child_path, child] : std::exchange(children_, {})) enter(*child, std::move(child_path));
    children_first.push_back(&module);
  }

  std::string path_;
  std::vector<std::pair<std::string, Module*>> children_;
  std::unordered_set<const void*> seen_;
};

namespace {

/// Gives each tensor, and its gradient, the memory that `convert` returns. Nothing changes unless all succeed.
template <class Convert>
void rebind(const std::vector<Tensor>& tensors, const Convert& convert) {
  const detail::Eagerly eagerly;
  std::vector<std::pair<Tensor, Tensor>> converted;
  for (const Tensor& tensor : tensors) {
    const Tensor grad = tensor.grad();
    converted.emplace_back(convert(tensor.detach()), grad.defined() ? convert(grad) : grad);
  }
  auto next = converted.begin();
  for (const Tensor& tensor : tensors) {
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

StateDict Module::named_buffers() const { return Walk{*this}.buffers; }

std::vector<std::pair<std::string, const Module*>> Module::named_modules() const {
  const Walk walk{*this};
  return {walk.parents_first.begin(), walk.parents_first.end()};
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, tensor] : Walk{*this}.saved) state.insert_or_assign(name, tensor.detach());
  return state;
}

IncompatibleKeys Module::load_state_dict(const StateDict& state, LoadOptions options) {
  StateDict own;
  for (const auto& [name, tensor] : Walk{*this}.saved) {
    if (state.contains(name) || !name.ends_with("num_batches_tracked")) own.insert_or_assign(name, tensor);
  }
  return detail::restore("module", own, state, options);
}

void Module::apply(const std::function<void(Module&)>& function) {
  for (Module* const module : Walk{*this}.children_first) function(*module);
}

void Module::requires_grad_(bool requires_grad) {
  for (const Tensor& parameter : parameters()) parameter.requires_grad_(requires_grad);
}

void Module::to(Device device) {
  rebind(Walk{*this}.tensors(), [&](const Tensor& tensor) { return tensor.to(device); });
}

void Module::to(DType dtype) {
  detail::require(is_floating_point(dtype), "to", "expected a floating-point type for a module, got {}", dtype);
  rebind(Walk{*this}.tensors(),
         [&](const Tensor& tensor) { return is_floating_point(tensor.dtype()) ? tensor.to(dtype) : tensor; });
}

void Module::to(Device device, DType dtype) {
  to(dtype);
  to(device);
}

void Module::train(bool mode) {
  apply([&](Module& module) { module.training_ = mode; });
}

void Module::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

}  // namespace autograd::nn
