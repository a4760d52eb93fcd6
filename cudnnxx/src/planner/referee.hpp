#pragma once

#include <set>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// Has the candidates of one problem checked, as far as they need it, and keeps the verdicts in the policy's cache.
/// Its functions give the reason why a candidate must be passed over, if there is one. Nothing can run on a recorded
/// GPU, so there every candidate passes.
class Referee {
 public:
  /// Throws `NotSupported` if the policy asks for a check that the problem does not have.
  Referee(const Target& target, const Problem& problem, const Policy& policy);

  /// From what is known already. If that is nothing, the check gets ready while the candidate is built.
  [[nodiscard]] std::optional<std::string> before_building(const Candidate& candidate);
  [[nodiscard]] std::optional<std::string> examine(const Candidate& candidate, const Executable& executable);

  /// Whether it needs no check, or has passed one.
  [[nodiscard]] bool trusts(const Candidate& candidate) const { return verdict(candidate) == ""; }

 private:
  /// Empty for a candidate that can be used, and nothing if only a check can tell.
  [[nodiscard]] std::optional<std::string> verdict(const Candidate& candidate) const;
  [[nodiscard]] std::string key(const Candidate& candidate) const;
  std::optional<std::string> noted(const Candidate& candidate, std::string fault);

  Target target_;
  const Problem& problem_;
  const Policy& policy_;
  Check check_;
  /// Without their knobs.
  std::set<std::string> wrong_engines_;
};

}  // namespace cudnnxx::detail
