#pragma once

/// \file
/// In all three passes, an operand that is written must not overlap another, though the parts of a PackedQkv may
/// interleave. Everything is in device memory, so a captured run sees new lengths and a new seed at each replay.
///
/// `q_lengths` and `kv_lengths` have a value for each sequence of the batch, from 0 to the length of q and of k. No
/// check on the host can see them. The padding of each input must be finite; that of y and the gradients is zeroed.
/// `seed` and `offset` are one value each, and no pass changes them.

#include <cstdint>

#include <cudnnxx/attention/descriptor.hpp>
#include <cudnnxx/operand.hpp>

namespace cudnnxx {

/// Nothing is dropped in inference.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
struct AttentionInferenceOperands {
  In<T> q;
  In<T> k;
  In<T> v;
  OperandIf<Features.bias, In<T>> bias;
  OperandIf<Features.padding, In<std::int32_t>> q_lengths;
  OperandIf<Features.padding, In<std::int32_t>> kv_lengths;
  Out<T> y;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 7> erased() const { return {q, k, v, bias, q_lengths, kv_lengths, y}; }
};

/// The same, with dropout, and with what the backward pass needs.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
struct AttentionTrainingOperands {
  In<T> q;
  In<T> k;
  In<T> v;
  OperandIf<Features.bias, In<T>> bias;
  OperandIf<Features.padding, In<std::int32_t>> q_lengths;
  OperandIf<Features.padding, In<std::int32_t>> kv_lengths;
  OperandIf<Features.dropout, In<std::int64_t>> seed;
  OperandIf<Features.dropout, In<std::int64_t>> offset;
  Out<T> y;
  Out<float> log_sum_exp;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 10> erased() const {
    return {q, k, v, bias, q_lengths, kv_lengths, y, seed, offset, log_sum_exp};
  }
};

/// The gradients of the training pass. Up to `log_sum_exp`, these must hold what that pass read and wrote.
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

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 15> erased() const {
    return {q, k, v, bias, q_lengths, kv_lengths, y, seed, offset, log_sum_exp, dy, dq, dk, dv, dbias};
  }
};

}  // namespace cudnnxx
