/// @file
/// Sequences are (length, N, d_model), (N, length, d_model) if `batch_first`, or (length, d_model). Masks are those of
/// MultiheadAttention.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "autograd/creation.hpp"
#include "autograd/nn/attention.hpp"
#include "autograd/nn/module_list.hpp"
#include "autograd/nn/normalization.hpp"

namespace autograd::nn {

/// The options of TransformerEncoderLayer and TransformerDecoderLayer.
struct TransformerLayerOptions {
  std::int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation = &Tensor::relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;  ///< Normalise each branch's input, rather than its sum with the residual.
  bool bias = true;
};

/// Where an encoder's queries may not look.
struct EncoderMasks {
  Tensor src_mask{};
  Tensor src_key_padding_mask{};
  bool is_causal = false;
};

/// Self-attention and then a feed-forward network, each with dropout, a residual connection and a layer norm.
class TransformerEncoderLayer : public Module {
 public:
  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead, const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& src, const EncoderMasks& masks = {}) const;

  MultiheadAttention self_attn;
  Linear linear1;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;

 protected:
  void members(Members& visit) override;

 private:
  template <class>
  friend class TransformerStack;

  std::int64_t nhead_;
  TransformerLayerOptions options_;
};

/// Where a decoder's queries may not look: in the target, and in the memory.
struct DecoderMasks {
  Tensor tgt_mask{};
  Tensor memory_mask{};
  Tensor tgt_key_padding_mask{};
  Tensor memory_key_padding_mask{};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

/// As an encoder layer, with attention to the encoder's output, `memory`, between its two parts.
class TransformerDecoderLayer : public Module {
 public:
  TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead, const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const DecoderMasks& masks = {}) const;

  MultiheadAttention self_attn;
  MultiheadAttention multihead_attn;
  Linear linear1;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  LayerNorm norm3;

 protected:
  void members(Members& visit) override;

 private:
  template <class>
  friend class TransformerStack;

  std::int64_t nhead_;
  TransformerLayerOptions options_;
};

/// The options of TransformerEncoder and TransformerDecoder.
struct TransformerStackOptions {
  std::optional<LayerNorm> norm{};  ///< Follows the last layer.
};

/// `num_layers` layers that start with the values of `layer`, and share nothing.
template <class Layer>
class TransformerStack : public Module {
 public:
  TransformerStack(const Layer& layer, std::int64_t num_layers, const TransformerStackOptions& options = {});

  ModuleList<Layer> layers;
  std::optional<LayerNorm> norm;

 protected:
  void members(Members& visit) override;
};

/// A TransformerStack of encoder layers.
struct TransformerEncoder : TransformerStack<TransformerEncoderLayer> {
  using TransformerStack::TransformerStack;
  Tensor operator()(const Tensor& src, const EncoderMasks& masks = {}) const;
};

/// A TransformerStack of decoder layers.
struct TransformerDecoder : TransformerStack<TransformerDecoderLayer> {
  using TransformerStack::TransformerStack;
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const DecoderMasks& masks = {}) const;
};

/// The causal mask (size, size): minus infinity above the diagonal, and 0 elsewhere.
[[nodiscard]] Tensor generate_square_subsequent_mask(std::int64_t size, const TensorOptions& options = {});

}  // namespace autograd::nn
