#include <cudnnxx/batch_norm/plan.hpp>

#include "device/calls.hpp"
#include "device/gpu/typed.hpp"

namespace autograd::detail::gpu {
namespace {

template <class T>
cx::BatchNormDescriptor<T, cx::NHWC> describe_norm(const Normalization& problem) {
  return cx::BatchNormDescriptor<T, cx::NHWC>{describe_images<T>(problem.images), {.epsilon = problem.eps}};
}

/// As in PyTorch, only convolutions are searched and limited.
cx::Policy norm_policy(Context& context) { return {.deterministic = context.policy().deterministic}; }

/// Gives a call's pointers their types and lengths.
template <class T>
struct Spans {
  Images images;

  auto data(auto* pointer) const { return span_of<T>(pointer, images.count()); }
  auto channels(auto* pointer) const { return span_of<cx::Scalar<T>>(pointer, images.c); }
};

template <class T>
Runner<BatchNormTrainingCall> plan_training(Context& context, const Normalization& problem) {
  const auto plan = cx::plan_training(context.cudnn(), describe_norm<T>(problem), norm_policy(context));
  return [&context, plan, as = Spans<T>{problem.images}](const BatchNormTrainingCall& call) {
    cx::BatchNormTrainingOperands<T> operands{
        .x = as.data(call.x),
        .y = as.data(call.y),
        .scale = as.channels(call.weight),
        .bias = as.channels(call.bias),
        .saved = {{.mean = as.channels(call.mean), .inv_std = as.channels(call.inverse_std)}},
        .averaging_factor = call.momentum};
    if (call.running_mean != nullptr) {
      operands.running = {{.mean = as.channels(call.running_mean), .variance = as.channels(call.running_var)}};
    }
    plan(context.cudnn(), operands, context.workspace(plan.workspace_size()));
  };
}

template <class T>
Runner<BatchNormInferenceCall> plan_inference(Context& context, const Normalization& problem) {
  const auto plan = cx::plan_inference(context.cudnn(), describe_norm<T>(problem), norm_policy(context));
  return [&context, plan, as = Spans<T>{problem.images}](const BatchNormInferenceCall& call) {
    plan(context.cudnn(),
         {.x = as.data(call.x),
          .y = as.data(call.y),
          .scale = as.channels(call.weight),
          .bias = as.channels(call.bias),
          .running = {.mean = as.channels(call.running_mean), .variance = as.channels(call.running_var)}},
         context.workspace(plan.workspace_size()));
  };
}

template <class T>
Runner<BatchNormBackwardCall> plan_backward(Context& context, const Normalization& problem) {
  const auto plan = cx::plan_backward(context.cudnn(), describe_norm<T>(problem), norm_policy(context));
  return [&context, plan, as = Spans<T>{problem.images}](const BatchNormBackwardCall& call) {
    plan(context.cudnn(),
         {.x = as.data(call.x),
          .dy = as.data(call.dy),
          .dx = as.data(call.dx),
          .scale = as.channels(call.weight),
          .dscale = as.channels(call.dweight),
          .dbias = as.channels(call.dbias),
          .saved = {{.mean = as.channels(call.mean), .inv_std = as.channels(call.inverse_std)}}},
         context.workspace(plan.workspace_size()));
  };
}

}  // namespace

template <>
void run_library(Device device, const BatchNormTrainingCall& call) {
  run_typed(device, call, [&]<class T>(Context& context, T) { return plan_training<T>(context, call.problem); });
}

template <>
void run_library(Device device, const BatchNormInferenceCall& call) {
  run_typed(device, call, [&]<class T>(Context& context, T) { return plan_inference<T>(context, call.problem); });
}

template <>
void run_library(Device device, const BatchNormBackwardCall& call) {
  run_typed(device, call, [&]<class T>(Context& context, T) { return plan_backward<T>(context, call.problem); });
}

}  // namespace autograd::detail::gpu
