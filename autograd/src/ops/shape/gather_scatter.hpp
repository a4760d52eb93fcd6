#pragma once

#include "core/op.hpp"
#include "kernels/queue.hpp"

namespace autograd::detail {

/// How packed int64 indices pick from a table along one dimension.
struct Indexing {
  std::int64_t dim = 0;
  /// Whether each index names an element, as in `gather`, or a slice. If an element, the indices have the table's shape
  /// in the other dimensions.
  bool per_element = false;
  kernels::IndexFault::Source source = kernels::IndexFault::index;  ///< Whom to name for an index out of range.

  friend bool operator==(const Indexing&, const Indexing&) = default;
};

/// From a packed table and indices, the packed slices that they pick.
struct IndexSelect final : Op {
  explicit IndexSelect(Indexing how) : indexing(how) {}
  Indexing indexing;

  bool operator==(const IndexSelect&) const = default;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// Writes or adds slices to a packed copy of a table, or in place to a packed table. Its inputs are the table, the
/// indices, their sorting order as kernels::Scatter takes it, and the packed slices.
struct Scatter final : Op {
  Scatter(Indexing how, bool adds, bool overwrites) : indexing(how), accumulate(adds), in_place(overwrites) {}
  Indexing indexing;
  bool accumulate;
  bool in_place;

  bool operator==(const Scatter&) const = default;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// The slices of `table` that `index` picks. Their shapes are not checked.
Tensor select_indexed(const Indexing& indexing, const Tensor& table, const Tensor& index);

/// `table` with `slices` written or added at `index`. Their shapes are not checked.
Tensor scatter_indexed(const Scatter& op, const Tensor& table, const Tensor& index, const Tensor& slices);

}  // namespace autograd::detail
