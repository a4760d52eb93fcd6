#pragma once

#include <any>
#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// A module whose `operator()` is const, and maps one tensor to another.
template <class T>
concept Layer = std::derived_from<T, Module> && std::is_invocable_r_v<Tensor, const T&, const Tensor&>;

/// A layer of any type, held by value.
class AnyLayer {
 public:
  template <Layer T>
  AnyLayer(T layer)
      : layer_(std::move(layer)),
        module_([](const std::any& held) -> const Module& { return std::any_cast<const T&>(held); }),
        call_([](const std::any& held, const Tensor& x) -> Tensor { return std::any_cast<const T&>(held)(x); }) {}

  /// Calls the layer.
  Tensor operator()(const Tensor& input) const { return call_(layer_, input); }

  /// The layer, as its base.
  [[nodiscard]] const Module& module() const { return module_(layer_); }
  [[nodiscard]] Module& module() { return const_cast<Module&>(module_(layer_)); }

 private:
  std::any layer_;
  const Module& (*module_)(const std::any&);
  Tensor (*call_)(const std::any&, const Tensor&);
};

/// Layers that run one after another. It holds them by value, under the keys "0", "1" and so on.
class Sequential : public Module {
 public:
  Sequential() = default;

  /// Given one Sequential and nothing else, C++ copies it instead. To nest that, `append` it.
  template <Layer... Layers>
  explicit(sizeof...(Layers) == 1) Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  /// Adds a layer at the end.
  void append(AnyLayer layer) { layers_.push_back(std::move(layer)); }

  /// The layer at `index`, to call it or to assign another. Throws InvalidArgument if there is none.
  [[nodiscard]] AnyLayer& operator[](std::size_t index) { return layers_[checked(index)]; }
  [[nodiscard]] const AnyLayer& operator[](std::size_t index) const { return layers_[checked(index)]; }

  /// The layer at `index` as a `T`. Throws InvalidArgument if there is none, or if it is not one.
  template <std::derived_from<Module> T = Module>
  [[nodiscard]] const T& at(std::size_t index) const {
    const T* const layer = dynamic_cast<const T*>(&(*this)[index].module());
    if (layer == nullptr) refuse_type(index);
    return *layer;
  }
  template <std::derived_from<Module> T = Module>
  [[nodiscard]] T& at(std::size_t index) {
    return const_cast<T&>(std::as_const(*this).template at<T>(index));
  }

  [[nodiscard]] std::size_t size() const noexcept { return layers_.size(); }
  [[nodiscard]] bool empty() const noexcept { return layers_.empty(); }
  [[nodiscard]] auto begin() noexcept { return layers_.begin(); }
  [[nodiscard]] auto end() noexcept { return layers_.end(); }
  [[nodiscard]] auto begin() const noexcept { return layers_.begin(); }
  [[nodiscard]] auto end() const noexcept { return layers_.end(); }

  /// Passes `input` through each layer in turn.
  Tensor operator()(const Tensor& input) const;

 protected:
  void members(Members& visit) override;

 private:
  [[nodiscard]] std::size_t checked(std::size_t index) const;
  [[noreturn]] static void refuse_type(std::size_t index);

  std::vector<AnyLayer> layers_;
};

}  // namespace autograd::nn
