#pragma once

#include <cudnnxx/batch_norm/operands.hpp>
#include <cudnnxx/plan.hpp>

namespace cudnnxx {

namespace detail {

SharedPlan plan_batch_norm_training(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending blend);
SharedPlan plan_batch_norm_inference(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending blend);
SharedPlan plan_batch_norm_backward(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending data,
                                    Blending parameters);

}  // namespace detail

/// Normalises by the batch's own statistics.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
using BatchNormTrainingPlan = PlanFor<BatchNormTrainingOperands<T, Fusion>>;

/// Normalises by the running statistics.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
using BatchNormInferencePlan = PlanFor<BatchNormInferenceOperands<T, Fusion>>;

/// Gives the gradients of the training pass.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
using BatchNormBackwardPlan = PlanFor<BatchNormBackwardOperands<T, Fusion>>;

/// How the backward pass's results are blended: `data` for dx and dz, `parameters` for dscale and dbias.
template <class T>
struct BatchNormBackwardBlend {
  Blend<T> data;
  Blend<T> parameters;
};

/// `blend` applies to y, after the fusion. Throws `InvalidArgument` if a statistic would have only one value.
template <class T, class F, BatchNormFusion Fusion>
[[nodiscard]] BatchNormTrainingPlan<T, Fusion> plan_training(HandleView handle,
                                                             const BatchNormDescriptor<T, F, Fusion>& norm,
                                                             const Policy& policy = {},
                                                             std::type_identity_t<Blend<T>> blend = {},
                                                             Location where = Location::current()) {
  return detail::at(
      where, [&] { return detail::plan_batch_norm_training(handle, detail::Access::erased(norm), policy, blend); });
}

/// `blend` applies to y, after the fusion.
template <class T, class F, BatchNormFusion Fusion>
[[nodiscard]] BatchNormInferencePlan<T, Fusion> plan_inference(HandleView handle,
                                                               const BatchNormDescriptor<T, F, Fusion>& norm,
                                                               const Policy& policy = {},
                                                               std::type_identity_t<Blend<T>> blend = {},
                                                               Location where = Location::current()) {
  return detail::at(
      where, [&] { return detail::plan_batch_norm_inference(handle, detail::Access::erased(norm), policy, blend); });
}

/// Throws `InvalidArgument` if a statistic would have only one value.
template <class T, class F, BatchNormFusion Fusion>
[[nodiscard]] BatchNormBackwardPlan<T, Fusion> plan_backward(HandleView handle,
                                                             const BatchNormDescriptor<T, F, Fusion>& norm,
                                                             const Policy& policy = {},
                                                             std::type_identity_t<BatchNormBackwardBlend<T>> blend = {},
                                                             Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::plan_batch_norm_backward(handle, detail::Access::erased(norm), policy, blend.data, blend.parameters);
  });
}

}  // namespace cudnnxx
