#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd {

/// Named tensors in the order in which they were added. Iterating gives (name, tensor) pairs.
class StateDict {
 public:
  using Entry = std::pair<std::string, Tensor>;

  StateDict() = default;
  StateDict(std::initializer_list<Entry> entries);

  /// The tensor of that name. Throws InvalidArgument if there is none.
  [[nodiscard]] const Tensor& at(std::string_view name) const;
  [[nodiscard]] bool contains(std::string_view name) const { return positions_.contains(name); }

  /// Adds a tensor at the end, or replaces the one of that name.
  void insert_or_assign(std::string name, Tensor tensor);
  /// Removes the tensor of that name, and says whether there was one.
  bool erase(std::string_view name);

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }
  [[nodiscard]] auto begin() const noexcept { return entries_.begin(); }
  [[nodiscard]] auto end() const noexcept { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t, std::less<>> positions_;
};

}  // namespace autograd
