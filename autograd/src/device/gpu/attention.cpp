#include <cudnnxx/attention/plan.hpp>

#include "base/check.hpp"
#include "device/attention_call.hpp"
#include "device/gpu/typed.hpp"

namespace autograd::detail::gpu {
namespace {

using AttentionPass = AttentionCall::Pass;

template <class T, cx::AttentionFeatures Features>
cx::AttentionDescriptor<T, Features> describe_attention(const AttentionCall::Problem& p) {
  const auto of = [](const AttentionCall::Array& array) {
    const auto dims = [](const auto& values) { return cx::Dims<4>{values[0], values[1], values[2], values[3]}; };
    return cx::AttentionTensor<T>{dims(array.sizes), dims(array.strides)};
  };
  using Descriptor = cx::AttentionDescriptor<T, Features>;
  const cx::AttentionOptions options{p.causal ? cx::Causal::top_left : cx::Causal::none, p.scale, p.dropout};
  if constexpr (Features.bias) {
    return Descriptor{of(p.q), of(p.k), of(p.v), of(p.bias), options}.with_output(of(p.y));
  } else {
    return Descriptor{of(p.q), of(p.k), of(p.v), options}.with_output(of(p.y));
  }
}

template <bool Present, class T>
auto operand_if(auto* data, std::int64_t count) {
  if constexpr (Present) {
    return span_of<T>(data, count);
  } else {
    return cx::NoOperand{};
  }
}

/// Answers whether there is a `plan`, or runs it on the operands that `bind` finds in the call.
template <class Plan, class Bind>
Runner<AttentionCall> runner_for(Context& context, std::optional<Plan> plan, Bind bind) {
  return [&context, plan = std::move(plan), bind](const AttentionCall& call) {
    if (call.supported != nullptr) {
      *call.supported = plan.has_value();
      return;
    }
    require<Error>(plan.has_value(), "scaled_dot_product_attention",
                   "cuDNN has no kernel for this pass under the present backend settings");
    (*plan)(context.cudnn(), bind(call), context.workspace(plan->workspace_size()));
  };
}

/// The operands that every pass has, followed by `rest`.
template <class Operands, class T, cx::AttentionFeatures Features, class... Rest>
Operands operands(const AttentionCall& call, const Rest&... rest) {
  const AttentionCall::Problem& p = call.problem;
  return {span_of<T>(call.q, p.q.span()),
          span_of<T>(call.k, p.k.span()),
          span_of<T>(call.v, p.v.span()),
          operand_if<Features.bias, T>(call.bias, p.bias.span()),
          {},
          {},
          rest...};
}

template <class T, cx::AttentionFeatures Features>
Runner<AttentionCall> plan_with(Context& context, const AttentionCall::Problem& p) {
  const auto attention = describe_attention<T, Features>(p);
  // Each engine takes a second to compile, so they are not timed. As in PyTorch, only convolutions are limited.
  const cx::Policy policy{.deterministic = context.policy().deterministic, .cache = context.policy().cache};
  const auto y = [count = p.y.span()](auto* data) { return span_of<T>(data, count); };
  if (p.pass == AttentionPass::inference) {
    return runner_for(context, cx::try_plan_inference(context.cudnn(), attention, policy), [y](const auto& call) {
      return operands<cx::AttentionInferenceOperands<T, Features>, T, Features>(call, y(call.y));
    });
  }

  // The seed is a random number of its own for each use, so it can serve as the offset too.
  const auto seed = [](const AttentionCall& call) { return operand_if<Features.dropout, std::int64_t>(call.seed, 1); };
  const auto saved = [count = p.q.sizes[0] * p.q.sizes[1] * p.q.sizes[2]](const AttentionCall& call) {
    return span_of<float>(call.log_sum_exp, count);
  };
  if (p.pass == AttentionPass::training) {
    return runner_for(context, cx::try_plan_training(context.cudnn(), attention, policy), [=](const auto& call) {
      return operands<cx::AttentionTrainingOperands<T, Features>, T, Features>(call, seed(call), seed(call), y(call.y),
                                                                               saved(call));
    });
  }
  return runner_for(context, cx::try_plan_backward(context.cudnn(), attention, policy), [=](const auto& call) {
    return operands<cx::AttentionBackwardOperands<T, Features>, T, Features>(
        call, seed(call), seed(call), y(call.y), saved(call), y(call.dy), span_of<T>(call.dq, p.q.span()),
        span_of<T>(call.dk, p.k.span()), span_of<T>(call.dv, p.v.span()),
        operand_if<Features.bias_gradient, T>(call.dbias, p.bias.span()));
  });
}

template <class T, bool Drops = false>
Runner<AttentionCall> plan(Context& context, const AttentionCall::Problem& p) {
  using Features = cx::AttentionFeatures;
  if (!Drops && p.dropout > 0) return plan<T, true>(context, p);
  if (p.learns_bias) return plan_with<T, Features{.bias = true, .bias_gradient = true, .dropout = Drops}>(context, p);
  return p.has_bias ? plan_with<T, Features{.bias = true, .dropout = Drops}>(context, p)
                    : plan_with<T, Features{.dropout = Drops}>(context, p);
}

}  // namespace

template <>
void run_library(Device device, const AttentionCall& call) {
  Context& context = Context::of(device);
  context.use([&] {
    context.run_planned(call, [&] {
      return (call.problem.dtype == float16 ? plan<cx::half> : plan<cx::bfloat16>)(context, call.problem);
    });
  });
}

}  // namespace autograd::detail::gpu
