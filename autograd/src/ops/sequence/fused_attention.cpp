#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/modes.hpp"
#include "core/optional_operands.hpp"
#include "device/attention_call.hpp"
#include "device/launch.hpp"
#include "kernels/query_attention.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/sequence/attention.hpp"
#include "ops/sequence/recompute.hpp"
#include "ops/shape/gather_scatter.hpp"

namespace autograd::detail {
namespace {

using AttentionPass = AttentionCall::Pass;

/// A dimension of size 1 gets the stride that it would have if it were packed outside the later ones.
AttentionCall::Array array_of(const Layout& layout) {
  AttentionCall::Array array;
  std::int64_t extent = 1;
  for (int d = 3; d >= 0; --d) {
    array.sizes[d] = layout.shape[d];
    array.strides[d] = layout.shape[d] == 1 ? extent : layout.strides[d];
    extent = std::max(extent, array.sizes[d] * array.strides[d]);
  }
  return array;
}

Layout output_layout(const Layout& q, const Layout& v) {
  Shape order = q.order();
  std::erase(order, 3);
  order.push_back(3);
  return dense({q.shape[0], q.shape[1], q.shape[2], v.shape[3]}, order, q.dtype, q.device);
}

AttentionCall::Problem problem_of(AttentionPass pass, const AttentionSettings& settings, TensorSpan inputs) {
  const Layout& q = layout_of(inputs[0]);
  return {.pass = pass,
          .dtype = q.dtype,
          .q = array_of(q),
          .k = array_of(layout_of(inputs[1])),
          .v = array_of(layout_of(inputs[2])),
          .y = array_of(output_layout(q, layout_of(inputs[2]))),
          .has_bias = settings.has_bias,
          .bias = settings.has_bias ? array_of(layout_of(inputs[3])) : AttentionCall::Array{},
          .causal = settings.causal,
          .scale = settings.scale,
          .dropout = settings.dropout,
          .learns_bias = settings.learns_bias};
}

AttentionCall call_of(AttentionPass pass, const AttentionSettings& settings, TensorSpan inputs) {
  Dealer dealer{inputs};
  return {.problem = problem_of(pass, settings, inputs),
          .q = data_of(dealer.next()),
          .k = data_of(dealer.next()),
          .v = data_of(dealer.next()),
          .bias = data_or_null(dealer.next(settings.has_bias)),
          .seed = data_or_null(dealer.next(settings.dropout > 0))};
}

/// `x` itself if the kernels can read it and write its gradient with its strides, else a packed copy. A user's
/// own memory can have any strides, even ones that overlap.
Tensor readable(const Tensor& x) {
  const Layout& layout = layout_of(x);
  const std::int64_t vector = x.device().is_cuda() ? 8 : 1;
  bool fits = layout.offset % vector == 0 && !storage_of(x).is_borrowed() && !layout.is_expanded() &&
              (layout.shape[3] == 1 || layout.strides[3] == 1);
  for (int d = 0; d < 3; ++d) fits = fits && (layout.shape[d] == 1 || layout.strides[d] % vector == 0);
  return fits ? x : copy_as(x, dense(layout.shape, layout.dtype, layout.device));
}

/// Whether each token's queries, keys and values lie side by side, and together fill a block of memory.
bool are_interleaved(TensorSpan qkv) {
  const Layout& q = layout_of(qkv[0]);
  std::int64_t width = 0;
  for (const Tensor& part : qkv) {
    Layout expected = layout_of(part);
    expected.strides = {q.strides[0], part.size(3), q.strides[2], 1};
    if (&storage_of(part) != &storage_of(qkv[0]) || expected.offset != q.offset + width || part.size(2) != q.shape[2] ||
        !layout_of(part).has_strides(expected.strides)) {
      return false;
    }
    width += part.size(1) * part.size(3);
  }
  return Layout{{q.shape[0], q.shape[2], width}, {q.strides[0], q.strides[2], 1}}.is_dense();
}

/// dq, dk, dv and a learned bias's gradient, in the results of `AttentionBackward`.
Tensors gradients_in(TensorSpan results, TensorSpan qkv, const AttentionSettings& settings) {
  const TensorSpan buffers = results.first(results.size() - (settings.learns_bias ? 1 : 0));
  Tensors grads;
  for (std::size_t i = 0; i < 3; ++i) {
    const Tensor& buffer = buffers[i % buffers.size()];
    Layout layout = layout_of(qkv[i]);
    layout.offset = layout_of(buffer).offset + (buffers.size() == 1 ? layout.offset - layout_of(qkv[0]).offset : 0);
    grads.push_back(make_tensor(buffer.impl()->storage, std::move(layout)));
  }
  if (settings.learns_bias) grads.push_back(results.back());
  return grads;
}

/// Whether a GPU has a kernel of ours for these. cuDNN would compile one for each number of keys.
bool is_one_query(const Tensor& q, const Tensor& k, const Tensor& v) {
  return q.is_cuda() && q.size(2) == 1 && q.dtype() != float64 && q.size(3) == v.size(3) && q.size(3) % 8 == 0 &&
         q.size(3) <= kernels::QueryAttention::largest_head && std::max(k.size(2), q.numel()) < 1 << 30;
}

kernels::QueryAttention query_call(const Attention& op, TensorSpan inputs, const Tensor& y) {
  const auto array = [](const Tensor& x) {
    const auto stride = [&](std::int64_t d) { return x.size(d) == 1 ? 0 : x.stride(d); };
    return kernels::QueryAttention::Array{data_of(x), stride(0), stride(1), stride(2)};
  };
  const Tensor& k = inputs[1];
  kernels::QueryAttention call{kernel_type(y.dtype()),
                               y.size(0),
                               y.size(1),
                               k.size(1),
                               op.settings.causal ? 1 : k.size(2),
                               y.size(3),
                               static_cast<float>(op.settings.scale),
                               array(inputs[0]),
                               array(k),
                               array(inputs[2]),
                               array(y)};
  if (op.settings.has_bias) call.bias = array(inputs[3]);
  if (op.updates) {
    call.position = data_of<std::int64_t>(inputs.last(3)[0]);
    call.new_k = array(inputs.last(3)[1]);
    call.new_v = array(inputs.back());
  }
  return call;
}

}  // namespace

std::vector<Result> Attention::infer(TensorSpan inputs) const {
  const Layout& q = layout_of(inputs[0]);
  std::vector<Result> results{{output_layout(q, layout_of(inputs[2]))}};
  if (training) {
    results.push_back(Result::auxiliary(dense({q.shape[0], q.shape[1], q.shape[2]}, compute_type(q.dtype), q.device)));
  }
  if (updates) results.insert(results.end(), {Result::in_place(1), Result::in_place(2)});
  return results;
}

void Attention::run(TensorSpan inputs, TensorSpan outputs) const {
  if constexpr (gpu::is_built) {
    if (!training && is_one_query(inputs[0], inputs[1], inputs[2]))
      return gpu::run(outputs[0].device(), query_call(*this, inputs, outputs[0]));
  }
  for (std::size_t k = 1; updates && k <= 2; ++k) {
    const Tensor& position = inputs.last(3)[0];
    Scatter{{2, false, kernels::IndexFault::index_copy}, false, true}.run(
        Tensors{inputs[k], position, position, inputs.last(3)[k]}, inputs.subspan(k, 1));
  }
  AttentionCall call = call_of(training ? AttentionPass::training : AttentionPass::inference, settings, inputs);
  call.y = data_of(outputs[0]);
  if (training) call.log_sum_exp = data_of(outputs[1]);
  launch(outputs[0].device(), call);
}

Tensors Attention::save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const {
  Tensors saved{inputs.begin(), inputs.end()};
  saved.insert(saved.end(), outputs.begin(), outputs.end());
  return saved;
}

Tensors Attention::backward(const Backward& context) const {
  const TensorSpan qkv = context.saved.first(3);
  if (is_grad_enabled()) {
    require<Error>(settings.dropout == 0, name(),
                   "cuDNN keeps its dropout mask to itself, so there is no second derivative; use float32 inputs");
    const auto composite = [&](const Tensors& x) {
      return Tensors{composite_attention(x[0], x[1], x[2], settings.has_bias ? x[3] : Tensor{}, settings)};
    };
    return gradients_through(composite, context.saved.first(context.inputs.size()), context);
  }

  const Layout& y = layout_of(context.saved[context.inputs.size()]);
  const Layout& dy = layout_of(context.grad());
  const bool as_y = dy.has_strides(y.strides) && dy.offset == 0;
  Tensors inputs{context.saved.begin(), context.saved.end()};
  inputs.push_back(as_y ? context.grad() : copy_as(context.grad(), y));
  return gradients_in(apply_all(AttentionBackward{settings, are_interleaved(qkv)}, inputs), qkv, settings);
}

std::vector<Result> AttentionBackward::infer(TensorSpan inputs) const {
  const auto buffer = [&](std::int64_t size) { return Result{dense({size}, inputs[0].dtype(), inputs[0].device())}; };
  const auto own = [&](std::size_t i) { return buffer(array_of(layout_of(inputs[i])).span()); };
  std::vector results = interleaved ? std::vector{buffer(inputs[0].numel() + inputs[1].numel() + inputs[2].numel())}
                                    : std::vector{own(0), own(1), own(2)};
  if (settings.learns_bias) results.push_back({dense(inputs[3].shape(), inputs[3].dtype(), inputs[3].device())});
  return results;
}

void AttentionBackward::run(TensorSpan inputs, TensorSpan outputs) const {
  const TensorSpan results = inputs.last(3);
  const Tensors grads = gradients_in(outputs, inputs.first(3), settings);
  AttentionCall call = call_of(AttentionPass::backward, settings, inputs);
  call.y = data_of(results[0]);
  call.log_sum_exp = data_of(results[1]);
  call.dy = data_of(results[2]);
  call.dq = data_of(grads[0]);
  call.dk = data_of(grads[1]);
  call.dv = data_of(grads[2]);
  if (settings.learns_bias) call.dbias = data_of(grads[3]);
  launch(outputs[0].device(), call);
}

Tensor try_fused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                           const AttentionSettings& settings) {
  const bool needs_gradient =
      is_grad_enabled() && (q.requires_grad() || k.requires_grad() || v.requires_grad() || settings.learns_bias);
  const bool training = needs_gradient || settings.dropout > 0;
  const bool is_ours = !training && is_one_query(q, k, v);
  const bool suits_cudnn = is_half(q.dtype()) && q.size(2) > 1 && q.size(3) % 8 == 0 && v.size(3) % 8 == 0;
  if (q.is_cuda() && !is_ours && !suits_cudnn) return {};

  Tensors inputs = present({readable(q), readable(k), readable(v), bias.defined() ? packed(bias) : bias});
  const auto has = [&](AttentionPass pass) {
    bool supported = is_ours;
    if (!is_ours) launch(q.device(), AttentionCall{problem_of(pass, settings, inputs), &supported});
    return supported;
  };
  if ((needs_gradient && !has(AttentionPass::backward)) ||
      !has(training ? AttentionPass::training : AttentionPass::inference))
    return {};

  if (settings.dropout > 0) inputs.push_back(randint(std::int64_t{1} << 62U, {1}, {.device = q.device()}));
  return apply_one(Attention{settings, training}, inputs);
}

}  // namespace autograd::detail
