#include "autograd/state_dict.hpp"

#include "base/check.hpp"

namespace autograd {

StateDict::StateDict(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) insert_or_assign(name, tensor);
}

const Tensor& StateDict::at(std::string_view name) const {
  const auto found = positions_.find(name);
  detail::require(found != positions_.end(), "StateDict", "none of its {} keys is '{}'", size(), name);
  return entries_[found->second].second;
}

void StateDict::insert_or_assign(std::string name, Tensor tensor) {
  detail::require(tensor.defined(), "StateDict", "the tensor for '{}' is undefined", name);
  const auto [position, is_new] = positions_.try_emplace(name, entries_.size());
  if (is_new) {
    entries_.emplace_back(std::move(name), std::move(tensor));
  } else {
    entries_[position->second].second = std::move(tensor);
  }
}

bool StateDict::erase(std::string_view name) {
  const auto found = positions_.find(name);
  if (found == positions_.end()) return false;
  const std::size_t erased = found->second;
  positions_.erase(found);
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(erased));
  for (auto& [key, position] : positions_) position -= position > erased ? 1 : 0;
  return true;
}

}  // namespace autograd
