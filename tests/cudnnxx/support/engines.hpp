#pragma once

#include <optional>

#include <cudnnxx/plan.hpp>

namespace testing {

/// Calls `visit(plan)` for every family of engines that `make(policy)` can give, by excluding one after the other.
template <class Make, class Visit>
void for_each_engine(cudnnxx::Policy policy, const Make& make, const Visit& visit) {
  for (;;) {
    std::optional<decltype(make(policy))> plan;
    try {
      plan.emplace(make(policy));
    } catch (const cudnnxx::NotSupported&) {
      if (policy.exclude.empty()) throw;
      return;
    }
    visit(*plan);
    const std::string& name = plan->engine();
    policy.exclude.push_back(name.starts_with("eng") ? name.substr(0, name.find(':')) : name);
  }
}

}  // namespace testing
