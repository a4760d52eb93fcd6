#include <cudnnxx/untyped/families.hpp>

#include "device/calls.hpp"
#include "device/gpu/typed.hpp"

namespace autograd::detail::gpu {
namespace {

Runner<ConvolutionCall> plan_pass(Context& context, const ConvolutionCall::Problem& problem, cudnnDataType_t type) {
  const auto spatial = [&](const std::array<std::int64_t, 3>& values, cx::untyped::Extents list = {}) {
    list.insert(list.end(), values.begin() + (problem.is_planar() ? 1 : 0), values.end());
    return list;
  };
  const auto layout = [&](const Images& of) {
    return cx::untyped::Layout{type, cx::Order::channels_last, spatial({of.d, of.h, of.w}, {of.n, of.c})};
  };
  const cx::untyped::ConvolutionOptions options{.padding = spatial(problem.sliding.padding),
                                                .stride = spatial(problem.sliding.stride),
                                                .dilation = spatial(problem.sliding.dilation),
                                                .groups = problem.sliding.groups};
  constexpr std::array directions{cx::Direction::forward, cx::Direction::backward_data, cx::Direction::backward_filter};
  const auto plan = cx::untyped::plan_convolution(context.cudnn(), directions[static_cast<int>(problem.pass)],
                                                  {layout(problem.x), layout(problem.w), options}, context.policy());
  return [&context, plan, type](const ConvolutionCall& call) {
    const auto as = [&](std::size_t place, void* data, const Images& of) {
      return cx::untyped::Operand{plan.parameters()[place].name, type, data, static_cast<std::size_t>(of.count())};
    };
    plan(context.cudnn(), {as(0, call.x, call.problem.x), as(1, call.w, call.problem.w), as(2, call.y, call.problem.y)},
         context.workspace(plan.workspace_size()));
  };
}

}  // namespace

template <>
void run_library(Device device, const ConvolutionCall& call) {
  run_typed(device, call,
            [&]<class T>(Context& context, T) { return plan_pass(context, call.problem, cx::data_type_of<T>); });
}

}  // namespace autograd::detail::gpu
