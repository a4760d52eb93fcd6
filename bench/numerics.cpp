// What each kind of numerics that a Policy can allow costs in precision, and gains in time.

#include <algorithm>

#include "planned_convolution.hpp"

namespace bench {

namespace {

struct Choice {
  std::string_view name;
  Precision precision;
  cx::Direction direction;
  /// The note that the engine must have; null for one with no note that needs permission.
  bool cx::Numerics::* note;
};

using enum cx::Direction;

constexpr std::array<Choice, 8> choices{{
    {"plain", Precision::fp32, forward, nullptr},
    {"FFT", Precision::fp32, forward, &cx::Numerics::fft},
    {"Winograd", Precision::fp32, forward, &cx::Numerics::winograd_nonfused},
    {"TF32", Precision::tf32, forward, &cx::Numerics::tf32},
    {"plain", Precision::fp16, backward_filter, nullptr},
    {"half sums", Precision::fp16, backward_filter, &cx::Numerics::reduced_precision_reduction},
    {"plain", Precision::bf16, backward_filter, nullptr},
    {"half sums", Precision::bf16, backward_filter, &cx::Numerics::reduced_precision_reduction},
}};

const cx::Policy plain{.allow_fft = false, .allow_winograd = false};

/// The heuristics' first engine with the note, found by excluding those before it.
std::optional<PlannedConvolution> first_with(const Gpu& gpu, const ConvolutionSpec& spec,
                                             bool cx::Numerics::* note) try {
  if (note == nullptr) return plan(gpu, spec, spec.type(), plain);
  for (cx::Policy policy = classic_numerics(spec.precision);;) {
    PlannedConvolution planned = plan(gpu, spec, spec.type(), policy);
    if (planned.plan.numerics().*note) return planned;
    policy.exclude.push_back(planned.plan.engine().substr(0, planned.plan.engine().find(':')));
  }
} catch (const cx::NotSupported&) {
  return std::nullopt;
}

void measure(const Context& context, const Layer& layer, const Choice& choice) {
  const Gpu& gpu = *context.gpu;
  const auto spec =
      ConvolutionSpec::of(context, layer, choice.direction, choice.precision, choice.direction == backward_filter);
  if (spec.precision != choice.precision) return;
  Row row{.name = fmt::format("{}: {}", spec.label(), choice.name)};
  const std::optional<PlannedConvolution> chosen = first_with(gpu, spec, choice.note);
  if (!chosen) return context.report.note(row.name + ": cuDNN has no such engine here");

  const PlannedConvolution exact = plan(gpu, spec, CUDNN_DATA_DOUBLE, plain);
  const PlannedConvolution baseline = plan(gpu, spec, spec.type(), plain);
  cx::Workspace workspace{
      std::max({exact.plan.workspace_size(), chosen->plan.workspace_size(), baseline.plan.workspace_size()}),
      gpu.stream};
  ConvolutionData wide{gpu, spec, CUDNN_DATA_DOUBLE}, data{gpu, spec, spec.type()};
  Array expected = wide.result(), result = data.result();
  exact.run(wide.writing(expected), workspace);
  chosen->run(data.writing(result), workspace);

  row.error = gpu.difference(result, expected);
  row.workspace = chosen->plan.workspace_size();
  row.engine = chosen->plan.engine();
  row.baseline_engine = baseline.plan.engine();
  std::tie(row.ours, row.baseline) = gpu.time([&] { chosen->run(data.writing(result), workspace); },
                                              [&] { baseline.run(data.writing(result), workspace); });
  context.report.add(row);
}

}  // namespace

void numerics(const Context& context) {
  context.report.begin(
      "numerics", "the error against float64 of the heuristics' first engine of each kind, timed against a plain one");
  const std::vector<Layer> built_in{{"", 32, 64, 28, 28, 64, 3, 3, 1, 1, 1, 1},
                                    {"", 32, 64, 28, 28, 64, 5, 5, 2, 2, 1, 1}};
  for (const Layer& layer : context.layers.empty() ? built_in : context.layers) {
    for (const Choice& choice : choices) measure(context, layer, choice);
  }
}

}  // namespace bench
