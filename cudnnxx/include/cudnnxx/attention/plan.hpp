#pragma once

#include <array>
#include <optional>

#include <cudnnxx/attention/operands.hpp>
#include <cudnnxx/plan.hpp>

namespace cudnnxx {

namespace detail {

enum class AttentionPass { inference, training, backward };

SharedPlan plan_attention(HandleView handle, AttentionPass pass, const Attention& attention, const Policy& policy,
                          Location where);
/// Null in place of `NotSupported`.
SharedPlan try_plan_attention(HandleView handle, AttentionPass pass, const Attention& attention, const Policy& policy,
                              Location where);

template <class P>
std::optional<P> unless_null(const SharedPlan& plan) {
  return plan ? std::optional<P>{P{plan}} : std::nullopt;
}

}  // namespace detail

/// Computes y, with no dropout.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
class AttentionInferencePlan : public Plan {
 public:
  using Plan::Plan;
  using Operands = AttentionInferenceOperands<T, Features>;

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& o, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    const std::array<detail::Memory, 7> operands{o.q, o.k, o.v, o.bias, o.q_lengths, o.kv_lengths, o.y};
    run(handle, operands, workspace, where);
  }
};

/// Computes y, with dropout, and what the backward pass needs.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
class AttentionTrainingPlan : public Plan {
 public:
  using Plan::Plan;
  using Operands = AttentionTrainingOperands<T, Features>;

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& o, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    const std::array<detail::Memory, 10> operands{o.q,          o.k, o.v,    o.bias,   o.q_lengths,
                                                  o.kv_lengths, o.y, o.seed, o.offset, o.log_sum_exp};
    run(handle, operands, workspace, where);
  }
};

/// Overwrites the gradients.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
class AttentionBackwardPlan : public Plan {
 public:
  using Plan::Plan;
  using Operands = AttentionBackwardOperands<T, Features>;

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& o, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    const std::array<detail::Memory, 15> operands{o.q,          o.k,  o.v,    o.bias,   o.q_lengths,
                                                  o.kv_lengths, o.y,  o.seed, o.offset, o.log_sum_exp,
                                                  o.dy,         o.dq, o.dk,   o.dv,     o.dbias};
    run(handle, operands, workspace, where);
  }
};

/// Compiles a kernel, which takes about a second. Throws `NotSupported`, with the reason, if no engine fits.
template <class T, AttentionFeatures Features>
[[nodiscard]] AttentionInferencePlan<T, Features> plan_inference(HandleView handle,
                                                                 const AttentionDescriptor<T, Features>& attention,
                                                                 const Policy& policy = {},
                                                                 Location where = Location::current()) {
  return AttentionInferencePlan<T, Features>{detail::plan_attention(handle, detail::AttentionPass::inference,
                                                                    detail::Access::erased(attention), policy, where)};
}

/// See `plan_inference`. Backward supports less than the other passes, so plan it before relying on this.
template <class T, AttentionFeatures Features>
[[nodiscard]] AttentionTrainingPlan<T, Features> plan_training(HandleView handle,
                                                               const AttentionDescriptor<T, Features>& attention,
                                                               const Policy& policy = {},
                                                               Location where = Location::current()) {
  return AttentionTrainingPlan<T, Features>{detail::plan_attention(handle, detail::AttentionPass::training,
                                                                   detail::Access::erased(attention), policy, where)};
}

/// See `plan_inference`.
template <class T, AttentionFeatures Features>
[[nodiscard]] AttentionBackwardPlan<T, Features> plan_backward(HandleView handle,
                                                               const AttentionDescriptor<T, Features>& attention,
                                                               const Policy& policy = {},
                                                               Location where = Location::current()) {
  return AttentionBackwardPlan<T, Features>{detail::plan_attention(handle, detail::AttentionPass::backward,
                                                                   detail::Access::erased(attention), policy, where)};
}

/// Nothing where `plan_inference` would throw `NotSupported`.
template <class T, AttentionFeatures Features>
[[nodiscard]] std::optional<AttentionInferencePlan<T, Features>> try_plan_inference(
    HandleView handle, const AttentionDescriptor<T, Features>& attention, const Policy& policy = {},
    Location where = Location::current()) {
  return detail::unless_null<AttentionInferencePlan<T, Features>>(detail::try_plan_attention(
      handle, detail::AttentionPass::inference, detail::Access::erased(attention), policy, where));
}

/// Nothing where `plan_training` would throw `NotSupported`.
template <class T, AttentionFeatures Features>
[[nodiscard]] std::optional<AttentionTrainingPlan<T, Features>> try_plan_training(
    HandleView handle, const AttentionDescriptor<T, Features>& attention, const Policy& policy = {},
    Location where = Location::current()) {
  return detail::unless_null<AttentionTrainingPlan<T, Features>>(detail::try_plan_attention(
      handle, detail::AttentionPass::training, detail::Access::erased(attention), policy, where));
}

/// Nothing where `plan_backward` would throw `NotSupported`.
template <class T, AttentionFeatures Features>
[[nodiscard]] std::optional<AttentionBackwardPlan<T, Features>> try_plan_backward(
    HandleView handle, const AttentionDescriptor<T, Features>& attention, const Policy& policy = {},
    Location where = Location::current()) {
  return detail::unless_null<AttentionBackwardPlan<T, Features>>(detail::try_plan_attention(
      handle, detail::AttentionPass::backward, detail::Access::erased(attention), policy, where));
}

}  // namespace cudnnxx
