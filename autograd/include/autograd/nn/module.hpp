#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "autograd/detail/followed.hpp"
#include "autograd/error.hpp"
#include "autograd/state_dict.hpp"
#include "autograd/tensor.hpp"

namespace autograd::detail {
/// As a virtual base it lies after the members of every derived class, so a module can tell which layers it holds.
struct ModuleEnd {
  char byte = 0;
};

void refuse_hidden_layers(std::string_view op);
}  // namespace autograd::detail

namespace autograd::nn {

class Module;

/// The options of Members::buffer.
struct BufferOptions {
  bool persistent = true;  ///< Whether it is in `state_dict`.
};

/// What a module names its parts to. An undefined tensor, such as an absent bias, is passed over.
class Members {
 public:
  virtual ~Members() = default;

  /// A tensor that is saved and trained. It requires grad, or was frozen with `requires_grad_(false)`. To tie two
  /// weights, assign one handle to the other.
  virtual void parameter(std::string_view name, const Tensor& tensor) = 0;
  /// A tensor that moves with the module but is not trained.
  virtual void buffer(std::string_view name, const Tensor& tensor, BufferOptions options) = 0;
  /// A buffer that is saved.
  void buffer(std::string_view name, const Tensor& tensor) { buffer(name, tensor, {}); }
  /// A child, whose tensors are saved as "name.key", or as "key" if `name` is empty.
  virtual void module(std::string_view name, Module& child) = 0;
  /// A child that may be absent.
  template <std::derived_from<Module> T>
  void module(std::string_view name, std::optional<T>& child) {
    if (child) module(name, *child);
  }
};

/// The options of `load_state_dict`.
struct LoadOptions {
  bool strict = true;                    ///< Whether missing and unexpected keys are errors.
  bool ignore_mismatched_sizes = false;  ///< Whether to pass over a key of another shape, as when replacing a head.
  /// Whether to take the state's own tensors, with their memory, types and devices, rather than copy their values.
  bool assign = false;
};

/// The keys that `load_state_dict` passed over.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys;     ///< Only in the module.
  std::vector<std::string> unexpected_keys;  ///< Only in the state.
  std::vector<std::string> mismatched_keys;  ///< In both, with different shapes.
};

/// The base of layers and networks. A module is a plain value: keep children and tensors as data members, name them in
/// `members`, and compute in `operator()`. A copy shares the original's tensors. What goes through `members` throws
/// InvalidArgument if that leaves out a data member which is a layer with something to train or save, and not frozen.
/// An optimizer's `step` throws it for such a layer in a container or behind a pointer.
class Module : public detail::Followed, protected virtual detail::ModuleEnd {
 public:
  Module();
  Module(const Module& other);
  Module(Module&& other) noexcept;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;
  virtual ~Module();

  /// Each parameter of this module and its children, once even if it is shared.
  [[nodiscard]] std::vector<Tensor> parameters() const;
  /// The same, under PyTorch's keys.
  [[nodiscard]] StateDict named_parameters() const;
  /// Each buffer, once, whether it is saved or not.
  [[nodiscard]] StateDict named_buffers() const;
  /// This module, under the name "", and then its descendants, each before its own children.
  [[nodiscard]] std::vector<std::pair<std::string, const Module*>> named_modules() const;
  /// The descendant that `named_modules` calls `target`. Throws InvalidArgument if there is none, or it is no `T`.
  template <std::derived_from<Module> T = Module>
  [[nodiscard]] T& get_submodule(std::string_view target) {
    if (T* const found = dynamic_cast<T*>(&descendant(target))) return *found;
    throw InvalidArgument("get_submodule: '" + std::string{target} + "' is a module of another type");
  }
  /// Parameters and persistent buffers under PyTorch's keys. They are detached, and share the module's memory.
  [[nodiscard]] StateDict state_dict() const;

  /// Copies `state` into the module, converting types and devices. If any key is missing, unexpected or of another
  /// shape, throws one InvalidArgument that lists them all, and changes nothing. A tied weight needs only one of its
  /// keys, and as in PyTorch "num_batches_tracked", which older files lack, may be missing.
  IncompatibleKeys load_state_dict(const StateDict& state, LoadOptions options = {});

  /// Calls `function` on every descendant, each after its own children, and then on this module.
  void apply(const std::function<void(Module&)>& function);

  /// Freezes every parameter, or thaws it.
  void requires_grad_(bool requires_grad = true);  // NOLINT(*-identifier-naming)

  /// Moves every tensor, and its gradient. Handles that were taken earlier follow.
  void to(Device device);
  /// Converts every floating-point tensor, and its gradient.
  void to(DType dtype);
  /// Both.
  void to(Device device, DType dtype);

  /// Sets the mode of this module and its children. A new module is in training mode.
  void train(bool mode = true);
  /// Sets eval mode.
  void eval() { train(false); }
  /// Whether this module is in training mode.
  [[nodiscard]] bool is_training() const { return training_; }

  /// Clears the gradient of every parameter.
  void zero_grad();

 protected:
  /// Names the module's parameters, buffers and children, and does nothing else.
  virtual void members(Members& /*visit*/) {}

  /// For a handler in `operator()`: throws `error` again, with the key and class of the innermost layer that it left.
  [[noreturn]] void rethrow_named(const InvalidArgument& error) const;

 private:
  friend class Sequential;
  friend void detail::refuse_hidden_layers(std::string_view op);
  class Walk;

  Module& descendant(std::string_view target);

  bool training_ = true;
};

/// The base of layers that have a weight and a bias. Either may be undefined.
class WeightedLayer : public Module {
 public:
  Tensor weight;
  Tensor bias;

 protected:
  void members(Members& visit) override {
    visit.parameter("weight", weight);
    visit.parameter("bias", bias);
  }
};

}  // namespace autograd::nn
