#pragma once

#include <cstdint>
#include <optional>

#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `embedding`.
struct EmbeddingOptions {
  /// A row that gets no gradient. A negative one counts from the end.
  std::optional<std::int64_t> padding_idx{};
};

/// The rows of `weight` (count, size) that the int64 or int32 `input` (...) names, as (..., size). An index out of
/// range throws InvalidArgument: at once on the CPU, and at the next read or `synchronize` on the GPU.
[[nodiscard]] Tensor embedding(const Tensor& input, const Tensor& weight, EmbeddingOptions options = {});

}  // namespace autograd
