#pragma once

#include <cudnnxx/operations/dropout.hpp>

#include "classic/operation.hpp"

namespace cudnnxx::detail::operations {

/// cuDNN keeps the generator's state in the descriptor, while a plan takes it as an operand. So each run makes
/// its own descriptor, which takes no GPU work. One without a state serves to ask for sizes.
[[nodiscard]] std::shared_ptr<cudnnDropoutStruct> native_dropout(cudnnHandle_t handle, double probability,
                                                                 void* state = nullptr, std::size_t state_size = 0);

/// Throws `InvalidArgument` unless it is at least 0 and, as the float that cuDNN takes, below 1.
void require_probability(double probability);

}  // namespace cudnnxx::detail::operations
