#pragma once

// Attention by its definition, in doubles.

#include <optional>
#include <vector>

#include <cudnnxx/attention/descriptor.hpp>

#include "host_tensor.hpp"

namespace testing {

struct AttentionInputs {
  HostTensor q, k, v, dy;
  std::optional<HostTensor> bias;
  /// Empty for full lengths.
  std::vector<std::int32_t> q_lengths, kv_lengths;
  std::int64_t seed = 1234;
  std::int64_t offset = 0;
  /// For the reference alone: not 0 for each weight that dropout keeps.
  std::optional<HostTensor> kept;
  std::optional<HostTensor> sinks;
  /// Empty unless the tensors are paged or ragged. Offsets stand for the lengths.
  std::vector<std::int32_t> page_table, q_offsets, kv_offsets;
  std::optional<cx::detail::SequenceLimits> sequences;
};

/// A query that sees no key has a y of 0 and a log_sum_exp of minus infinity.
struct AttentionResults {
  HostTensor y, log_sum_exp, dq, dk, dv;
  std::optional<HostTensor> dbias, dsinks;
};

/// Wide enough that each softmax is far from uniform. Pages are dealt out at random.
AttentionInputs random_inputs(const cx::detail::Attention& attention);

AttentionResults attend(const cx::AttentionOptions& options, const AttentionInputs& inputs);

}  // namespace testing
