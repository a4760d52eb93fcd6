#pragma once

#include <optional>
#include <string>

#include "core/formula.hpp"
#include "core/op.hpp"

namespace autograd::detail {

/// A formula over tensors of one shape. Its inputs are those of the formula and then each output that is in place.
class FusedPointwise final : public Op {
 public:
  struct Output {
    std::size_t node = 0;
    std::optional<Layout> fresh;  ///< Absent in place.
  };

  FusedPointwise(std::vector<Formula::Node> nodes, std::vector<Output> outputs, std::size_t read_count);

  [[nodiscard]] const std::vector<Formula::Node>& nodes() const { return formula_.nodes; }
  [[nodiscard]] const std::vector<Output>& outputs() const { return outputs_; }
  [[nodiscard]] std::ptrdiff_t read_count() const { return read_count_; }

  /// Such as "fused[mul add relu]".
  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;

 private:
  Formula formula_;
  std::vector<Output> outputs_;
  std::ptrdiff_t read_count_;
  std::string name_;
};

}  // namespace autograd::detail
