#include <cudnnxx/fused/convolution.hpp>

#include "device/calls.hpp"
#include "device/gpu/typed.hpp"

namespace autograd::detail::gpu {
namespace {

using cx::fused::Residual;

template <class T, Residual R>
Runner<FusedConvolutionCall> plan_fused(Context& context, const FusedConvolutionCall::Problem& problem) {
  const auto planar = [](const std::array<std::int64_t, 3>& values) { return cx::Dims<2>{values[1], values[2]}; };
  const Sliding& sliding = problem.sliding;
  const Images& filters = problem.w;
  const auto graph = cx::fused::bias_activation<R>(
      cx::ConvolutionDescriptor<cx::Scalar<T>>{{.padding = planar(sliding.padding),
                                                .stride = planar(sliding.stride),
                                                .dilation = planar(sliding.dilation),
                                                .groups = sliding.groups}},
      describe_images<T>(problem.x),
      cx::FilterDescriptor<T, cx::NHWC>{{.k = filters.n, .c = filters.c, .r = filters.h, .s = filters.w}},
      problem.relu ? cx::graph::Activation::relu() : cx::graph::Activation::identity());
  // Where cuDNN has no fused engine, the engine's own kernels do better than a graph's steps.
  cx::Policy policy = context.policy();
  policy.exclude.emplace_back("steps");
  const auto planned = cx::graph::try_plan_graph(context.cudnn(), graph, policy);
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
