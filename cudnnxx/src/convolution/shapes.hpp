#pragma once

#include <vector>

#include <cudnnxx/convolution/operands.hpp>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// A convolution's slots, the same in every direction.
enum ConvolutionSlot : std::size_t { input_slot, filter_slot, output_slot };

[[nodiscard]] std::vector<Slot> slots_of(const ConvolutionProblem& problem);

/// The same problem as cuDNN takes it: 1-D becomes 2-D, and tensors that are packed in all but name become packed.
[[nodiscard]] Convolution at_least_2d(const Convolution& convolution);
[[nodiscard]] ConvolutionProblem normalised(const ConvolutionProblem& problem);

[[nodiscard]] constexpr cudnnConvolutionMode_t native_mode(ConvolutionMode mode) noexcept {
  return mode == ConvolutionMode::convolution ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION;
}

}  // namespace cudnnxx::detail
