// Every tensor is packed, and indices are int64.
#pragma once

#include <optional>

#include "core/op.hpp"

namespace autograd::detail {

/// (dy, indices, [table]) -> the table, in place, or else `length` rows of zeros, with the rows of `dy` added. They are
/// float32 or float64. Only compile gives it a table.
struct EmbeddingBackward final : Op {
  EmbeddingBackward(std::int64_t rows, std::int64_t padding, std::int64_t tables = 1)
      : length(rows), padding_index(padding), parts(tables) {}
  std::int64_t length;
  std::int64_t padding_index;
  std::int64_t parts;  ///< Above 1, it gives so many tables, which add up to the result, and has no gradient.

  bool operator==(const EmbeddingBackward&) const = default;
  [[nodiscard]] std::string_view name() const override { return "embedding_backward"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// `padding_idx` as a row in [0, length), or -1 if there is none. Throws if it is out of range.
std::int64_t wrap_padding_index(std::string_view op, std::optional<std::int64_t> padding_idx, std::int64_t length);

}  // namespace autograd::detail
