#pragma once

#include <optional>

#include <cudnnxx/attention/operands.hpp>
#include <cudnnxx/plan.hpp>

namespace cudnnxx {

namespace detail {

enum class AttentionPass { inference, training, backward };

SharedPlan plan_attention(HandleView handle, AttentionPass pass, const Attention& attention, const Policy& policy);

}  // namespace detail

/// Computes y, with no dropout.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
using AttentionInferencePlan = PlanFor<AttentionInferenceOperands<T, Features>>;

/// Computes y, with dropout, and what the backward pass needs.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
using AttentionTrainingPlan = PlanFor<AttentionTrainingOperands<T, Features>>;

/// Overwrites the gradients.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
using AttentionBackwardPlan = PlanFor<AttentionBackwardOperands<T, Features>>;

/// Compiles a kernel, which takes about a second, unless the policy's cache has it. Throws `NotSupported`, with the
/// reason, if no engine fits.
template <class T, AttentionFeatures Features>
[[nodiscard]] AttentionInferencePlan<T, Features> plan_inference(HandleView handle,
                                                                 const AttentionDescriptor<T, Features>& attention,
                                                                 const Policy& policy = {},
                                                                 Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::plan_attention(handle, detail::AttentionPass::inference, detail::Access::erased(attention), policy);
  });
}

/// See `plan_inference`. Backward supports less than the other passes, so plan it before relying on this.
template <class T, AttentionFeatures Features>
[[nodiscard]] AttentionTrainingPlan<T, Features> plan_training(HandleView handle,
                                                               const AttentionDescriptor<T, Features>& attention,
                                                               const Policy& policy = {},
                                                               Location where = Location::current()) {
  static_assert(!Float8<T>, "cudnnxx: attention in FP8 is for inference only");
  return detail::at(where, [&] {
    return detail::plan_attention(handle, detail::AttentionPass::training, detail::Access::erased(attention), policy);
  });
}

/// See `plan_inference`.
template <class T, AttentionFeatures Features>
[[nodiscard]] AttentionBackwardPlan<T, Features> plan_backward(HandleView handle,
                                                               const AttentionDescriptor<T, Features>& attention,
                                                               const Policy& policy = {},
                                                               Location where = Location::current()) {
  static_assert(!Float8<T>, "cudnnxx: attention in FP8 is for inference only");
  static_assert(!Features.paged, "cudnnxx: a paged attention has no backward pass");
  return detail::at(where, [&] {
    return detail::plan_attention(handle, detail::AttentionPass::backward, detail::Access::erased(attention), policy);
  });
}

/// Nothing where `plan_inference` would throw `NotSupported`.
template <class T, AttentionFeatures Features>
[[nodiscard]] std::optional<AttentionInferencePlan<T, Features>> try_plan_inference(
    HandleView handle, const AttentionDescriptor<T, Features>& attention, const Policy& policy = {},
    Location where = Location::current()) {
  return detail::unless_unsupported([&] { return plan_inference(handle, attention, policy, where); });
}

/// Nothing where `plan_training` would throw `NotSupported`.
template <class T, AttentionFeatures Features>
[[nodiscard]] std::optional<AttentionTrainingPlan<T, Features>> try_plan_training(
    HandleView handle, const AttentionDescriptor<T, Features>& attention, const Policy& policy = {},
    Location where = Location::current()) {
  return detail::unless_unsupported([&] { return plan_training(handle, attention, policy, where); });
}

/// Nothing where `plan_backward` would throw `NotSupported`.
template <class T, AttentionFeatures Features>
[[nodiscard]] std::optional<AttentionBackwardPlan<T, Features>> try_plan_backward(
    HandleView handle, const AttentionDescriptor<T, Features>& attention, const Policy& policy = {},
    Location where = Location::current()) {
  return detail::unless_unsupported([&] { return plan_backward(handle, attention, policy, where); });
}

}  // namespace cudnnxx
