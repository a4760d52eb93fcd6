#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "autograd/error.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// Modules of one type, held by value under the keys "0", "1" and so on. Their owner calls them. For layers of several
/// types, hold `Sequential`s.
template <std::derived_from<Module> T>
class ModuleList : public Module {
 public:
  ModuleList() = default;
  ModuleList(std::initializer_list<T> modules) : modules_(modules) {}

  /// Adds a module at the end. Copies share their tensors, so make a new module for each call.
  void append(T module) { modules_.push_back(std::move(module)); }

  /// The module at `index`. Throws InvalidArgument if there is none.
  [[nodiscard]] T& operator[](std::size_t index) { return modules_[checked(index)]; }
  [[nodiscard]] const T& operator[](std::size_t index) const { return modules_[checked(index)]; }

  [[nodiscard]] std::size_t size() const noexcept { return modules_.size(); }
  [[nodiscard]] bool empty() const noexcept { return modules_.empty(); }
  [[nodiscard]] auto begin() noexcept { return modules_.begin(); }
  [[nodiscard]] auto end() noexcept { return modules_.end(); }
  [[nodiscard]] auto begin() const noexcept { return modules_.begin(); }
  [[nodiscard]] auto end() const noexcept { return modules_.end(); }

 protected:
  void members(Members& visit) override {
    for (std::size_t i = 0; i < size(); ++i) visit.module(std::to_string(i), modules_[i]);
  }

 private:
  [[nodiscard]] std::size_t checked(std::size_t index) const {
    if (index < size()) return index;
    throw InvalidArgument(fmt::format("ModuleList: index {} is out of range for {} modules", index, size()));
  }

  std::vector<T> modules_;
};

}  // namespace autograd::nn
