#pragma once

/// \file
/// In all three passes, an operand that is written must not overlap another, though the parts of a PackedQkv may
/// interleave. Everything is in device memory, so a captured run sees new lengths and a new seed at each replay.
///
/// `q_lengths` and `kv_lengths` have a value for each sequence of the batch, from 0 to the length of q and of k. With
/// `padding`, others are cut to that range. The padding of each input must be finite; that of y and the gradients is
/// zeroed. `seed` and `offset` are one value each, and no pass changes them. `sinks` has a value for each head of q.
///
/// `page_table` has exactly the size that the descriptor gives. Every entry must be a page of the pool, even past a
/// sequence's end, and sequences may share pages. The rest of a sequence's last page must be finite. If q has one
/// query and is not ragged, y is not written for a sequence with no query or no keys.
///
/// `q_offsets` and `kv_offsets` have exactly one value more than there are sequences. They count tokens: sequence i
/// lies from value i up to value i + 1. Each sequence is cut to its limit and to the tensor, and what no sequence
/// covers of y and the gradients is zeroed.

#include <cstdint>

#include <cudnnxx/attention/descriptor.hpp>
#include <cudnnxx/operand.hpp>

namespace cudnnxx {

namespace detail {
/// The operands of any pass, each always in the same place.
using AttentionMemory = std::array<Memory, 25>;
}  // namespace detail

/// Nothing is dropped in inference.
///
/// In FP8, the true q, k and v are those stored times their descales, and y is stored times `y_scale`. `y_amax` gets
/// the largest magnitude of the true y. Each of these is one value.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
struct AttentionInferenceOperands {
  In<T> q;
  In<T> k;
  In<T> v;
  OperandIf<Features.bias, In<T>> bias;
  OperandIf<Features.padding || (Features.paged && !Features.ragged), In<std::int32_t>> q_lengths;
  OperandIf<Features.padding || Features.paged, In<std::int32_t>> kv_lengths;
  Out<T> y;
  OperandIf<Features.sinks, In<float>> sinks;
  OperandIf<Features.paged, In<std::int32_t>> page_table;
  OperandIf<Features.ragged, In<std::int32_t>> q_offsets;
  OperandIf<Features.ragged && !Features.paged, In<std::int32_t>> kv_offsets;
  OperandIf<Float8<T>, In<float>> q_descale;
  OperandIf<Float8<T>, In<float>> k_descale;
  OperandIf<Float8<T>, In<float>> v_descale;
  OperandIf<Float8<T>, In<float>> y_scale;
  OperandIf<Float8<T>, Out<float>> y_amax;

 private:
  friend struct detail::Access;
  [[nodiscard]] detail::AttentionMemory erased() const {
    // clang-format off
    return {q, k, v, bias, q_lengths, kv_lengths, y, {}, {}, {}, {}, {}, {}, {}, {},
            sinks, page_table, q_offsets, kv_offsets, {}, q_descale, k_descale, v_descale, y_scale, y_amax};
    // clang-format on
  }
};

/// The same, with dropout, and with what the backward pass needs.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
struct AttentionTrainingOperands {
  In<T> q;
  In<T> k;
  In<T> v;
  OperandIf<Features.bias, In<T>> bias;
  OperandIf<Features.padding || (Features.paged && !Features.ragged), In<std::int32_t>> q_lengths;
  OperandIf<Features.padding || Features.paged, In<std::int32_t>> kv_lengths;
  OperandIf<Features.dropout, In<std::int64_t>> seed;
  OperandIf<Features.dropout, In<std::int64_t>> offset;
  Out<T> y;
  Out<float> log_sum_exp;
  OperandIf<Features.sinks, In<float>> sinks;
  OperandIf<Features.paged, In<std::int32_t>> page_table;
  OperandIf<Features.ragged, In<std::int32_t>> q_offsets;
  OperandIf<Features.ragged && !Features.paged, In<std::int32_t>> kv_offsets;

 private:
  friend struct detail::Access;
  [[nodiscard]] detail::AttentionMemory erased() const {
    // clang-format off
    return {q, k, v, bias, q_lengths, kv_lengths, y, seed, offset, log_sum_exp, {}, {}, {}, {}, {},
            sinks, page_table, q_offsets, kv_offsets};
    // clang-format on
  }
};

/// The gradients of the training pass. The operands that it has too must hold what it read and wrote.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
struct AttentionBackwardOperands {
  In<T> q;
  In<T> k;
  In<T> v;
  OperandIf<Features.bias, In<T>> bias;
  OperandIf<Features.padding, In<std::int32_t>> q_lengths;
  OperandIf<Features.padding, In<std::int32_t>> kv_lengths;
  OperandIf<Features.dropout, In<std::int64_t>> seed;
  OperandIf<Features.dropout, In<std::int64_t>> offset;
  In<T> y;
  In<float> log_sum_exp;
  In<T> dy;
  Out<T> dq;
  Out<T> dk;
  Out<T> dv;
  OperandIf<Features.bias_gradient, Out<T>> dbias;
  OperandIf<Features.sinks, In<float>> sinks;
  OperandIf<Features.ragged, In<std::int32_t>> q_offsets;
  OperandIf<Features.ragged, In<std::int32_t>> kv_offsets;
  OperandIf<Features.sinks, Out<float>> dsinks;

 private:
  friend struct detail::Access;
  [[nodiscard]] detail::AttentionMemory erased() const {
    // clang-format off
    return {q, k, v, bias, q_lengths, kv_lengths, y, seed, offset, log_sum_exp, dy, dq, dk, dv, dbias,
            sinks, {}, q_offsets, kv_offsets, dsinks};
    // clang-format on
  }
};

}  // namespace cudnnxx
