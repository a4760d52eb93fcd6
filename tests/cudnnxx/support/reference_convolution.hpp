#pragma once

// Convolution by its definition, in doubles.

#include <cudnnxx/convolution/operands.hpp>

#include "host_tensor.hpp"

namespace testing {

/// The tensor that `direction` computes from the other two, of which only the shape is used. For 1-D to 3-D.
HostTensor convolve(cx::Direction direction, const cx::detail::Convolution& convolution, const HostTensor& x,
                    const HostTensor& w, const HostTensor& y);

template <class Compute, int N>
HostTensor convolve(cx::Direction direction, const cx::ConvolutionDescriptor<Compute, N>& convolution,
                    const HostTensor& x, const HostTensor& w, const HostTensor& y) {
  return convolve(direction, cx::detail::Access::erased(convolution), x, w, y);
}

}  // namespace testing
