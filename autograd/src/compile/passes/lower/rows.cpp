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

/// A norm's operands as (samples, groups, channels of a group, pixels), in their compute type. A group norm's are read
/// where they lay before they were packed, since channels-last images have no rows.
class Groups {
 public:
  Groups(const Rewriter& trace, Draft& draft, const Value& x, std::int64_t length, std::int64_t pixels)
      : trace_(trace),
        draft_(draft),
        shape_{pixels > 1 ? x.layout.shape[0] : x.layout.numel() / length, -1, length / pixels, pixels} {}

  [[nodiscard]] Tensor operator[](const Value& value) const {
    const Tensor source = draft_[uncopied(trace_, value, false)];
    const bool is_images = shape_[3] > 1 && source.is_contiguous(MemoryFormat::channels_last);
    return (is_images ? source : draft_[value]).to(compute_type(source.dtype())).reshape(shape_);
  }

  /// One for each group.
  [[nodiscard]] Tensor statistic(const Value& value) const { return draft_[value].view({shape_[0], -1, 1, 1}); }

  /// By way of each channel's sum, which the same pass can find for the weight and the bias.
  [[nodiscard]] Tensor mean(const Tensor& x) const {
    return (shape_[3] > 1 ? x.sum(3, kept) : x).sum(2, kept) / (shape_[2] * shape_[3]);
  }

 private:
  const Rewriter& trace_;
  Draft& draft_;
  Shape shape_;
};

/// The mean and the deviation of each group.
std::pair<Tensor, Tensor> group_moments(const Tensor& x) {
  const Shape shape{x.size(0), x.size(1), -1, 1};
  if (x.is_contiguous()) {
    const auto [mean, deviation] = moments(x.view({-1, x.size(2) * x.size(3), 1}));
    return {mean.view(shape), deviation.view(shape)};
  }
  const auto [means, deviations] = moments(x.permute({0, 3, 1, 2}).reshape({x.size(0), x.size(3), -1}));
  const Tensor mean = means.view(shape).mean(2, kept);
  const Tensor spreads = pointwise(Function::hypot, {deviations.view(shape), means.view(shape) - mean});
  return {mean, reduce_squares(Reduce::Kind::root, spreads, 2, kept, static_cast<double>(x.size(2)))};
}

void lower(const Rewriter& trace, Draft& draft, const Match<RowNorm>& norm) {
  const RowNorm& op = norm.op;
  Tensor y = Groups{trace, draft, norm.inputs[0], op.length, op.pixels}[norm.inputs[0]];
  Tensor spread;
  if (op.centered) {
    Tensor mean;
    std::tie(mean, spread) = group_moments(y);
    y = y - mean;
    draft.define(norm.outputs[2], mean);
  } else {
    spread = reduce_squares(Reduce::Kind::root, y, 2, kept, static_cast<double>(op.length));
  }
  const Tensor factor = inverse_spread(spread, op.eps);
  y = y * factor;
  if (op.has_weight) y = y * draft[norm.inputs[1]].view({-1, 1});
  if (op.has_bias) y = y + draft[norm.inputs.back()].view({-1, 1});
  define_packed(draft, norm.outputs[0], y);
  draft.define(norm.outputs[1], factor);
}

void lower(const Rewriter& trace, Draft& draft, const Match<RowNormBackward>& norm) {
  const RowNormBackward& op = norm.op;
  const Groups groups{trace, draft, norm.inputs[1], op.length, op.pixels};
  const Tensor dy = groups[norm.inputs[0]];
  const Tensor x = groups[norm.inputs[1]];
  const Tensor factor = groups.statistic(norm.inputs[2]);
  const Tensor normal = (op.centered ? x - groups.statistic(norm.inputs[3]) : x) * factor;
  const Tensor scaled = op.has_weight ? dy * draft[norm.inputs.back()].view({-1, 1}) : dy;
  const Tensor slope = groups.mean(scaled * normal);
  const Tensor level = op.centered ? scaled - groups.mean(scaled) : scaled;
  define_packed(draft, norm.outputs[0], (level - (normal * slope)) * factor);
  if (op.sums_weight) draft.define(norm.outputs[1], (dy * normal).sum({0, 1}));
  if (op.sums_bias) draft.define(norm.outputs[op.sums_weight ? 2 : 1], dy.sum({0, 1}));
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
