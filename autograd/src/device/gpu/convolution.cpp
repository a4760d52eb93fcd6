#include <cudnnxx/result.hpp>
#include <cudnnxx/untyped/families.hpp>

#include "device/calls.hpp"
#include "device/gpu/fastest.hpp"
#include "device/gpu/typed.hpp"

namespace autograd::detail::gpu {
namespace {

/// cuDNN's first choice can take five times as long as its second. To time a few costs some milliseconds, which a large
/// convolution of a compiled step soon repays, unless the first is already as fast as a good one is on Hopper.
bool is_worth_a_search(Context& context, const ConvolutionCall::Problem& p, const std::function<void()>& launch) {
  constexpr double good_terms_per_ms = 200e9;
  constexpr double good_bytes_per_ms = 2e9;
  const auto terms = static_cast<double>(p.y.pixels()) * static_cast<double>(p.w.count());
  const auto bytes = static_cast<double>((p.x.count() + p.y.count()) * element_size(p.dtype));
  return terms >= 0x1p29 && is_in_program() && !backends::cudnn.benchmark && !backends::cudnn.deterministic &&
         milliseconds_of(context, launch) > std::max(terms / good_terms_per_ms, bytes / good_bytes_per_ms);
}

/// A pass writes all of its result and reads none, so its engines can be timed on the operands of `first`.
Runner<ConvolutionCall> plan_pass(Context& context, const ConvolutionCall& first, cudnnDataType_t type) {
  const ConvolutionCall::Problem& problem = first.problem;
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
  const auto run = [&context, type](const cx::untyped::Plan& plan, const ConvolutionCall& call) {
    const auto as = [&](std::size_t place, void* data, const Images& of) {
      return cx::untyped::Operand{plan.parameters()[place].name, type, data, static_cast<std::size_t>(of.count())};
    };
    plan(context.cudnn(), {as(0, call.x, call.problem.x), as(1, call.w, call.problem.w), as(2, call.y, call.problem.y)},
         context.workspace(plan.workspace_size()));
  };
  cx::Policy policy = context.policy();
  const auto best_left = [&] {
    return cx::untyped::plan_convolution(context.cudnn(), directions[static_cast<int>(problem.pass)],
                                         {layout(problem.x), layout(problem.w), options}, policy);
  };
  std::vector plans{best_left()};
  const std::size_t rivals = is_worth_a_search(context, problem, [&] { run(plans[0], first); }) ? 3 : 0;
  policy.workspace_limit = std::min(policy.workspace_limit, std::max<std::size_t>(plans[0].workspace_size(), 64 << 20));
  while (plans.size() <= rivals) {
    policy.exclude.push_back(plans.back().engine());
    const auto next = cx::try_plan(best_left);
    if (!next) break;
    plans.push_back(next.value());
  }
  return std::bind_front(run, plans[fastest(context, plans.size(), [&](std::size_t i) { run(plans[i], first); })]);
}

}  // namespace

template <>
void run_library(Device device, const ConvolutionCall& call) {
  run_typed(device, call, [&]<class T>(Context& context, T) { return plan_pass(context, call, cx::data_type_of<T>); });
}

}  // namespace autograd::detail::gpu
