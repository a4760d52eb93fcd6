// A program as text.
#pragma once

#include <string>
#include <vector>

#include "autograd/compile.hpp"
#include "compile/program.hpp"

namespace autograd::detail {

/// One line a step, such as `%4 float32[8, 10] = add(%2, @1)`.
std::string describe(const Program& program);

/// Joins each step with its time.
Profile make_profile(const Trace& trace, const std::vector<double>& milliseconds);

}  // namespace autograd::detail
