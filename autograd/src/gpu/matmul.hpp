// The ways to run a matrix product on a GPU. It needs no CUDA header, but only a build with CUDA defines the function.
#pragma once

#include <functional>
#include <vector>

#include "autograd/device.hpp"
#include "core/calls.hpp"

namespace autograd::detail::gpu {

/// Up to `most` of cuBLASLt's algorithms for `problem`, the most promising first. With `in_epilogue` they apply its
/// activation themselves, and otherwise a kernel of our own follows. Run them inside `with_queue` or `Context::use`.
std::vector<std::function<void(const MatmulCall&)>> matmul_candidates(Device device, const MatmulCall::Problem& problem,
                                                                      bool in_epilogue, int most);

}  // namespace autograd::detail::gpu
