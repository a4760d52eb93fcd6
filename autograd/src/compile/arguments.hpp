#pragma once

#include <vector>

#include "compile/trace.hpp"

namespace autograd::detail {

/// How each call's arguments reach one trace: as copies in tensors of its own, or through its intake.
class Arguments {
 public:
  /// Makes a tensor like each of `first`.
  explicit Arguments(TensorSpan first);

  /// What the function is traced with.
  [[nodiscard]] const Tensors& stand_ins() const { return stand_ins_; }

  /// Whether `given` have the shapes, types and devices of the first ones.
  [[nodiscard]] bool match(TensorSpan given) const;

  /// Takes on the trace's intake, and frees the tensors that nothing else uses.
  void connect(Trace& trace);

  void pass_in(TensorSpan given);
  /// Copies back those that the steps have changed since `pass_in`.
  void pass_back(TensorSpan given) const;

 private:
  struct Intake {
    std::shared_ptr<const Op> op;
    Trace::Value input;
    Tensor result;
  };

  std::vector<Layout> layouts_;
  Tensors stand_ins_;  ///< Undefined once freed.
  std::vector<std::uint64_t> versions_;
  std::vector<Intake> intake_;
};

}  // namespace autograd::detail
