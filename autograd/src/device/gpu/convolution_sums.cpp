#include <cudnnxx/fused/batch_norm.hpp>

#include "device/gpu/convolution.hpp"

namespace autograd::detail::gpu {
namespace {

Runner<ConvolutionSumsCall> plan_sums(Context& context, const ConvolutionCall::Problem& problem) {
  using T = cx::half;
  const ConvolutionDescriptors<T, 2> described{problem};
  const auto graph = cx::fused::forward_statistics(described.convolution, described.input, described.filter);
  const auto planned = cx::graph::try_plan_graph(context.cudnn(), graph, fused_only(context.policy()));
  if (!planned) return decline<ConvolutionSumsCall>;

  return [&context, plan = *planned](const ConvolutionSumsCall& call) {
    const std::int64_t channels = call.problem.y.c;
    plan(context.cudnn(),
         {.x = span_of<T>(call.x, call.problem.x.count()),
          .w = span_of<T>(call.w, call.problem.w.count()),
          .y = span_of<T>(call.y, call.problem.y.count()),
          .sum = span_of<float>(call.sums, channels),
          .square_sum = span_of<float>(call.sums + channels, channels)},
         context.workspace(plan.workspace_size()));
    *call.served = true;
  };
}

}  // namespace

template <>
void run_library(Device device, const ConvolutionSumsCall& call) {
  Context& context = Context::of(device);
  context.use([&] { context.run_planned(call, [&] { return plan_sums(context, call.problem); }); });
}

}  // namespace autograd::detail::gpu
