#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "autograd/modes.hpp"
#include "autograd/tensor.hpp"

namespace autograd {
namespace detail {
class UserFunction;
}

/// The members of PyTorch's `ctx`, which a Function inherits.
class FunctionContext {
 public:
  FunctionContext() = default;
  FunctionContext(const FunctionContext&) = delete;
  FunctionContext& operator=(const FunctionContext&) = delete;
  virtual ~FunctionContext() = default;

 protected:
  /// For `forward`: keeps tensors until `backward` has run, which throws if one has been changed in place.
  void save_for_backward(std::vector<Tensor> tensors) { saved_ = std::move(tensors); }
  /// For `backward`: what was saved.
  [[nodiscard]] const std::vector<Tensor>& saved_tensors() const { return saved_; }
  /// Whether the gradient of a tensor argument is wanted. Arguments of other types are not counted.
  [[nodiscard]] bool needs_input_grad(std::size_t index) const;

 private:
  template <class>
  friend class Function;
  friend class detail::UserFunction;

  static std::vector<Tensor> run(const std::shared_ptr<FunctionContext>& context, const std::vector<Tensor>& arguments,
                                 const std::function<std::vector<Tensor>()>& forward);
  virtual std::vector<Tensor> call_backward(const std::vector<Tensor>& grads) = 0;

  std::vector<Tensor> saved_;
  std::vector<bool> needs_;
};

/// The base of an operation with a gradient of your own, as torch.autograd.Function is. Each `apply` makes a `Derived`,
/// whose data members can carry anything but tensors from `forward` to `backward`.
///
/// - `forward` takes tensors and other values, changes none of them, and returns a Tensor or a vector of them. It is
///   not recorded.
/// - `backward` takes the gradient of that result in the same form. It returns the gradient of each tensor argument: a
///   Tensor if there is one, else a vector. One that is not needed may be undefined.
template <class Derived>
class Function : public FunctionContext {
 public:
  template <class... Arguments>
  [[nodiscard]] static auto apply(const Arguments&... arguments) {
    const auto self = std::make_shared<Derived>();
    std::vector<Tensor> tensors;
    const auto collect = [&]<class T>(const T& argument) {
      static_assert(!std::same_as<T, std::vector<Tensor>>, "pass each tensor as an argument of its own");
      if constexpr (std::same_as<T, Tensor>) tensors.push_back(argument);
    };
    (collect(arguments), ...);
    std::vector<Tensor> outputs = run(self, tensors, [&] { return std::vector<Tensor>{self->forward(arguments...)}; });
    if constexpr (std::same_as<decltype(self->forward(arguments...)), Tensor>) {
      return std::move(outputs.front());
    } else {
      return outputs;
    }
  }

 private:
  friend Derived;
  Function() = default;

  std::vector<Tensor> call_backward(const std::vector<Tensor>& grads) final {
    auto& self = static_cast<Derived&>(*this);
    if constexpr (requires { self.backward(grads); }) {
      return std::vector<Tensor>{self.backward(grads)};
    } else {
      return std::vector<Tensor>{self.backward(grads.front())};
    }
  }
};

}  // namespace autograd
