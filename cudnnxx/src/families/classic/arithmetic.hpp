#pragma once

#include "classic/operation.hpp"

namespace cudnnxx::detail::operations {

/// An operand times a number.
struct Scaled {
  std::size_t slot;
  double scale = 1;
};

/// Writes `op(first, second)` to the slot `result`. It applies a blend's beta, but not its alpha.
[[nodiscard]] Kernel elementwise_kernel(cudnnOpTensorOp_t op, cudnnDataType_t type, Scaled first, Scaled second,
                                        std::size_t result);

}  // namespace cudnnxx::detail::operations
