#include "device/gpu/convolution.hpp"

#include <cudnnxx/convolution/plan.hpp>

namespace autograd::detail::gpu {
namespace {

using cx::Direction;

template <Direction D, class T>
Runner<ConvolutionCall> plan_direction(Context& context, const ConvolutionCall::Problem& problem) {
  const auto plan_with = [&](const auto& described) {
    return cx::plan_convolution<D>(context.cudnn(), described.convolution, described.input, described.filter,
                                   context.policy());
  };
  const auto plan = problem.is_planar() ? plan_with(ConvolutionDescriptors<T, 2>{problem})
                                        : plan_with(ConvolutionDescriptors<T, 3>{problem});

  return [&context, plan](const ConvolutionCall& call) {
    const auto x = span_of<T>(call.x, call.problem.x.count());
    const auto w = span_of<T>(call.w, call.problem.w.count());
    const auto y = span_of<T>(call.y, call.problem.y.count());
    const auto workspace = context.workspace(plan.workspace_size());
    if constexpr (D == Direction::forward) {
      plan(context.cudnn(), {.x = x, .w = w, .y = y}, workspace);
    } else if constexpr (D == Direction::backward_data) {
      plan(context.cudnn(), {.dy = y, .w = w, .dx = x}, workspace);
    } else {
      plan(context.cudnn(), {.x = x, .dy = y, .dw = w}, workspace);
    }
  };
}

}  // namespace

template <>
void run_library(Device device, const ConvolutionCall& call) {
  run_typed(device, call, [&]<class T>(Context& context, T) {
    using enum ConvolutionCall::Pass;
    if (call.problem.pass == forward) return plan_direction<Direction::forward, T>(context, call.problem);
    if (call.problem.pass == backward_data) return plan_direction<Direction::backward_data, T>(context, call.problem);
    return plan_direction<Direction::backward_filter, T>(context, call.problem);
  });
}

}  // namespace autograd::detail::gpu
