#include "autograd/nn/transformer.hpp"

#include <cmath>

#include "autograd/functional/dropout.hpp"
#include "autograd/math.hpp"
#include "base/check.hpp"
#include "nn/hidden.hpp"

namespace autograd::nn {
namespace {

MultiheadAttention make_attention(std::int64_t d_model, std::int64_t nhead, const TransformerLayerOptions& options) {
  return {d_model, nhead, {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm make_norm(std::int64_t d_model, const TransformerLayerOptions& options) {
  return LayerNorm{d_model, {.eps = options.layer_norm_eps, .bias = options.bias}};
}

/// The residual branches of one call of a layer.
struct Branches {
  const TransformerLayerOptions& options;
  bool training;

  /// Attends to `memory`, or to the input itself if that is undefined.
  [[nodiscard]] Tensor attend(const Tensor& x, const LayerNorm& norm, const MultiheadAttention& attention,
                              const Tensor& memory, const EncoderMasks& masks) const {
    return residual(x, norm, [&](const Tensor& query) {
      const Tensor& source = memory.defined() ? memory : query;
      const MultiheadAttentionCallOptions call{.key_padding_mask = masks.src_key_padding_mask,
                                               .need_weights = false,
                                               .attn_mask = masks.src_mask,
                                               .is_causal = masks.is_causal};
      return attention(query, source, source, call).first;
    });
  }

  [[nodiscard]] Tensor feed_forward(const Tensor& x, const LayerNorm& norm, const Linear& up,
                                    const Linear& down) const {
    return residual(x, norm, [&](const Tensor& input) { return down(drop(options.activation(up(input)))); });
  }

 private:
  [[nodiscard]] Tensor drop(const Tensor& x) const { return dropout(x, {options.dropout, training}); }

  template <class Branch>
  [[nodiscard]] Tensor residual(const Tensor& x, const LayerNorm& norm, const Branch& branch) const {
    return options.norm_first ? x + drop(branch(norm(x))) : norm(x + drop(branch(x)));
  }
};

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : self_attn(make_attention(d_model, nhead, options)),
      linear1(d_model, options.dim_feedforward, {.bias = options.bias}),
      linear2(options.dim_feedforward, d_model, {.bias = options.bias}),
      norm1(make_norm(d_model, options)),
      norm2(make_norm(d_model, options)),
      nhead_(nhead),
      options_(options) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& src, const EncoderMasks& masks) const {
  const Branches branches{options_, is_training()};
  return branches.feed_forward(branches.attend(src, norm1, self_attn, {}, masks), norm2, linear1, linear2);
}

void TransformerEncoderLayer::members(Members& visit) {
  visit.module("self_attn", self_attn);
  visit.module("linear1", linear1);
  visit.module("linear2", linear2);
  visit.module("norm1", norm1);
  visit.module("norm2", norm2);
}

TransformerDecoderLayer::TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : self_attn(make_attention(d_model, nhead, options)),
      multihead_attn(make_attention(d_model, nhead, options)),
      linear1(d_model, options.dim_feedforward, {.bias = options.bias}),
      linear2(options.dim_feedforward, d_model, {.bias = options.bias}),
      norm1(make_norm(d_model, options)),
      norm2(make_norm(d_model, options)),
      norm3(make_norm(d_model, options)),
      nhead_(nhead),
      options_(options) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& tgt, const Tensor& memory, const DecoderMasks& masks) const {
  detail::require(memory.defined(), "TransformerDecoderLayer", "expected a memory, got an undefined tensor");
  const Branches branches{options_, is_training()};
  Tensor x =
      branches.attend(tgt, norm1, self_attn, {}, {masks.tgt_mask, masks.tgt_key_padding_mask, masks.tgt_is_causal});
  x = branches.attend(x, norm2, multihead_attn, memory,
                      {masks.memory_mask, masks.memory_key_padding_mask, masks.memory_is_causal});
  return branches.feed_forward(x, norm3, linear1, linear2);
}

void TransformerDecoderLayer::members(Members& visit) {
  visit.module("self_attn", self_attn);
  visit.module("multihead_attn", multihead_attn);
  visit.module("linear1", linear1);
  visit.module("linear2", linear2);
  visit.module("norm1", norm1);
  visit.module("norm2", norm2);
  visit.module("norm3", norm3);
}

template <class Layer>
TransformerStack<Layer>::TransformerStack(const Layer& layer, std::int64_t num_layers,
                                          const TransformerStackOptions& options)
    : norm(options.norm) {
  detail::require(num_layers > 0,
                  std::is_same_v<Layer, TransformerEncoderLayer> ? "TransformerEncoder" : "TransformerDecoder",
                  "expected a positive number of layers, got {}", num_layers);
  const Tensor& weight = layer.linear1.weight;
  for (std::int64_t i = 0; i < num_layers; ++i) {
    Layer next{weight.size(1), layer.nhead_, layer.options_};
    next.to(weight.device(), weight.dtype());
    next.load_state_dict(layer.state_dict());
    detail::unlist(next);
    layers.append(std::move(next));
  }
}

template <class Layer>
void TransformerStack<Layer>::members(Members& visit) {
  visit.module("layers", layers);
  visit.module("norm", norm);
}

template class TransformerStack<TransformerEncoderLayer>;
template class TransformerStack<TransformerDecoderLayer>;

Tensor TransformerEncoder::operator()(const Tensor& src, const EncoderMasks& masks) const {
  Tensor x = src;
  for (const TransformerEncoderLayer& layer : layers) x = layer(x, masks);
  return norm ? (*norm)(x) : x;
}

Tensor TransformerDecoder::operator()(const Tensor& tgt, const Tensor& memory, const DecoderMasks& masks) const {
  Tensor x = tgt;
  for (const TransformerDecoderLayer& layer : layers) x = layer(x, memory, masks);
  return norm ? (*norm)(x) : x;
}

Tensor generate_square_subsequent_mask(std::int64_t size, const TensorOptions& options) {
  return full({size, size}, -INFINITY, options).triu(1);
}

}  // namespace autograd::nn
