#include <cudnnxx/fused/convolution.hpp>

#include "device/gpu/convolution.hpp"

namespace autograd::detail::gpu {
namespace {

using cx::fused::Residual;

template <class T, Residual R>
Runner<FusedConvolutionCall> plan_fused(Context& context, const FusedConvolutionCall::Problem& problem) {
  const ConvolutionDescriptors<T, 2> described{problem};
  const auto graph =
      cx::fused::bias_activation<R>(described.convolution, described.input, described.filter,
                                    problem.relu ? cx::graph::Activation::relu() : cx::graph::Activation::identity());
  const auto planned = cx::graph::try_plan_graph(context.cudnn(), graph, fused_only(context.policy()));
  if (!planned) return decline<FusedConvolutionCall>;

  return [&context, plan = *planned](const FusedConvolutionCall& call) {
    const auto x = span_of<T>(call.x, call.problem.x.count());
    const auto w = span_of<T>(call.w, call.problem.w.count());
    const auto bias = span_of<T>(call.bias, call.problem.y.c);
    const auto y = span_of<T>(call.y, call.problem.y.count());
    const auto workspace = context.workspace(plan.workspace_size());
    if constexpr (R == Residual::add) {
      plan(context.cudnn(), {.x = x, .w = w, .bias = bias, .z = span_of<T>(call.z, call.problem.y.count()), .y = y},
           workspace);
    } else {
      plan(context.cudnn(), {.x = x, .w = w, .bias = bias, .y = y}, workspace);
    }
    *call.served = true;
  };
}

}  // namespace

template <>
void run_library(Device device, const FusedConvolutionCall& call) {
  run_typed(device, call, [&]<class T>(Context& context, T) -> Runner<FusedConvolutionCall> {
    if constexpr (!std::is_same_v<T, double>) {
      if (call.problem.is_planar()) {
        return call.problem.residual ? plan_fused<T, Residual::add>(context, call.problem)
                                     : plan_fused<T, Residual::none>(context, call.problem);
      }
    }
    return decline<FusedConvolutionCall>;
  });
}

}  // namespace autograd::detail::gpu
