#pragma once

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// How values are reduced to one. NaN propagates through all of them.
enum class ReductionOp {
  sum,
  mean,
  product,
  product_of_nonzeros,  ///< of at least two values each; cuDNN refuses one
  min,
  max,
  abs_max,  ///< the largest magnitude
  norm1,    ///< the sum of magnitudes
  norm2,    ///< the root of the sum of squares
};

/// How to reduce, and over what.
struct ReductionOptions {
  ReductionOp op = ReductionOp::sum;
  /// Counted in the order N, C, then space, whatever the format. None means all.
  std::vector<int> axes;
};

/// What `plan_reduce_with_indices` runs on.
template <class T>
struct IndexedReductionOperands {
  In<T> x;
  Out<T> y;
  /// Where each result was found, counted row-major over the reduced axes. In y's shape, but row-major in any format.
  Out<std::int32_t> indices;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 3> erased() const { return {x, y, indices}; }
};

/// What `plan_backward_bias` runs on.
template <class T>
struct BackwardBiasOperands {
  In<T> dy;
  /// One value for each channel.
  Out<T> dbias;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 2> erased() const { return {dy, dbias}; }
};

namespace detail {

struct Reduction {
  Layout input;
  ReductionOptions options;

  [[nodiscard]] Layout output() const;
  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, const Policy& policy, Blending blend) const;
  [[nodiscard]] SharedPlan plan_with_indices(HandleView handle, const Policy& policy) const;
};

SharedPlan plan_bias_gradient(HandleView handle, const Layout& dy, const Policy& policy, Blending blend);

}  // namespace detail

/// One value from all those along some axes. Needs no GPU.
template <class T, class F>
class ReductionDescriptor : public detail::Described<detail::Reduction> {
  static_assert(rules::Reduction<T, F>, "cudnnxx: a reduction takes half, bfloat16, float or double data");

 public:
  /// Throws `InvalidArgument` for an axis that `input` does not have, or that is given twice.
  explicit ReductionDescriptor(const TensorDescriptor<T, F>& input, const ReductionOptions& options = {},
                               Location where = Location::current())
      : Described{{detail::layout_of(input), options}, where} {}

  [[nodiscard]] const ReductionOptions& options() const noexcept { return erased().options; }

  /// The input's shape with 1 for each reduced axis, without gaps; row-major if the format is strided.
  [[nodiscard]] TensorDescriptor<T, F> output(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::Access::make<TensorDescriptor<T, F>>(erased().output()); });
  }
};

/// y = op(x) over the axes. `blend` applies to y.
template <class T, class F>
[[nodiscard]] PlanFor<UnaryOperands<T>> plan_reduce(HandleView handle, const ReductionDescriptor<T, F>& reduction,
                                                    const Policy& policy = {},
                                                    std::type_identity_t<Blend<T>> blend = {},
                                                    Location where = Location::current()) {
  return detail::at(where, [&] { return detail::Access::erased(reduction).plan(handle, policy, blend); });
}

/// The same, and where each result was found. Throws `InvalidArgument` unless the operation is `min`, `max` or
/// `abs_max`.
template <class T, class F>
[[nodiscard]] PlanFor<IndexedReductionOperands<T>> plan_reduce_with_indices(HandleView handle,
                                                                            const ReductionDescriptor<T, F>& reduction,
                                                                            const Policy& policy = {},
                                                                            Location where = Location::current()) {
  return detail::at(where, [&] { return detail::Access::erased(reduction).plan_with_indices(handle, policy); });
}

/// The gradient of a bias that was added to each channel of `output`: dy summed over every other axis.
template <class T, class F>
[[nodiscard]] PlanFor<BackwardBiasOperands<T>> plan_backward_bias(HandleView handle,
                                                                  const TensorDescriptor<T, F>& output,
                                                                  const Policy& policy = {},
                                                                  std::type_identity_t<Blend<T>> blend = {},
                                                                  Location where = Location::current()) {
  static_assert(rules::BiasGradient<T, F>,
                "cudnnxx: a bias gradient takes half, bfloat16, float or double data of rank 3, 4 or 5");
  return detail::at(where,
                    [&] { return detail::plan_bias_gradient(handle, detail::layout_of(output), policy, blend); });
}

}  // namespace cudnnxx
