#pragma once

#include "planner/problem.hpp"

namespace testing {

/// An H100 as cuDNN recorded it, for listing engines with no GPU. Precompiled engines can be built for it, but not
/// run. Those that compile at run time are only listed.
const cudnnxx::detail::Target& recorded_h100();

/// The same record with another compute capability, given as 86 for 8.6, which is what cuDNN picks engines by.
cudnnxx::detail::Target recorded_gpu(int architecture);

}  // namespace testing
