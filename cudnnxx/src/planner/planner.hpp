#pragma once

// The one planner: every operation's plans are chosen here, under the same Policy and through the same cache.

#include <functional>
#include <vector>

#include "planner/problem.hpp"
#include "planner/timer.hpp"

namespace cudnnxx::detail {

/// A candidate that the policy allows and that was timed, here or by an earlier process.
struct Contender {
  Candidate candidate;
  std::size_t workspace_size;
  Timing timing;
};

// The target's device must be current. Each of these throws NotSupported, with every candidate's reason, if none fits.

/// The plan that the policy picks. `Policy::micro_batch` is the caller's business.
[[nodiscard]] SharedPlan make_plan(const Target& gpu, const Problem& problem, const Policy& policy);

/// The same on the handle's device, which it makes current.
[[nodiscard]] SharedPlan make_plan(HandleView handle, const Problem& problem, const Policy& policy);

/// The candidates that are clearly faster than every earlier one with no more workspace, in their order.
[[nodiscard]] std::vector<Contender> time_candidates(const Target& target, const Problem& problem,
                                                     const Policy& policy);

/// The fastest of them. An earlier one keeps its place unless it loses by more than the noise.
[[nodiscard]] const Contender& fastest(const std::vector<Contender>& contenders);

/// Builds a contender into a plan.
[[nodiscard]] SharedPlan make_plan(const Target& target, const Problem& problem, const Contender& contender);

/// The plan that the policy's cache holds for this description, else `make()`, which the cache then holds.
[[nodiscard]] SharedPlan cached_plan(const Target& target, std::string_view description, const Policy& policy,
                                     const std::function<SharedPlan()>& make);

}  // namespace cudnnxx::detail
