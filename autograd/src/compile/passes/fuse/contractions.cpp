// Products and depthwise convolutions whose kernels are generated too, so that whatever follows them is an epilogue.
#include "compile/passes/fuse/joining.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "device/gpu.hpp"
#include "ops/linear/matmul.hpp"

namespace autograd::detail::passes {
namespace {

/// The formula that only writes a contraction of the step's inputs to its result.
Formula storing(const Step& step, Formula::Contraction contraction, DType type) {
  for (const Value& input : step.inputs) contraction.operands.push_back({input.buffer, input.layout});
  const Formula::Affine place{0, {contraction.columns, 1}};
  return {.sizes = {contraction.rows, contraction.columns},
          .nodes = {{.kind = Node::Kind::contraction,
                     .type = type,
                     .array = {.place = place},
                     .contraction = std::make_shared<const Formula::Contraction>(std::move(contraction))}},
          .outputs = {{0, {step.outputs[0].buffer, place}}}};
}

/// Makes one step of `id`, whose formula is `own`, and of a reader, if `gains` holds for theirs.
bool take_epilogue(Rewriter& trace, StepId id, const Formula& own, const std::function<bool(const Formula&)>& gains) {
  for (const StepId reader : trace.readers(trace.step(id).outputs[0])) {
    const std::optional<Formula> later = formula_of(trace, reader);
    std::optional<Formula> both = later ? joined(own, *later) : std::nullopt;
    if (!both) continue;
    drop_unread_outputs(trace, {id, reader}, *both);
    if (!both->outputs.empty() && settle(*both) && gains(*both) && replace_by(trace, {id, reader}, *both)) return true;
  }
  return false;
}

/// Whether the GPU's copy engine can fetch the operands, for Hopper's tensor cores.
bool suits_hopper(const Rewriter& trace, const Match<Matmul>& step, const MatmulCall::Problem& p) {
  return gpu::capability(trace.device()) == 90 && is_half(p.dtype) && p.n % 8 == 0 && p.n >= 16 && !p.a.column_major &&
         p.a.leading % 8 == 0 && p.b.leading % 8 == 0 && trace.is_aligned(step.inputs[0]) &&
         trace.is_aligned(step.inputs[1]) && std::max({p.m, p.n, p.k}) < 1 << 30;
}

/// How much of the 132 multiprocessors of Hopper's larger cards wide tiles keep busy, if each has one column of them.
double busy_share(const MatmulCall::Problem& p) {
  const std::int64_t parts = 132 / kernels::ceil_div(p.n, 256);
  if (parts == 0) return 0;
  return static_cast<double>(p.m * p.n) / static_cast<double>(132 * 256 * 128 * kernels::ceil_div(p.m, 128 * parts));
}

/// Whether a few threads can keep up with the tensor cores. Exact logarithms and the like take too many instructions.
bool is_light(const Formula& formula) {
  using enum Function;
  constexpr std::array slow{expm1, log, log1p, sin, cos, tanh, erf, logsigmoid, pow, elu, softplus};
  return std::ranges::none_of(formula.nodes, [&](const Node& node) {
    return node.kind == Node::Kind::map && std::ranges::count(slow, node.function) > 0;
  });
}

void take_product(Rewriter& trace, const Match<Matmul>& step) {
  const MatmulCall::Problem p = Matmul::problem(step.inputs[0].layout, step.inputs[1].layout, step.inputs.size() > 2);
  if (step.op.widens || p.batch != 1 || p.k == 0 || p.m < 2 || p.n < 2 || !trace.producer<Op>(step.outputs[0]) ||
      (trace.device().is_cuda() && !suits_hopper(trace, step, p))) {
    return;
  }
  // Wide tiles multiply as fast as cuBLASLt, but on fewer multiprocessors. A pass over the result costs 256 terms.
  const double busy = busy_share(p);
  if (p.k >= 512 && busy > 0.8 && static_cast<double>(p.k) * ((1 / busy) - 1) <= 256 &&
      take_epilogue(trace, step.id, storing(trace.step(step.id), {p, {}, p.m, p.n, true}, p.dtype), is_light)) {
    return;
  }
  // Narrow ones are a fifth slower. Over this many terms, that is worth one pass over the result.
  constexpr std::int64_t terms_for_a_pass = 512;
  const bool fills_the_gpu = kernels::ceil_div(p.m, 128) * kernels::ceil_div(p.n, 128) >= 64 && p.n <= 64 * 128;
  take_epilogue(trace, step.id, storing(trace.step(step.id), {p, {}, p.m, p.n}, p.dtype), [&](const Formula& both) {
    return trace.pays(fills_the_gpu && (p.k < 256 || is_light(both)) &&
                      p.k <= terms_for_a_pass * (both.output_of_contraction() ? 1 : 2));
  });
}

void take_depthwise(Rewriter& trace, const Match<Convolution>& step) {
  if (!is_generated_depthwise(trace, step) || !trace.producer<Op>(step.outputs[0])) return;
  const ConvolutionCall::Problem p = problem_of(step);
  const bool is_sum = p.pass == Convolution::Pass::backward_filter;
  const std::int64_t rows = (p.pass == Convolution::Pass::backward_data ? p.x : p.y).pixels();
  Formula own = storing(trace.step(step.id), {p, {}, rows, is_sum ? p.w.count() : p.x.c},
                        is_sum ? compute_type(p.dtype) : p.dtype);
  if (is_sum) {
    own.outputs[0] = {1, {step.outputs[0].buffer, {0, {0, 1}}}};
    own.nodes.push_back({Node::Kind::fold,
                         p.dtype,
                         compute_type(p.dtype),
                         {0},
                         {},
                         Formula::Fold::sum,
                         {.place = {0, {0, 1}}},
                         bits_of(1.0, float64)});
  }
  if (settle(own) && !take_epilogue(trace, step.id, own, [](const Formula&) { return true; }))
    replace_by(trace, {step.id}, own);
}

}  // namespace

bool is_generated_depthwise(const Rewriter& trace, const Match<Convolution>& step) {
  const ConvolutionCall::Problem p = problem_of(step);
  const Sliding& sliding = p.sliding;
  // A thread holds all the taps of a filter's gradient.
  return sliding.groups == p.x.c && p.y.c == p.x.c && p.x.c % 4 == 0 && p.is_planar() && p.w.h * p.w.w <= 49 &&
         sliding.dilation == Sliding{}.dilation && std::ranges::max(sliding.stride) <= 4 &&
         std::ranges::max(sliding.padding) < 1 << 10 && std::min(p.x.pixels(), p.y.pixels()) > 1 &&
         trace.pays(p.dtype != float64);
}

void take_contractions(Rewriter& trace) {
  // From the last, so that a kernel which reads several products takes the nearest.
  std::vector<StepId> steps = trace.steps();
  std::ranges::reverse(steps);
  for (const StepId id : steps) {
    if (const auto product = trace.as<Matmul>(id); product && trace.pays(true)) take_product(trace, *product);
    if (const auto convolution = trace.as<Convolution>(id)) take_depthwise(trace, *convolution);
  }
}

}  // namespace autograd::detail::passes
