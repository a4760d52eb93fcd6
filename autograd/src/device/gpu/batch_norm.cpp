#include <cudnnxx/untyped/families.hpp>

#include "device/calls.hpp"
#include "device/gpu/typed.hpp"

namespace autograd::detail::gpu {
namespace {

/// A pass of batch norm, with the types and lengths of its operands.
struct NormPass {
  using Operand = cx::untyped::Operand;

  Context& context;
  cx::untyped::Plan plan;
  cx::untyped::Layout images, parameters;

  Operand data(const char* name, auto* at) const { return {name, images.type(), at, images.size()}; }
  Operand channels(const char* name, auto* at) const { return {name, parameters.type(), at, parameters.size()}; }
  void run(std::span<const Operand> operands) const {
    plan(context.cudnn(), operands, context.workspace(plan.workspace_size()));
  }

  void operator()(const BatchNormTrainingCall& call) const {
    const std::array all{data("x", call.x),
                         data("y", call.y),
                         channels("scale", call.weight),
                         channels("bias", call.bias),
                         channels("saved.mean", call.mean),
                         channels("saved.inv_std", call.inverse_std),
                         Operand{"averaging_factor", call.momentum},
                         channels("running.mean", call.running_mean),
                         channels("running.variance", call.running_var)};
    run(std::span{all}.first(all.size() - (call.running_mean == nullptr ? 2 : 0)));
  }

  void operator()(const BatchNormInferenceCall& call) const {
    run(std::array{data("x", call.x), data("y", call.y), channels("scale", call.weight), channels("bias", call.bias),
                   channels("running.mean", call.running_mean), channels("running.variance", call.running_var)});
  }

  void operator()(const BatchNormBackwardCall& call) const {
    run(std::array{data("x", call.x), data("dy", call.dy), data("dx", call.dx), channels("scale", call.weight),
                   channels("dscale", call.dweight), channels("dbias", call.dbias), channels("saved.mean", call.mean),
                   channels("saved.inv_std", call.inverse_std)});
  }
};

template <class Call, class Plan>
void run_norm(Device device, const Call& call, Plan plan) {
  run_typed(device, call, [&]<class T>(Context& context, T) {
    const auto [n, c, d, h, w] = call.problem.images;
    const cx::untyped::BatchNorm norm{{cx::data_type_of<T>, cx::Order::channels_last, {n, c, d * h, w}},
                                      {.epsilon = call.problem.eps}};
    // As in PyTorch, only convolutions are searched and limited.
    const cx::Policy policy{.deterministic = context.policy().deterministic};
    return NormPass{context, plan(context.cudnn(), norm, policy, {}, cx::Location::current()), norm.data,
                    parameters_of(norm)};
  });
}

}  // namespace

template <>
void run_library(Device device, const BatchNormTrainingCall& call) {
  run_norm(device, call, cx::untyped::plan_training);
}

template <>
void run_library(Device device, const BatchNormInferenceCall& call) {
  run_norm(device, call, cx::untyped::plan_inference);
}

template <>
void run_library(Device device, const BatchNormBackwardCall& call) {
  run_norm(device, call, cx::untyped::plan_backward);
}

}  // namespace autograd::detail::gpu
