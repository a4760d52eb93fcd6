#pragma once

#include <array>

#include <cudnnxx/batch_norm/operands.hpp>
#include <cudnnxx/plan.hpp>

namespace cudnnxx {

namespace detail {

SharedPlan plan_batch_norm_training(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending blend,
                                    Location where);
SharedPlan plan_batch_norm_inference(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending blend,
                                     Location where);
SharedPlan plan_batch_norm_backward(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending data,
                                    Blending parameters, Location where);
void check_averaging_factor(double factor, Location where);

template <class Pair, class Member>
Memory member_of(const std::optional<Pair>& pair, Member Pair::* member) {
  return pair ? Memory((*pair).*member) : Memory{};
}

}  // namespace detail

/// Normalises by the batch's own statistics.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
class BatchNormTrainingPlan : public Plan {
 public:
  using Plan::Plan;
  using Operands = BatchNormTrainingOperands<T, Fusion>;

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& o, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    using Running = RunningStatistics<Scalar<T>>;
    using Saved = SavedStatistics<Scalar<T>>;
    double factor = o.averaging_factor;
    detail::check_averaging_factor(factor, where);
    const std::array<detail::Memory, 10> operands{o.x,
                                                  o.z,
                                                  o.y,
                                                  o.scale,
                                                  o.bias,
                                                  detail::member_of(o.running, &Running::mean),
                                                  detail::member_of(o.running, &Running::variance),
                                                  detail::member_of(o.saved, &Saved::mean),
                                                  detail::member_of(o.saved, &Saved::inv_std),
                                                  detail::Memory{&factor, 1, true}};
    run(handle, operands, workspace, where);
  }
};

/// Normalises by the running statistics.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
class BatchNormInferencePlan : public Plan {
 public:
  using Plan::Plan;
  using Operands = BatchNormInferenceOperands<T, Fusion>;

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& o, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    const std::array<detail::Memory, 7> operands{o.x, o.z, o.y, o.scale, o.bias, o.running.mean, o.running.variance};
    run(handle, operands, workspace, where);
  }
};

/// Gives the gradients of the training pass.
template <class T, BatchNormFusion Fusion = BatchNormFusion::none>
class BatchNormBackwardPlan : public Plan {
 public:
  using Plan::Plan;
  using Operands = BatchNormBackwardOperands<T, Fusion>;

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& o, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    using Saved = SavedStatistics<const Scalar<T>>;
    const std::array<detail::Memory, 11> operands{o.x,
                                                  o.y,
                                                  o.dy,
                                                  o.dx,
                                                  o.dz,
                                                  o.scale,
                                                  o.bias,
                                                  o.dscale,
                                                  o.dbias,
                                                  detail::member_of(o.saved, &Saved::mean),
                                                  detail::member_of(o.saved, &Saved::inv_std)};
    run(handle, operands, workspace, where);
  }
};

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
  return BatchNormTrainingPlan<T, Fusion>{
      detail::plan_batch_norm_training(handle, detail::Access::erased(norm), policy, blend, where)};
}

/// `blend` applies to y, after the fusion.
template <class T, class F, BatchNormFusion Fusion>
[[nodiscard]] BatchNormInferencePlan<T, Fusion> plan_inference(HandleView handle,
                                                               const BatchNormDescriptor<T, F, Fusion>& norm,
                                                               const Policy& policy = {},
                                                               std::type_identity_t<Blend<T>> blend = {},
                                                               Location where = Location::current()) {
  return BatchNormInferencePlan<T, Fusion>{
      detail::plan_batch_norm_inference(handle, detail::Access::erased(norm), policy, blend, where)};
}

/// Throws `InvalidArgument` if a statistic would have only one value.
template <class T, class F, BatchNormFusion Fusion>
[[nodiscard]] BatchNormBackwardPlan<T, Fusion> plan_backward(HandleView handle,
                                                             const BatchNormDescriptor<T, F, Fusion>& norm,
                                                             const Policy& policy = {},
                                                             std::type_identity_t<BatchNormBackwardBlend<T>> blend = {},
                                                             Location where = Location::current()) {
  return BatchNormBackwardPlan<T, Fusion>{detail::plan_batch_norm_backward(handle, detail::Access::erased(norm), policy,
                                                                           blend.data, blend.parameters, where)};
}

}  // namespace cudnnxx
