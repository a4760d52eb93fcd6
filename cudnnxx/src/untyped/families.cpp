#include <algorithm>

#include <cudnnxx/convolution/plan.hpp>

#include "backend/convolution.hpp"
#include "base/layouts.hpp"
#include "families/batch_norm/passes.hpp"
#include "generator/steps.hpp"
#include "planner/planner.hpp"
#include "planner/sequence.hpp"
#include "untyped/signature.hpp"

namespace cudnnxx {

detail::Convolution detail::convolution_of(const untyped::ConvolutionOptions& options, const Layout& data,
                                           const Layout& filter) {
  require_images("a convolution", filter);
  require(filter.order() != Order::strided, "a filter must have a packed format, but it is {}", filter.to_string());
  require_same_format("a convolution", data, filter);
  require(options.mode == ConvolutionMode::cross_correlation || options.mode == ConvolutionMode::convolution,
          "{} is no mode of a convolution", static_cast<int>(options.mode));
  const cudnnDataType_t usual = data.type() == CUDNN_DATA_INT8 ? CUDNN_DATA_INT32 : compute_type(data.type());
  Convolution result{.compute = options.compute.value_or(usual),
                     .rank = filter.rank() - 2,
                     .groups = options.groups,
                     .mode = options.mode};
  require(result.compute == usual || (data.type() == CUDNN_DATA_HALF && result.compute == CUDNN_DATA_HALF),
          "a convolution of {} data computes in {}, not in {}", name_of(data.type()), name_of(usual),
          name_of(result.compute));
  const untyped::Extents ones(result.rank, 1);
  const untyped::Extents padding = spatial("the padding", options.padding, filter, untyped::Extents(result.rank));
  std::ranges::copy(padding, result.padding.begin());
  std::ranges::copy(spatial("padding_end", options.padding_end, filter, padding), result.padding_end.begin());
  std::ranges::copy(spatial("the stride", options.stride, filter, ones), result.stride.begin());
  std::ranges::copy(spatial("the dilation", options.dilation, filter, ones), result.dilation.begin());
  result.validate();
  return result;
}

namespace untyped {

namespace {

using detail::layout_of;
using detail::require;
using detail::Signature;
using detail::batch_norm::Pass;

bool is_empty(const Layout& layout) { return layout.size() == 0; }

/// Of one sample, for an empty batch.
detail::ConvolutionProblem problem_of(Direction direction, const Convolution& given, detail::Blending blend = {}) {
  require(direction >= Direction::forward && direction <= Direction::backward_filter, "{} is no direction",
          static_cast<int>(direction));
  const detail::Layout &x = layout_of(given.input), &w = layout_of(given.filter);
  require(!is_empty(given.filter), "a convolution needs at least one filter");
  require(detail::is_floating(x.type()),
          "a convolution takes half, bfloat16, float or double data, and only in a graph "
          "int8 or FP8, but the input is {}",
          given.input);
  const detail::Convolution convolution = convolution_of(given.options, x, w);
  const detail::Layout y = given.output ? layout_of(*given.output) : convolution.output(x, w);
  require(w.type() == x.type() && y.type() == x.type(),
          "a convolution's input, filter and output must have one element type, but they have {}, {} and {}",
          detail::name_of(x.type()), detail::name_of(w.type()), detail::name_of(y.type()));
  require_same_format("a convolution", y, w);
  require(!given.output || is_empty(*given.output) == is_empty(given.input),
          "a convolution's input and output must both be empty, or neither");
  const detail::ConvolutionProblem problem{direction, convolution, x, w, y, blend};
  problem.validate();
  return problem;
}

/// For no samples: the gradients of the parameters are blended with 0, and all else stays as it is.
Plan plan_empty(HandleView handle, const detail::Problem& problem, Signature signature,
                const std::vector<std::string_view>& parameters, double beta) {
  namespace generator = detail::generator;
  const detail::Target target = detail::Target::of(handle);
  const DeviceGuard guard{target.device};
  const auto steps = std::make_shared<detail::Sequence>();
  for (std::size_t i = 0; i < signature.slots.size(); ++i) {
    Parameter& parameter = signature.parameters[i];
    const detail::Slot& slot = problem.slots[signature.slots[i]];
    const auto is_named = [&](std::string_view start) { return slot.name.starts_with(start); };
    if (std::ranges::none_of(parameters, is_named)) {
      parameter.layout = Layout{detail::batch_slice(slot.layout, 1), true};
    } else if (slot.name.starts_with('d') && beta != 1) {
      const generator::Term place = generator::operand(0, slot);
      steps->add(beta == 0 ? detail::zero(slot.layout.size_bytes())
                           : generator::kernels_for({{convert(place->type, place * beta), place}}, {slot}, target),
                 {{.slot = signature.slots[i]}});
    }
  }
  detail::PlanState state{.description = "an empty batch for " + problem.description,
                          .slots = problem.slots,
                          .executable = steps,
                          .workspace_size = steps->workspace_size(),
                          .engine = "empty",
                          .device = target.device};
  return {std::make_shared<const detail::PlanState>(std::move(state)), std::move(signature)};
}

detail::BatchNorm norm_of(const BatchNorm& norm) {
  detail::Layout data = layout_of(norm.data);
  require_images("batch norm", data);
  require(detail::is_floating(data.type()), "batch norm takes half, bfloat16, float or double data, but got {}",
          norm.data);
  // A variance needs two values.
  return {is_empty(norm.data) ? detail::batch_slice(data, 2) : data, norm.options, norm.fusion};
}

Plan plan_pass(HandleView handle, Pass pass, const BatchNorm& norm, const Policy& policy,
               BatchNormBackwardBlend<double> blend) {
  const detail::Problem problem = problem_for(pass, norm_of(norm), blend.data, blend.parameters);
  Signature signature{problem.slots};
  if (norm.fusion != BatchNormFusion::add_relu) signature.remove("z"), signature.remove("dz");
  if (norm.fusion == BatchNormFusion::none && pass == Pass::backward) signature.remove("y"), signature.remove("bias");
  for (Parameter& parameter : signature.parameters) {
    const bool is_paired = parameter.name.find('.') != std::string::npos;
    parameter.is_optional = pass != Pass::inference && (is_paired || parameter.role == Parameter::Role::number);
  }
  if (pass == Pass::training) signature.averaging_factors = {signature.slots.back()};
  if (!is_empty(norm.data)) return {make_plan(handle, problem, policy), std::move(signature)};
  return plan_empty(handle, problem, std::move(signature),
                    {"scale", "bias", "dscale", "dbias", "running", "saved", "averaging_factor"},
                    blend.parameters.beta);
}

}  // namespace

Layout output_of(const Convolution& convolution, Location where) {
  return detail::at(
      where, [&] { return Layout{problem_of(Direction::forward, convolution).output, is_empty(convolution.input)}; });
}

Plan plan_convolution(HandleView handle, Direction direction, const Convolution& convolution, const Policy& policy,
                      Blend<double> blend, Location where) {
  return detail::at(where, [&] {
    const detail::ConvolutionProblem problem = problem_of(direction, convolution, blend);
    Signature signature{slots_of(problem)};
    if (is_empty(convolution.input)) return plan_empty(handle, undivided(problem), signature, {"w", "dw"}, blend.beta);
    return Plan{detail::plan_convolution(handle, problem, policy), std::move(signature)};
  });
}

Layout parameters_of(const BatchNorm& norm, Location where) {
  return detail::at(where, [&] { return Layout{norm_of(norm).parameters()}; });
}

Plan plan_training(HandleView handle, const BatchNorm& norm, const Policy& policy, Blend<double> blend,
                   Location where) {
  return detail::at(where, [&] { return plan_pass(handle, Pass::training, norm, policy, {blend}); });
}

Plan plan_inference(HandleView handle, const BatchNorm& norm, const Policy& policy, Blend<double> blend,
                    Location where) {
  return detail::at(where, [&] { return plan_pass(handle, Pass::inference, norm, policy, {blend}); });
}

Plan plan_backward(HandleView handle, const BatchNorm& norm, const Policy& policy, BatchNormBackwardBlend<double> blend,
                   Location where) {
  return detail::at(where, [&] { return plan_pass(handle, Pass::backward, norm, policy, blend); });
}

}  // namespace untyped

}  // namespace cudnnxx
