#include "nn/walk.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "core/tensor_impl.hpp"
#include "nn/registry.hpp"

namespace autograd::nn {

std::string key_of(std::string_view path, std::string_view name) {
  return fmt::format("{}{}{}", path, path.empty() || name.empty() ? "" : ".", name);
}

Module::Walk Module::Walk::of(const Module& root, bool lists) {
  // `members` takes children by reference so that `train` can reach them; a walk itself changes nothing.
  Walk walk{const_cast<Module&>(root)};
  std::vector<Module*> named = walk.children_first;
  std::ranges::sort(named);
  // A part may share a layer that only the whole names, and the whole has been examined.
  const bool refuses = !detail::is_linked(root);
  for (const Part& part : walk.parents_first) {
    for (Module* const held : detail::modules_in(*part.module)) {
      if (!std::ranges::binary_search(named, held)) walk.examine(*part.module, *held, refuses);
    }
  }
  for (const Part& part : walk.parents_first) {
    if (part.module != &root) detail::link(*walk.parents_first[part.parent].module, *part.module);
  }
  for (const Slot& slot : walk.slots) {
    if (lists && !slot.tensor.impl()->is_listed) slot.tensor.impl()->is_listed = true;
  }
  return walk;
}

std::optional<std::string> Module::Walk::name_in(Module& parent, const Module& child) {
  Walk walk;
  parent.members(walk);
  const auto found = std::ranges::find(walk.children_, &child, &Part::module);
  return found != walk.children_.end() ? std::optional{found->name} : std::nullopt;
}

std::vector<std::string> Module::Walk::paths() const {
  std::vector<std::string> all;
  all.reserve(parents_first.size());
  for (const Part& part : parents_first) all.push_back(all.empty() ? "" : key_of(all[part.parent], part.name));
  return all;
}

StateDict Module::Walk::keyed(bool (*wanted)(const Slot&)) const {
  const std::vector<std::string> path = paths();
  std::unordered_set<std::string> keys;
  StateDict state;
  for (const Slot& slot : slots) {
    const std::string key = key_of(path[slot.part], slot.name);
    detail::require(keys.insert(key).second, "members", "two tensors are named '{}'", key);
    if (wanted(slot)) state.insert_or_assign(key, slot.tensor);
  }
  return state;
}

void Module::Walk::module(std::string_view name, Module& child) {
  children_.push_back({&child, parents_first.size() - 1, std::string{name}});
}

void Module::Walk::add(std::string_view name, const Tensor& tensor, bool is_parameter, bool is_saved) {
  if (parents_first.empty() || !tensor.defined()) return;
  const bool is_first = seen_.insert(tensor.impl().get()).second;
  slots.push_back({tensor, parents_first.size() - 1, std::string{name}, is_parameter, is_saved, is_first});
}

void Module::Walk::enter(Part part) {
  Module* const module = parents_first.emplace_back(std::move(part)).module;
  module->members(*this);
  for (Part& child : std::exchange(children_, {})) enter(std::move(child));
  children_first.push_back(module);
}

void Module::Walk::examine(const Module& holder, Module& left_out, bool refuses) {
  std::vector<Slot> lost = Walk{left_out}.slots;
  std::erase_if(lost, [&](const Slot& slot) { return seen_.contains(slot.tensor.impl().get()); });
  if (lost.empty()) return unnamed.push_back(&left_out);
  // A frozen layer, such as a teacher, is left out on purpose.
  const bool has_parameters = std::ranges::any_of(lost, &Slot::is_parameter);
  for (const Slot& slot : lost) {
    if (!refuses || !(has_parameters ? slot.tensor.requires_grad() : slot.is_saved)) continue;
    detail::fail("members",
                 "{} does not name its {} with a {} of shape {}, which would not be trained, moved or saved; name it "
                 "with visit.module{}",
                 detail::type_name(holder), detail::type_name(left_out), slot.name, slot.tensor.shape(),
                 has_parameters ? ", or freeze it with requires_grad_(false)" : "");
  }
}

}  // namespace autograd::nn
