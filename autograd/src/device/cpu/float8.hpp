#pragma once

#include "device/calls.hpp"

namespace autograd::detail::cpu {

/// For a call that has a `format`.
void multiply_float8(const MatmulCall& call);

}  // namespace autograd::detail::cpu
