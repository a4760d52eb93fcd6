#pragma once

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// The function, with c for `ActivationOptions::coefficient`.
enum class ActivationMode {
  relu,          ///< max(x, 0)
  clipped_relu,  ///< min(max(x, 0), c)
  elu,           ///< x above 0, else c * (exp(x) - 1)
  sigmoid,       ///< 1 / (1 + exp(-x))
  tanh,
  swish,  ///< x * sigmoid(c * x)
};

/// The function and, for clipped ReLU, ELU and swish, its coefficient.
struct ActivationOptions {
  ActivationMode mode = ActivationMode::relu;
  double coefficient = 1;
};

namespace detail {

struct Activation {
  Layout data;
  ActivationOptions options;

  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const;
};

}  // namespace detail

/// A function of each element. NaN propagates. `y` may be `x`, and `dx` may be `dy`. Needs no GPU.
template <class T, class F>
class ActivationDescriptor : public detail::Described<detail::Activation> {
  static_assert(rules::Activation<T, F>, "cudnnxx: an activation takes half, bfloat16, float or double data");

 public:
  using ElementType = T;
  using ForwardOperands = UnaryOperands<T>;
  using BackwardOperands = UnaryBackwardOperands<T>;

  /// `data` describes x, y and their gradients. Throws `InvalidArgument` for a coefficient that is not finite, or
  /// for clipped ReLU and ELU not positive.
  explicit ActivationDescriptor(const TensorDescriptor<T, F>& data, const ActivationOptions& options = {},
                                Location where = Location::current())
      : Described{{detail::layout_of(data), options}, where} {}

  [[nodiscard]] const ActivationOptions& options() const noexcept { return erased().options; }
};

}  // namespace cudnnxx
