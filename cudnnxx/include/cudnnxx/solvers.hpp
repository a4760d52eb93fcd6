#pragma once

/// \file
/// The arithmetic of micro-batching, after Oyama et al., arXiv:1804.04806. These are pure functions and need no GPU.
/// All throw `InvalidArgument` for a size below 1, and for a time that is negative or not finite.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <cudnnxx/error.hpp>

namespace cudnnxx {

/// What one way to run something takes.
struct Cost {
  double milliseconds = 0;
  std::size_t workspace_size = 0;  ///< in bytes

  bool operator==(const Cost&) const = default;
};

/// One way to run `size` samples.
struct SliceOption {
  std::int64_t size = 0;
  Cost cost;
};

/// A batch covered by slices. Their times add up. They run in turn, so the workspace is the largest one's.
struct Division {
  std::vector<std::int64_t> counts;  ///< how often each option is used
  Cost cost;
};

/// The indices of the costs that no other matches or beats in both time and workspace, by rising workspace.
[[nodiscard]] std::vector<std::size_t> pareto_front(std::span<const Cost> costs, Location where = Location::current());

/// The fastest mix of slices that covers `batch` exactly within `workspace_limit`, if there is one.
[[nodiscard]] std::optional<Division> fastest_division(std::int64_t batch, std::span<const SliceOption> options,
                                                       std::size_t workspace_limit,
                                                       Location where = Location::current());

/// The Pareto front of all divisions of `batch`, by rising workspace.
[[nodiscard]] std::vector<Division> pareto_divisions(std::int64_t batch, std::span<const SliceOption> options,
                                                     Location where = Location::current());

/// Picks one cost from each set, for the least total time with the workspaces adding up to `budget` at most: the
/// multiple-choice knapsack, solved exactly. Gives an index for each set, or nothing if no choice fits.
[[nodiscard]] std::optional<std::vector<std::size_t>> share_workspace(std::span<const std::vector<Cost>> sets,
                                                                      std::size_t budget,
                                                                      Location where = Location::current());

}  // namespace cudnnxx
