#include "compile/plan_cache.hpp"

#include <algorithm>
#include <cstdio>

namespace autograd::detail {
namespace {

constexpr std::size_t most_plans = 64;
constexpr std::size_t most_candidates = 64;
constexpr std::int64_t plans_at_once = 8;
/// After those, and again after each so many more, a form must be seen twice as often to get one.
constexpr std::int64_t plans_per_doubling = 32;

}  // namespace

bool PlanCache::has_earned_a_plan(const Record& record) {
  const auto found = std::ranges::find_if(candidates_, [&](auto& known) { return known.record.has_form_of(record); });
  const std::int64_t sightings = found != candidates_.end() ? found->sightings + 1 : 1;
  if (found != candidates_.end()) candidates_.erase(found);
  const std::int64_t doublings = (plans_made_ + plans_per_doubling - plans_at_once) / plans_per_doubling;
  if (sightings >> std::min<std::int64_t>(doublings, 32) > 0) return true;

  if (candidates_.size() == most_candidates) {
    candidates_.pop_back();
    planned_.remove_if([](const Planned& entry) { return !entry.has_served_again; });
  }
  candidates_.push_front({record, sightings});
  if (candidates_.size() == plans_at_once && !std::exchange(has_given_notice_, true)) {
    fmt::print(stderr,
               "compile: the function keeps doing something new, as with a shape that grows, so such calls run "
               "eagerly until they come again\n");
  }
  return false;
}

std::shared_ptr<Plan> PlanCache::plan_for(const Record& record, const Binding& binding) {
  std::vector<bool> varies(binding.numbers.size());
  const auto found =
      std::ranges::find_if(planned_, [&](auto& known) { return known.plan->record().has_form_of(record); });
  if (found != planned_.end()) {
    varies = found->plan->varying_with(binding);
    if (varies == found->plan->varying()) {
      found->has_served_again = true;
      planned_.splice(planned_.begin(), planned_, found);
      return found->plan;
    }
    planned_.erase(found);
  } else if (!has_earned_a_plan(record)) {
    return nullptr;
  }
  if (planned_.size() == most_plans) planned_.pop_back();
  planned_.push_front({std::make_shared<Plan>(record, binding, std::move(varies), rewrite_, arena_)});
  ++plans_made_;
  return planned_.front().plan;
}

std::shared_ptr<Plan> PlanCache::run(const Record& record, const Binding& binding) {
  // The passes take different buffers to be different memory.
  std::shared_ptr<Plan> plan = has_overlap(record, binding) ? nullptr : plan_for(record, binding);
  if (plan == nullptr) arena_->release();
  plan != nullptr ? plan->run(binding) : run_eagerly(record, binding);
  return plan;
}

}  // namespace autograd::detail
