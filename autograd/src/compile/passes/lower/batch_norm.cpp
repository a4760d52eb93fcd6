#include "compile/passes/lower/batch_norm.hpp"

#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "ops/image/batch_norm.hpp"
#include "ops/image/images.hpp"
#include "ops/reduce/moments.hpp"

namespace autograd::detail::passes {
namespace {

/// x * a + b, for `a` of shape (C) and `b` of that or of x's.
Tensor affine(const Tensor& x, const Tensor& a, const Tensor& b) {
  return pointwise(Function::multiply_add, {x, per_channel(a, x.dim()), b.dim() == 1 ? per_channel(b, x.dim()) : b});
}

void lower(Draft& draft, const Match<BatchNormTraining>& norm) {
  using In = BatchNormInputs;
  const Tensors in = draft[norm.inputs];
  const auto [means, deviations] = moments(pixel_rows(in[In::image]).unsqueeze(0));
  const Tensor mean = means.flatten();
  const Tensor inverse_std = inverse_spread(deviations.flatten(), norm.op.eps);
  track_statistics(norm.op, in, mean, deviations.flatten());
  draft.define(norm.outputs[0], normalised(in[In::image], in[In::scale], in[In::shift], mean, inverse_std));
  draft.define(norm.outputs[1], mean);
  draft.define(norm.outputs[2], inverse_std);
}

void lower(Draft& draft, const Match<BatchNormInference>& norm) {
  using In = BatchNormInputs;
  const Tensors in = draft[norm.inputs];
  draft.define(norm.outputs[0], normalised(in[In::image], in[In::scale], in[In::shift], in[In::tracked_mean],
                                           (in[In::tracked_variance] + norm.op.eps).rsqrt()));
}

void lower(Draft& draft, const Match<BatchNormBackward>& norm) {
  const Tensors in = draft[norm.inputs];
  const Tensor& x = in[1];
  const auto [dweight, dbias, k] = batch_norm_gradients(in, x.numel() / x.size(1));
  draft.define(norm.outputs[0], affine(in[0], k[0], affine(x, k[1], k[2])).to(x.dtype()));
  draft.define(norm.outputs[1], dweight);
  draft.define(norm.outputs[2], dbias);
}

}  // namespace

void track_statistics(const BatchNormTraining& op, const Tensors& inputs, const Tensor& mean, const Tensor& deviation) {
  using In = BatchNormInputs;
  if (inputs.size() <= In::tracked_mean) return;
  const double count = static_cast<double>(inputs[In::image].numel()) / static_cast<double>(mean.numel());
  const auto blend = [&](const Tensor& tracked, const Tensor& share) {
    tracked.copy_((tracked * (1 - op.momentum)) + share);
  };
  blend(inputs[In::tracked_mean], mean * op.momentum);
  blend(inputs[In::tracked_variance], deviation.square() * (op.momentum * count / (count - 1)));
}

Tensor normalised(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean,
                  const Tensor& inverse_std) {
  const Tensor scale = weight * inverse_std;
  return affine(x, scale, pointwise(Function::multiply_add, {-mean, scale, bias})).to(x.dtype());
}

BatchNormGradients batch_norm_gradients(const Tensors& inputs, std::int64_t count) {
  const Tensor& mean = inputs[3];
  const Tensor& inverse_std = inputs[4];
  const Tensor dy = pixel_rows(inputs[0]).to(mean.dtype());
  const Tensor dbias = dy.sum(0);
  const Tensor dweight = (dy * (pixel_rows(inputs[1]) - mean)).sum(0) * inverse_std;
  const Tensor of_dy = inputs[2] * inverse_std;
  const Tensor of_x = dweight / -count * of_dy * inverse_std;
  return {dweight, dbias, {of_dy, of_x, (dbias / -count * of_dy) - (of_x * mean)}};
}

void lower_batch_norms(Rewriter& trace) {
  const auto replace = [&](const auto& norm) { trace.replace({norm.id}, [&](Draft& draft) { lower(draft, norm); }); };
  trace.for_each<BatchNormTraining>(replace);
  trace.for_each<BatchNormBackward>(replace);
  if (trace.pays(true)) trace.for_each<BatchNormInference>(replace);
}

}  // namespace autograd::detail::passes
