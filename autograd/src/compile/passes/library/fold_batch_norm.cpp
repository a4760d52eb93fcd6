// With running statistics a batch norm scales and shifts each channel, so after a convolution it is a change of the
// filters and a bias. That change is written in elementwise steps, which are hoisted if the trace never writes the
// weights.
#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/image/batch_norm.hpp"
#include "ops/image/convolution.hpp"
#include "ops/image/fused_convolution.hpp"
#include "ops/image/images.hpp"

namespace autograd::detail::passes {
namespace {

/// Steps of which each is the only reader of the one before, and gives a result of the same layout.
class Chain {
 public:
  Chain(const Rewriter& trace, const Match<Convolution>& first)
      : steps{first.id}, end(first.outputs[0]), trace_(trace) {}

  /// Each `take` adds the next step to the chain if it is of that kind.
  std::optional<Match<BatchNormInference>> take_norm() {
    auto norm = trace_.only_reader<BatchNormInference>(end);
    if (!norm || !same_value(norm->inputs[BatchNormInputs::image], end)) return std::nullopt;
    extend(norm->id);
    return norm;
  }

  /// Gives the other term, if `suits` its layout and the sum's.
  std::optional<Value> take_add(bool (*suits)(const Layout&, const Layout&)) {
    const auto add = next(Function::add);
    if (!add || add->inputs.size() != 2) return std::nullopt;
    const std::size_t ours = same_value(add->inputs[0], end) ? 0 : 1;
    const Value& other = add->inputs[1 - ours];
    if (!same_value(add->inputs[ours], end) || other.buffer == end.buffer || !suits(other.layout, end.layout))
      return std::nullopt;
    extend(add->id);
    return other;
  }

  bool take_relu() {
    const auto relu = next(Function::relu);
    if (!relu || !same_value(relu->inputs[0], end)) return false;
    extend(relu->id);
    return true;
  }

  std::vector<StepId> steps;
  Value end;

 private:
  [[nodiscard]] std::optional<Match<Pointwise>> next(Function function) const {
    auto step = trace_.only_reader<Pointwise>(end);
    if (!step || step->op.function != function || step->op.in_place ||
        !same_layout(step->outputs[0].layout, end.layout))
      return std::nullopt;
    return step;
  }

  void extend(StepId id) {
    steps.push_back(id);
    end = trace_.step(id).outputs[0];
  }

  const Rewriter& trace_;
};

/// `filters` times `scale`, rounded once, straight into `layout`.
Tensor scaled(const Tensor& filters, const Tensor& scale, const Layout& layout) {
  Tensors inputs;
  Pointwise op =
      describe(Function::mul, std::array<Operand, 2>{filters, per_channel(scale, filters.dim() + 1)}, inputs);
  op.result = dense(layout.shape, layout.dtype, layout.device, MemoryFormat::channels_last);
  return apply_one(std::move(op), inputs);
}

}  // namespace

void fold_batch_norms(Rewriter& trace) {
  trace.for_each<Convolution>([&](const Match<Convolution>& product) {
    if (product.op.pass != Convolution::Pass::forward || is_generated_depthwise(trace, product)) return;
    Chain chain{trace, product};
    const std::optional<Value> bias = chain.take_add(is_per_channel);
    const auto norm = chain.take_norm();
    if (!norm) return;
    const std::optional<Value> residual = chain.take_add(same_layout);
    const bool relu = chain.take_relu();

    trace.replace(chain.steps, [&](Draft& draft) {
      using In = BatchNormInputs;
      const Tensors given = draft[norm->inputs];
      const Tensor scale = given[In::scale] / sqrt(given[In::tracked_variance] + norm->op.eps);
      const Tensor centre = bias ? given[In::tracked_mean] - draft[*bias].flatten() : given[In::tracked_mean];
      const Tensor shift = given[In::shift] - (centre * scale);
      const Tensor x = draft[product.inputs[0]];
      const Value& w = product.inputs[1];
      Tensors inputs{x, scaled(draft[uncopied(trace, w)], scale, w.layout), per_channel(shift.to(x.dtype()), x.dim())};
      if (residual) inputs.push_back(draft[*residual]);
      draft.define(chain.end, apply_one(FusedConvolution{product.op.sliding, product.op.shape, relu}, inputs));
    });
  });
}

}  // namespace autograd::detail::passes
