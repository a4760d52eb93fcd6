#pragma once

#include "core/op.hpp"

namespace autograd::detail {

/// The int64 stable sorting order along the last dimension of a packed tensor, and then the kernel's scratch memory.
struct Argsort final : Op {
  explicit Argsort(bool largest_first) : descending(largest_first) {}
  bool descending;

  bool operator==(const Argsort&) const = default;
  [[nodiscard]] std::string_view name() const override { return "sort"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// From packed sorted rows and packed values of the same type, the int64 place of each value.
struct SearchSorted final : Op {
  explicit SearchSorted(bool after_equals) : right(after_equals) {}
  bool right;

  bool operator==(const SearchSorted&) const = default;
  [[nodiscard]] std::string_view name() const override { return "searchsorted"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
