#pragma once

#include <array>
#include <initializer_list>
#include <optional>

#include "core/op.hpp"
#include "kernels/functions.hpp"

namespace autograd::detail {

using kernels::Function;

/// Any function of kernels/functions.hpp. Its inputs are the operands that are not constants and then, if it works in
/// place, the tensor to write.
struct Pointwise final : Op {
  Function function = Function::copy;
  DType compute{};
  std::array<std::optional<Scalar>, 3> constants{};
  Layout result{};  ///< Unused in place.
  bool in_place = false;

  /// But for its numbers, and for the result's layout, which a record has among its operands.
  bool operator==(const Pointwise& other) const;
  void add_numbers(std::vector<std::int64_t>& numbers) const override;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// The op for `function` of `operands`, with PyTorch's broadcasting and promotion. Its inputs are added to `inputs`.
Pointwise describe(Function function, std::span<const Operand> operands, Tensors& inputs);

/// Applies `function` to `operands`.
Tensor pointwise(Function function, std::span<const Operand> operands);
inline Tensor pointwise(Function function, std::initializer_list<Operand> operands) {
  return pointwise(function, std::span{operands.begin(), operands.size()});
}

/// The lower and upper bound that `clamp` is given for `input`, with the widest of each in place of a missing one.
std::array<Scalar, 2> clamp_bounds(std::string_view op, const Tensor& input, const ClampOptions& options);

/// `value` in the type of `input`, once it and `mask` are known to suit `masked_fill`.
Operand fill_value(std::string_view op, const Tensor& input, const Tensor& mask, const Operand& value);

}  // namespace autograd::detail
