#include "autograd/nn/module.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "core/tensor_impl.hpp"
#include "core/tracing.hpp"
#include "nn/registry.hpp"
#include "nn/restore.hpp"
#include "nn/walk.hpp"

namespace autograd::nn {
namespace {

/// It keeps its parts, since a layer further out may know more of the key.
struct LayerError : InvalidArgument {
  LayerError(std::string_view reason, const Module& culprit, std::string_view place)
      : InvalidArgument(fmt::format("{} (in {})", reason, place)), reason_size(reason.size()), layer(&culprit) {}
  std::size_t reason_size;
  const Module* layer;
};

/// Gives each tensor, and its gradient, the memory that `convert` returns. Nothing changes unless all succeed.
template <class Convert>
void rebind(const auto& slots, const Convert& convert) {
  const detail::Eagerly eagerly;
  std::vector<Tensor> tensors;
  for (const auto& slot : slots) {
    if (slot.is_first) tensors.push_back(slot.tensor);
  }
  std::vector<std::pair<Tensor, Tensor>> converted;
  for (const Tensor& tensor : tensors) {
    const Tensor grad = tensor.grad();
    converted.emplace_back(convert(tensor.detach()), grad.defined() ? convert(grad) : grad);
  }
  auto next = converted.begin();
  for (const Tensor& tensor : tensors) {
    const auto& [value, grad] = *next++;
    detail::take_memory(tensor, value, grad);
  }
}

}  // namespace

Module::Module() { detail::enrol(*this, &byte); }
Module::Module(const Module& other) : ModuleEnd(other), Followed(other), training_(other.training_) {
  detail::enrol(*this, &byte);
}
Module::Module(Module&& other) noexcept : Followed(static_cast<Followed&&>(other)), training_(other.training_) {
  detail::enrol(*this, &byte);
}
Module::~Module() { detail::withdraw(*this); }

StateDict Module::named_parameters() const {
  return Walk::of(*this).keyed([](const Walk::Slot& slot) { return slot.is_parameter && slot.is_first; });
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> list;
  for (const Walk::Slot& slot : Walk::of(*this).slots) {
    if (slot.is_parameter && slot.is_first) list.push_back(slot.tensor);
  }
  return list;
}

StateDict Module::named_buffers() const {
  return Walk::of(*this).keyed([](const Walk::Slot& slot) { return !slot.is_parameter && slot.is_first; });
}

std::vector<std::pair<std::string, const Module*>> Module::named_modules() const {
  const Walk walk = Walk::of(*this);
  std::vector<std::pair<std::string, const Module*>> named;
  for (std::string& path : walk.paths()) named.emplace_back(std::move(path), walk.parents_first[named.size()].module);
  return named;
}

Module& Module::descendant(std::string_view target) {
  const Walk walk = Walk::of(*this);
  const std::vector<std::string> paths = walk.paths();
  const auto found = std::ranges::find(paths, target);
  detail::require(found != paths.end(), "get_submodule", "there is no module '{}'", target);
  return *walk.parents_first[found - paths.begin()].module;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, tensor] : Walk::of(*this).saved()) state.insert_or_assign(name, tensor.detach());
  return state;
}

IncompatibleKeys Module::load_state_dict(const StateDict& state, LoadOptions options) {
  StateDict own;
  for (const auto& [name, tensor] : Walk::of(*this).saved()) {
    if (state.contains(name) || !name.ends_with("num_batches_tracked")) own.insert_or_assign(name, tensor);
  }
  return detail::restore("module", own, state, options);
}

void Module::apply(const std::function<void(Module&)>& function) {
  // Constructors initialise their layers with it, which says nothing of who will hold them.
  for (Module* const module : Walk::of(*this, false).children_first) function(*module);
}

void Module::requires_grad_(bool requires_grad) {
  for (const Tensor& parameter : parameters()) parameter.requires_grad_(requires_grad);
}

void Module::to(Device device) {
  rebind(Walk::of(*this).slots, [&](const Tensor& tensor) { return tensor.to(device); });
}

void Module::to(DType dtype) {
  detail::require(is_floating_point(dtype), "to", "expected a floating-point type for a module, got {}", dtype);
  rebind(Walk::of(*this).slots,
         [&](const Tensor& tensor) { return is_floating_point(tensor.dtype()) ? tensor.to(dtype) : tensor; });
}

void Module::to(Device device, DType dtype) {
  to(dtype);
  to(device);
}

void Module::train(bool mode) {
  const Walk walk = Walk::of(*this);
  for (Module* const module : walk.children_first) module->training_ = mode;
  for (Module* const module : walk.unnamed) module->train(mode);
}

void Module::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

void Module::rethrow_named(const InvalidArgument& error) const {
  const auto* const inner = dynamic_cast<const LayerError*>(&error);
  const Module& layer = inner != nullptr && detail::is_enrolled(inner->layer) ? *inner->layer : *this;
  std::string key;
  const Module* whole = &layer;
  while (Module* const parent = detail::parent_of(*whole)) {
    const std::optional<std::string> name = Walk::name_in(*parent, *whole);
    if (!name) break;
    key = key_of(*name, key);
    whole = parent;
  }
  std::string place = detail::type_name(layer);
  if (whole != &layer) place = fmt::format("layer '{}' of {}, a {}", key, detail::type_name(*whole), place);
  throw LayerError{std::string_view{error.what()}.substr(0, inner != nullptr ? inner->reason_size : std::string::npos),
                   layer, place};
}

}  // namespace autograd::nn
