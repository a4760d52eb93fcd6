// The statistics of norms, for the passes that lower them.
#pragma once

#include <array>

#include "core/op.hpp"
#include "device/formula.hpp"

namespace autograd::detail {

/// Takes a packed (outer, length, inner) tensor of float32 or a half type to its float32 mean and deviation along the
/// middle, each (outer, 1, inner), in one pass. The length is over 1.
struct Moments final : Op {
  /// For these buffers of the input and the results. It is yet to be arranged.
  static Formula formula(const Layout& x, const std::array<std::size_t, 3>& buffers = {});

  [[nodiscard]] std::string_view name() const override { return "moments"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// The same results for any real type and length, in the compute type and by the fewest passes.
std::pair<Tensor, Tensor> moments(const Tensor& x);

/// 1 / sqrt(deviation^2 + eps), whatever the range of the square.
Tensor inverse_spread(const Tensor& deviation, double eps);

}  // namespace autograd::detail
