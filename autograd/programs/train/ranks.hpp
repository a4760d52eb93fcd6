// What a run needs when mpirun or srun has started several copies of it. Alone, none of this costs anything.
#pragma once

#include <autograd/distributed/process_group.hpp>
#include <string>

namespace programs {

using autograd::distributed::ProcessGroup;

/// Joins the other ranks on the device that --device names, and silences the standard output of all but rank 0.
[[nodiscard]] ProcessGroup join_ranks(const std::string& device);

/// The greatest of all ranks' values. A collective.
[[nodiscard]] int greatest(const ProcessGroup& group, int value);

/// Rank 0's text. A collective.
[[nodiscard]] std::string from_first_rank(const ProcessGroup& group, const std::string& text);

}  // namespace programs
