#pragma once

// cuDNN's operation descriptors, from tensors of a Graph.

#include <optional>

#include <cudnnxx/convolution/operands.hpp>

#include "backend/descriptor.hpp"

namespace cudnnxx::detail::backend {

/// In every direction the tensors are the forward convolution's input, filter and output.
[[nodiscard]] Descriptor convolution(Direction direction, const Convolution& parameters, const Descriptor& input,
                                     const Descriptor& filter, const Descriptor& output, Blending blend = {});

/// y = mode(x), or mode(x, b), computed in float.
[[nodiscard]] Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const std::optional<Descriptor>& b,
                                   const Descriptor& y);

/// dx from dy and the forward operation's input x, for one of the `_BWD` modes, computed in float.
[[nodiscard]] Descriptor pointwise_backward(cudnnPointwiseMode_t mode, const Descriptor& dy, const Descriptor& x,
                                            const Descriptor& dx);

}  // namespace cudnnxx::detail::backend
