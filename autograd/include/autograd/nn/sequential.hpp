#pragma once

#include <any>
#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// A module that maps one tensor to another.
template <class T>
concept Layer = std::derived_from<T, Module> && std::is_invocable_r_v<Tensor, const T&, const Tensor&>;

/// Layers that run one after another. It holds them by value, under the keys "0", "1" and so on.
class Sequential : public Module {
 public:
  Sequential() = default;

  template <Layer... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  /// Adds a layer at the end.
  template <Layer T>
  void append(T layer) {
    slots_.push_back(
        {std::move(layer), [](std::any& held) -> Module& { return std::any_cast<T&>(held); },
         [](const std::any& held, const Tensor& x) -> Tensor { return std::any_cast<const T&>(held)(x); }});
  }

  /// The layer at `index`. Throws InvalidArgument if there is none, or if it is not a `T`.
  template <std::derived_from<Module> T = Module>
  [[nodiscard]] T& at(std::size_t index) {
    T* const layer = index < size() ? dynamic_cast<T*>(&slots_[index].module(slots_[index].layer)) : nullptr;
    if (layer == nullptr) refuse(index);
    return *layer;
  }

  [[nodiscard]] std::size_t size() const noexcept { return slots_.size(); }

  Tensor operator()(const Tensor& input) const;

 protected:
  void members(Members& visit) override;

 private:
  struct Slot {
    std::any layer;
    Module& (*module)(std::any&);
    Tensor (*call)(const std::any&, const Tensor&);
  };

  [[noreturn]] void refuse(std::size_t index) const;

  std::vector<Slot> slots_;
};

}  // namespace autograd::nn
