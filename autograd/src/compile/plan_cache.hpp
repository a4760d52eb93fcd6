#pragma once

#include <cstdint>
#include <list>
#include <memory>

#include "compile/plan.hpp"

namespace autograd::detail {

/// The plans of one function, and the choice of which records get one.
///
/// The first few forms are planned at once. After that a form must first come again, and the more often the more plans
/// have been made. So a function that never settles runs eagerly, and one that settles late is still compiled.
class PlanCache {
 public:
  explicit PlanCache(Plan::Rewrite rewrite) : rewrite_(std::move(rewrite)) {}

  /// Runs `record`. Returns its plan, or null if it ran eagerly.
  std::shared_ptr<Plan> run(const Record& record, const Binding& binding);

  [[nodiscard]] std::int64_t plans_made() const { return plans_made_; }

 private:
  struct Planned {
    std::shared_ptr<Plan> plan;
    bool has_served_again = false;
  };
  struct Candidate {
    Record record;
    std::int64_t sightings = 0;
  };

  std::shared_ptr<Plan> plan_for(const Record& record, const Binding& binding);
  bool has_earned_a_plan(const Record& record);

  Plan::Rewrite rewrite_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  std::list<Planned> planned_;       ///< The most recently used first.
  std::list<Candidate> candidates_;  ///< Likewise.
  std::int64_t plans_made_ = 0;
  bool has_given_notice_ = false;
};

}  // namespace autograd::detail
