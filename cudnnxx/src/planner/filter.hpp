#pragma once

// How a policy passes over engines, and the account of it that an error gives.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <cudnnxx/error.hpp>
#include <cudnnxx/policy.hpp>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// Whether `family` is the name, or the name up to one of its colons.
[[nodiscard]] bool covers(std::string_view family, std::string_view name);

/// One of cuDNN's numbered engines, with the type and the value of each knob that is set.
struct EngineChoice {
  std::int64_t index;
  std::vector<std::pair<int, std::int64_t>> knobs;
};

/// What a name that has passed `check_policy` says, if it is a numbered engine's.
[[nodiscard]] std::optional<EngineChoice> choice_in(std::string_view name);

/// Throws `InvalidArgument` for a name that no engine of any operation can have, or a negative count.
void check_policy(const Policy& policy);

/// Why the policy forbids an engine, if it does.
[[nodiscard]] std::optional<std::string> objection(const Policy& policy, const Candidate& candidate);

/// Why an engine cannot have this workspace under the policy, if it cannot.
[[nodiscard]] std::optional<std::string> workspace_objection(const Policy& policy, std::size_t bytes);

/// What holds if both run.
[[nodiscard]] Numerics combined(const Numerics& a, const Numerics& b);

/// What each candidate failed on.
class Rejections {
 public:
  void add(std::string name, std::string reason) { entries_.emplace_back(std::move(name), std::move(reason)); }
  [[nodiscard]] bool has(std::string_view name) const;

  /// Throws `NotSupported`, listing the candidates by reason.
  [[noreturn]] void raise(std::string_view description) const;

 private:
  std::vector<std::pair<std::string, std::string>> entries_;
};

}  // namespace cudnnxx::detail
