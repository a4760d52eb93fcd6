#pragma once

// How a policy passes over engines, and the account of it that an error gives.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <cudnnxx/error.hpp>
#include <cudnnxx/policy.hpp>

namespace cudnnxx::detail {

/// Whether `family` is the name, or the name up to one of its colons.
[[nodiscard]] bool covers(std::string_view family, std::string_view name);

/// Throws `InvalidArgument` if the policy excludes a name that no engine of any operation can have.
void check_exclusions(const Policy& policy);

/// Why the policy forbids an engine, if it does.
[[nodiscard]] std::optional<std::string> objection(const Policy& policy, std::string_view name,
                                                   const Numerics& numerics);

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
