#pragma once

#include <vector>

#include <cudnnxx/convolution/operands.hpp>
#include <cudnnxx/plan.hpp>
#include <cudnnxx/solvers.hpp>

namespace cudnnxx {

/// One direction of one convolution, ready to run on data of type T.
template <Direction D, class T>
using ConvolutionPlan = PlanFor<ConvolutionOperands<D, T>>;

/// What `plan_forward` gives for a convolution.
template <class T>
using ForwardPlan = ConvolutionPlan<Direction::forward, T>;
/// What `plan_backward_data` gives.
template <class T>
using BackwardDataPlan = ConvolutionPlan<Direction::backward_data, T>;
/// What `plan_backward_filter` gives.
template <class T>
using BackwardFilterPlan = ConvolutionPlan<Direction::backward_filter, T>;

namespace detail {
SharedPlan plan_convolution(HandleView handle, const ConvolutionProblem& problem, const Policy& policy);
std::vector<SharedPlan> pareto_plans(HandleView handle, const ConvolutionProblem& problem, const Policy& policy);
}  // namespace detail

/// Plans one direction. Every direction takes the descriptors of the forward convolution, in the same order; give
/// `output` only if it is strided or less aligned. `blend` applies to the operand that is written.
///
/// Throws `InvalidArgument` if the shapes disagree, and `NotSupported`, with each engine's reason, if none fits.
template <Direction D, class Compute, int N, class X, class XF, class W, class WF, class Y, class YF>
[[nodiscard]] ConvolutionPlan<D, X> plan_convolution(
    HandleView handle, const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<X, XF>& input,
    const FilterDescriptor<W, WF>& filter, const TensorDescriptor<Y, YF>& output, const Policy& policy = {},
    std::type_identity_t<Blend<X>> blend = {}, Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::plan_convolution(handle, detail::describe(D, convolution, input, filter, output, blend), policy);
  });
}

/// The same with the output that `convolution.output` gives.
template <Direction D, class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] ConvolutionPlan<D, X> plan_convolution(HandleView handle,
                                                     const ConvolutionDescriptor<Compute, N>& convolution,
                                                     const TensorDescriptor<X, XF>& input,
                                                     const FilterDescriptor<W, WF>& filter, const Policy& policy = {},
                                                     std::type_identity_t<Blend<X>> blend = {},
                                                     Location where = Location::current()) {
  return plan_convolution<D>(handle, convolution, input, filter, convolution.output(input, filter, where), policy,
                             blend, where);
}

/// y = x * w, with the output that `convolution.output` gives. See `plan_convolution`.
template <class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] ForwardPlan<X> plan_forward(HandleView handle, const ConvolutionDescriptor<Compute, N>& convolution,
                                          const TensorDescriptor<X, XF>& input, const FilterDescriptor<W, WF>& filter,
                                          const Policy& policy = {}, std::type_identity_t<Blend<X>> blend = {},
                                          Location where = Location::current()) {
  return plan_convolution<Direction::forward>(handle, convolution, input, filter, policy, blend, where);
}

/// dx from dy and w, with the output that `convolution.output` gives. See `plan_convolution`.
template <class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] BackwardDataPlan<X> plan_backward_data(HandleView handle,
                                                     const ConvolutionDescriptor<Compute, N>& convolution,
                                                     const TensorDescriptor<X, XF>& input,
                                                     const FilterDescriptor<W, WF>& filter, const Policy& policy = {},
                                                     std::type_identity_t<Blend<X>> blend = {},
                                                     Location where = Location::current()) {
  return plan_convolution<Direction::backward_data>(handle, convolution, input, filter, policy, blend, where);
}

/// dw from x and dy, with the output that `convolution.output` gives. See `plan_convolution`.
template <class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] BackwardFilterPlan<X> plan_backward_filter(
    HandleView handle, const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<X, XF>& input,
    const FilterDescriptor<W, WF>& filter, const Policy& policy = {}, std::type_identity_t<Blend<X>> blend = {},
    Location where = Location::current()) {
  return plan_convolution<Direction::backward_filter>(handle, convolution, input, filter, policy, blend, where);
}

/// Every plan worth having within the policy's limit, by rising workspace and falling time. Always timed, except
/// under a deterministic policy, which gives the heuristics' one plan. `share_workspace` picks among them.
template <Direction D, class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] std::vector<ConvolutionPlan<D, X>> pareto_plans(
    HandleView handle, const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<X, XF>& input,
    const FilterDescriptor<W, WF>& filter, const Policy& policy = {}, std::type_identity_t<Blend<X>> blend = {},
    Location where = Location::current()) {
  const std::vector<detail::SharedPlan> front = detail::at(where, [&] {
    return detail::pareto_plans(
        handle, detail::describe(D, convolution, input, filter, convolution.output(input, filter), blend), policy);
  });
  return std::vector<ConvolutionPlan<D, X>>(front.begin(), front.end());
}

/// The time and workspace of each plan, as `share_workspace` takes them. A plan that was not timed counts as 0 ms.
template <std::derived_from<Plan> P>
[[nodiscard]] std::vector<Cost> costs(const std::vector<P>& plans) {
  std::vector<Cost> result;
  result.reserve(plans.size());
  for (const Plan& plan : plans) result.push_back({plan.milliseconds().value_or(0), plan.workspace_size()});
  return result;
}

}  // namespace cudnnxx
