// The suites that set a timed plan against the best classic algorithm: conv, microbatch and tradeoff.

#include <algorithm>

#include "planned_convolution.hpp"

namespace bench {

namespace {

constexpr std::size_t mib = 1 << 20;

/// Either result may come from non-fused Winograd, which is about 1e-3 off in fp32, or from partial sums in a half
/// type.
double tolerance_for(Precision precision) { return precision == Precision::fp32 ? 4e-3 : 3e-2; }

Row compare(const Context& context, const ConvolutionSpec& spec, cx::DeviceSpan<std::byte> workspace,
            cx::MicroBatch slices) {
  const Gpu& gpu = *context.gpu;
  ConvolutionData data{gpu, spec, spec.type()};
  Array our_result = data.result(), raw_result = data.result();

  cx::Policy policy = classic_numerics(spec.precision);
  policy.workspace_limit = workspace.size();
  policy.search = cx::Search::timed;
  policy.micro_batch = slices;
  policy.cache = context.cache;
  const PlannedConvolution planned = plan(gpu, spec, spec.type(), policy);
  const Work ours = [&] { planned.run(data.writing(our_result), workspace); };

  // cuDNN's find times each algorithm once, so its leaders are timed again.
  const RawConvolution raw{gpu.handle.native(), spec};
  const auto by = [&](const RawConvolution::Algorithm& algorithm) -> Work {
    return [&, algorithm] { raw.run(algorithm, data.writing(raw_result), workspace); };
  };
  const std::vector<RawConvolution::Algorithm> found = raw.find(data.writing(raw_result), workspace);
  if (found.empty()) throw std::runtime_error{spec.label() + ": no classic algorithm fits the workspace limit"};
  std::vector<double> leaders(std::min<std::size_t>(found.size(), 2));
  for (std::size_t i = 0; i < leaders.size(); ++i) leaders[i] = gpu.time(by(found[i])).ms;
  const RawConvolution::Algorithm best = found[std::ranges::min_element(leaders) - leaders.begin()];
  const Work baseline = by(best);

  ours();
  baseline();
  Row row{.name = spec.label(),
          .workspace = planned.plan.workspace_size(),
          .engine = planned.plan.engine(),
          .baseline_engine = fmt::format("algorithm {}, math type {}", best.id, static_cast<int>(best.math))};
  row.error = gpu.require_close(row.name, our_result, raw_result, tolerance_for(spec.precision));
  std::tie(row.ours, row.baseline) = gpu.time(ours, baseline);
  row.tflops = spec.layer.flops() / row.ours.ms / 1e9;
  return row;
}

}  // namespace

void conv(const Context& context) {
  cx::Workspace workspace{context.workspace_limit.value_or(4096 * mib), context.gpu->stream};
  context.report.begin(
      "conv", fmt::format("a timed plan against the best classic algorithm, within {} MiB", workspace.size() / mib));
  for (const Layer& layer : context.layers.empty() ? resnet50() : context.layers) {
    for (const auto direction :
         {cx::Direction::forward, cx::Direction::backward_data, cx::Direction::backward_filter}) {
      const auto spec = ConvolutionSpec::of(context, layer, direction, Precision::bf16, true);
      context.report.add(compare(context, spec, workspace, cx::MicroBatch::undivided));
    }
  }
  context.report.summarise();
}

void microbatch(const Context& context) {
  cx::Workspace workspace{context.workspace_limit.value_or(64 * mib), context.gpu->stream};
  context.report.begin("microbatch", fmt::format("slices against the best undivided classic algorithm, within {} MiB",
                                                 workspace.size() / mib));
  for (const Layer& layer : context.layers.empty() ? workspace_bound() : context.layers) {
    for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16}) {
      const auto spec = ConvolutionSpec::of(context, layer, cx::Direction::forward, precision, false);
      context.report.add(compare(context, spec, workspace, context.slices));
      if (layer.precision || context.precision) break;
    }
  }
  context.report.summarise();
}

void tradeoff(const Context& context) {
  const Layer layer = context.layers.empty() ? workspace_bound().front() : context.layers.front();
  const auto spec = ConvolutionSpec::of(context, layer, cx::Direction::forward, Precision::tf32, false);
  cx::Workspace workspace{context.workspace_limit.value_or(1024 * mib), context.gpu->stream};
  context.report.begin("tradeoff", "slices against the best undivided classic algorithm, at each workspace limit");
  for (std::size_t limit = std::min(4 * mib, workspace.size()); limit > 0 && limit <= workspace.size(); limit *= 2) {
    Row row = compare(context, spec, workspace.span().subspan(0, limit), context.slices);
    row.name += fmt::format(" @ {} MiB", limit / mib);
    context.report.add(row);
  }
}

}  // namespace bench
