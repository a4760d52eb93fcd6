#pragma once

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// Which softmax.
enum class SoftmaxMode {
  accurate,  ///< subtracts the largest input first
  fast,      ///< may skip that, and so overflow on large inputs
  log,       ///< the logarithm of the accurate one
};

/// Which softmax, and over which axes.
struct SoftmaxOptions {
  SoftmaxMode mode = SoftmaxMode::accurate;
  /// The axis that sums to 1, counted in the order N, C, then space, whatever the format.
  int axis = 1;
  /// How many axes, from `axis` on, sum to 1 together.
  int axis_count = 1;
};

/// `y` is what the forward pass gave, unblended.
template <class T>
struct SoftmaxBackwardOperands {
  In<T> y;
  In<T> dy;
  Out<T> dx;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 3> erased() const { return {y, dy, dx}; }
};

namespace detail {

struct Softmax {
  Layout data;
  SoftmaxOptions options;

  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const;
};

}  // namespace detail

/// Softmax or log-softmax over one axis, or several neighbouring ones. Needs no GPU.
template <class T, class F>
class SoftmaxDescriptor : public detail::Described<detail::Softmax> {
  static_assert(rules::Softmax<T, F>, "cudnnxx: softmax takes half, bfloat16, float or double data");

 public:
  using ElementType = T;
  using ForwardOperands = UnaryOperands<T>;
  using BackwardOperands = SoftmaxBackwardOperands<T>;

  /// `data` describes x, y and their gradients. Throws `InvalidArgument` for an axis that it does not have.
  explicit SoftmaxDescriptor(const TensorDescriptor<T, F>& data, const SoftmaxOptions& options = {},
                             Location where = Location::current())
      : Described{{detail::layout_of(data), options}, where} {}

  [[nodiscard]] const SoftmaxOptions& options() const noexcept { return erased().options; }
};

}  // namespace cudnnxx
