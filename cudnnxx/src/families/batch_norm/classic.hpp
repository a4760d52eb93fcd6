#pragma once

#include "families/batch_norm/passes.hpp"

namespace cudnnxx::detail::batch_norm {

/// The most samples that every classic kernel takes: some put the batch in a grid dimension.
inline constexpr std::int64_t max_classic_batch = 65535;

enum class ClassicMode { spatial, persistent, per_activation };

/// The classic call for the kernel. Only persistent mode on channels-last half types takes a fusion, and it needs
/// every statistic's operand. Otherwise, statistics that are absent are skipped or computed again.
[[nodiscard]] Candidate classic_engine(const Kernel& kernel, ClassicMode mode, const Target& target);

}  // namespace cudnnxx::detail::batch_norm
