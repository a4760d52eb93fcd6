#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "device/formula.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/reduce/moments.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/reduce/row_norm.hpp"
#include "ops/reduce/softmax.hpp"

namespace autograd::detail::passes {
namespace {

constexpr ReduceOptions kept{.keepdim = true};

/// Gives a packed result its values.
void define_packed(Draft& draft, const Value& result, const Tensor& values) {
  draft.define(result, copy_as(values, dense(values.shape(), result.layout.dtype, values.device())));
}

Tensor wide_rows(const Tensor& x, std::int64_t length) { return x.to(compute_type(x.dtype())).reshape({-1, length}); }

/// The mean and the deviation of each row. A group norm's channels-last images have no rows, so they are read where
/// they lay before they were packed, a channel at a time.
std::pair<Tensor, Tensor> row_moments(const Rewriter& trace, Draft& draft, const Match<RowNorm>& norm) {
  const RowNorm& op = norm.op;
  const Tensor x = draft[uncopied(trace, norm.inputs[0], false)];
  if (op.pixels == 1 || x.is_contiguous() || !x.is_contiguous(MemoryFormat::channels_last))
    return moments(wide_rows(draft[norm.inputs[0]], op.length).unsqueeze(2));
  const std::int64_t channels = op.length / op.pixels;
  const auto [means, deviations] = moments(x.flatten(2).transpose(1, 2));
  const Shape grouped{-1, channels};
  const Tensor mean = means.view(grouped).mean(1, kept);
  const Tensor spreads = pointwise(Function::hypot, {deviations.view(grouped), means.view(grouped) - mean});
  return {mean, reduce_squares(Reduce::Kind::root, spreads, 1, kept, static_cast<double>(channels))};
}

void lower(const Rewriter& trace, Draft& draft, const Match<RowNorm>& norm) {
  const RowNorm& op = norm.op;
  Tensor y = wide_rows(draft[norm.inputs[0]], op.length);
  Tensor spread;
  if (op.centered) {
    Tensor mean;
    std::tie(mean, spread) = row_moments(trace, draft, norm);
    y = y - mean.view({-1, 1});
    draft.define(norm.outputs[2], mean);
  } else {
    spread = reduce_squares(Reduce::Kind::root, y, 1, kept, static_cast<double>(op.length));
  }
  const Tensor factor = inverse_spread(spread, op.eps).view({-1, 1});
  y = y * factor;
  if (op.has_weight) y = y * draft[norm.inputs[1]].flatten();
  if (op.has_bias) y = y + draft[norm.inputs.back()].flatten();
  define_packed(draft, norm.outputs[0], y);
  draft.define(norm.outputs[1], factor);
}

void lower(const Rewriter& /*trace*/, Draft& draft, const Match<RowNormBackward>& norm) {
  const RowNormBackward& op = norm.op;
  const Tensor dy = wide_rows(draft[norm.inputs[0]], op.length);
  const Tensor x = wide_rows(draft[norm.inputs[1]], op.length);
  const auto mean = [&](const Tensor& t) { return t.sum(1, kept) / op.length; };
  const Tensor factor = draft[norm.inputs[2]].view({-1, 1});
  const Tensor normal = (op.centered ? x - draft[norm.inputs[3]].view({-1, 1}) : x) * factor;
  const Tensor scaled = op.has_weight ? dy * draft[norm.inputs.back()].flatten() : dy;
  const Tensor slope = mean(scaled * normal);
  const Tensor level = op.centered ? scaled - mean(scaled) : scaled;
  define_packed(draft, norm.outputs[0], (level - (normal * slope)) * factor);
  if (op.sums_weight) draft.define(norm.outputs[1], (dy * normal).sum(0));
  if (op.sums_bias) draft.define(norm.outputs[op.sums_weight ? 2 : 1], dy.sum(0));
}

void lower(const Rewriter& /*trace*/, Draft& draft, const Match<Softmax>& step) {
  const Tensor x = draft[step.inputs[0]].to(compute_type(step.op.dtype));
  const Tensor largest = x.amax(-1, kept);
  const bool is_masked = step.op.kind == Softmax::Kind::masked;
  const Tensor shifted = x - (is_masked ? largest.masked_fill(largest == -INFINITY, 0) : largest);
  const Tensor weights = shifted.exp();
  const Tensor sum = weights.sum(-1, kept);
  const Tensor y = step.op.kind == Softmax::Kind::log
                       ? shifted - sum.log()
                       : weights * (is_masked ? sum.masked_fill(sum == 0, 1) : sum).reciprocal();
  draft.define(step.outputs[0], y.to(step.op.dtype));
}

void lower(const Rewriter& /*trace*/, Draft& draft, const Match<SoftmaxBackward>& step) {
  draft.define(step.outputs[0],
               softmax_gradient(step.op.kind, draft[step.inputs[0]], draft[step.inputs[1]]).to(step.op.dtype));
}

}  // namespace

void lower_rows(Rewriter& trace) {
  const auto replace = [&](const auto& step) {
    if (step.inputs[0].layout.numel() > 0) trace.replace({step.id}, [&](Draft& draft) { lower(trace, draft, step); });
  };
  // Over a long row, one kernel that reads it again from the L2 cache is faster than three.
  const auto replace_if_short = [&](const auto& step) {
    if (step.inputs[0].layout.shape.back() <= Formula::longest_row) replace(step);
  };
  trace.for_each<RowNorm>(replace);
  trace.for_each<RowNormBackward>(replace);
  trace.for_each<Softmax>(replace_if_short);
  trace.for_each<SoftmaxBackward>(replace_if_short);
}

}  // namespace autograd::detail::passes
