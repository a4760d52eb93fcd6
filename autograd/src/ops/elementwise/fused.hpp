#pragma once

#include <string>

#include "core/op.hpp"
#include "device/formula.hpp"

namespace autograd::detail {

/// An arranged formula as a step of a trace, which only passes make. Its inputs are the arrays that it reads, its
/// contraction's operands or the numbers that it compares, and then any others that it updates.
class Fused final : public Op {
 public:
  explicit Fused(Formula formula) : formula_(std::move(formula)) {}

  [[nodiscard]] const Formula& formula() const { return formula_; }
  /// With no addresses yet.
  [[nodiscard]] FormulaCall call() const { return {formula_, {}, source_}; }

  /// Such as "fused[mul sum add relu]".
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override {
    fail<Error>(name(), "it cannot be applied");
  }
  void run(TensorSpan inputs, TensorSpan outputs) const override;

 private:
  Formula formula_;
  mutable std::string name_;  ///< Made when it is first asked for, since passes discard most of these ops.
  mutable std::shared_ptr<const gpu::FormulaSource> source_;
};

}  // namespace autograd::detail
