#pragma once

// A convolution's shapes, as both of cuDNN's APIs take them.

#include <cudnnxx/convolution/operands.hpp>

namespace cudnnxx::detail {

/// The same problem as cuDNN takes it: 1-D becomes 2-D, and tensors that are packed in all but name become packed.
[[nodiscard]] Convolution at_least_2d(const Convolution& convolution);
[[nodiscard]] ConvolutionProblem normalised(const ConvolutionProblem& problem);

[[nodiscard]] constexpr cudnnConvolutionMode_t native_mode(ConvolutionMode mode) noexcept {
  return mode == ConvolutionMode::convolution ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION;
}

}  // namespace cudnnxx::detail
