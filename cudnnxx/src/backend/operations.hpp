#pragma once

// cuDNN's operation descriptors, from tensors of a Graph.

#include <vector>

#include <cudnnxx/convolution/operands.hpp>

#include "backend/descriptor.hpp"

namespace cudnnxx::detail::backend {

/// In every direction the tensors are the forward convolution's input, filter and output.
[[nodiscard]] Descriptor convolution(Direction direction, const Convolution& parameters, const Descriptor& input,
                                     const Descriptor& filter, const Descriptor& output, Blending blend = {});

/// What a pointwise operation applies. It is not finalised, so the mode's parameters can still be set.
[[nodiscard]] Descriptor function(cudnnPointwiseMode_t mode, cudnnDataType_t compute = CUDNN_DATA_FLOAT);

/// y = function(inputs). These are cuDNN's x, b and t, as far as the function takes them.
[[nodiscard]] Descriptor pointwise(Descriptor function, const std::vector<Descriptor>& inputs, const Descriptor& y);

/// dx from dy and the forward operation's input x, for a function with one of the `_BWD` modes.
[[nodiscard]] Descriptor pointwise_backward(Descriptor function, const Descriptor& dy, const Descriptor& x,
                                            const Descriptor& dx);

/// c = a b. It is not finalised, so the extents of each product in a batch can still be set.
[[nodiscard]] Descriptor matmul(cudnnDataType_t compute, const Descriptor& a, const Descriptor& b, const Descriptor& c);

/// A `cudnnReduceTensorOp_t`: the backend takes that type, though its name is deprecated.
using ReductionOperator = decltype(CUDNN_REDUCE_TENSOR_ADD);

/// Reduces x in float over the dimensions in which y is 1.
[[nodiscard]] Descriptor reduction(ReductionOperator op, const Descriptor& x, const Descriptor& y);

}  // namespace cudnnxx::detail::backend
