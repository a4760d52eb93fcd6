// Decides whether and how a convolution's batch is divided.

#include "families/convolution/plan.hpp"

#include <algorithm>

#include <cudnnxx/convolution/plan.hpp>

#include "base/errors.hpp"
#include "families/convolution/slicer.hpp"
#include "planner/checks.hpp"
#include "planner/planner.hpp"

namespace cudnnxx::detail {

namespace {

/// The policy as the planner takes it.
Policy for_planner(const ConvolutionProblem& convolution, Policy policy) {
  if (policy.micro_batch != MicroBatch::undivided) policy.search = Search::timed;
  if (convolution.convolution.compute == CUDNN_DATA_HALF) policy.allow_reduced_precision_reduction = true;
  policy.micro_batch = MicroBatch::undivided;
  return policy;
}

Policy for_slices(const Slicer& slicer, Policy policy) {
  if (policy.workspace_limit == Policy::unlimited) return policy;
  policy.workspace_limit -= std::min(policy.workspace_limit, slicer.fixed_workspace());
  return policy;
}

Problem with_candidates(Problem problem, std::vector<Candidate> candidates, std::string_view kind) {
  problem.description += kind;
  problem.candidates = [candidates = std::move(candidates)](const Target&, Search) { return candidates; };
  return problem;
}

/// For a batch that is too large for cuDNN: the fewest equal slices, and a remainder, for which engines fit.
SharedPlan plan_fewest_slices(const Target& target, const ConvolutionProblem& convolution, const Policy& policy) {
  const Slicer slicer{convolution};
  const auto part = [&](std::int64_t size, std::int64_t count) {
    const SharedPlan plan = make_plan(target, slicer.slice(size), for_slices(slicer, policy));
    return Slicer::Part{size, count, {plan->engine, plan->numerics, [plan] { return plan->executable; }}};
  };
  const std::int64_t batch = slicer.batch();
  for (std::int64_t count = (batch - 1) / slicer.max_size() + 1;; count *= 2) {
    const std::int64_t size = (batch - 1) / count + 1;
    try {
      std::vector parts{part(size, batch / size)};
      if (batch % size != 0) parts.push_back(part(batch % size, 1));
      Policy untimed = policy;
      untimed.search = Search::heuristics;
      untimed.cache = nullptr;
      return make_plan(target, with_candidates(undivided(convolution), {slicer.join(parts)}, ""), untimed);
    } catch (const NotSupported&) {
      if (size == 1) throw;
    }
  }
}

/// Every slice size that the policy permits, timed, and the divisions that they make.
class SliceTimings {
 public:
  SliceTimings(const Target& target, const ConvolutionProblem& convolution, MicroBatch sizes, const Policy& policy)
      : slicer_{convolution} {
    const std::int64_t largest = sizes == MicroBatch::undivided ? 0 : std::min(slicer_.max_size(), slicer_.batch() - 1);
    for (std::int64_t size = 1; size <= largest; size = sizes == MicroBatch::all ? size + 1 : size * 2) {
      try {
        add(size, time_candidates(target, slicer_.slice(size), for_slices(slicer_, policy)));
      } catch (const NotSupported&) {
        continue;  // other sizes may still cover the batch
      }
    }
  }

  /// The best mix of slices. Then, as times taken alone only estimate a slice's among others, the best few divisions
  /// into slices of one size.
  [[nodiscard]] std::vector<Candidate> most_promising() const {
    std::vector<Division> divisions;
    for (std::size_t i = 0; i < options_.size(); ++i) {
      if (slicer_.batch() % options_[i].size != 0) continue;
      Division& uniform = divisions.emplace_back(Division{std::vector<std::int64_t>(options_.size())});
      uniform.counts[i] = slicer_.batch() / options_[i].size;
      uniform.cost.milliseconds = static_cast<double>(uniform.counts[i]) * options_[i].cost.milliseconds;
    }
    std::ranges::stable_sort(divisions, {}, [](const Division& division) { return division.cost.milliseconds; });
    constexpr std::size_t uniform_divisions = 3;
    divisions.resize(std::min(divisions.size(), uniform_divisions));
    if (const auto best = fastest_division(slicer_.batch(), options_, Policy::unlimited)) {
      std::erase_if(divisions, [&](const Division& division) { return division.counts == best->counts; });
      divisions.insert(divisions.begin(), *best);
    }
    return joined(divisions);
  }

  [[nodiscard]] std::vector<Candidate> pareto_optimal() const {
    return joined(pareto_divisions(slicer_.batch(), options_));
  }

 private:
  void add(std::int64_t size, std::vector<Contender> contenders) {
    for (auto& [candidate, workspace_size, timing] : contenders) {
      options_.push_back({size, {std::max(timing.device, timing.host), workspace_size}});
      engines_.push_back(std::move(candidate));
    }
  }

  [[nodiscard]] std::vector<Candidate> joined(const std::vector<Division>& divisions) const {
    std::vector<Candidate> candidates;
    for (const Division& division : divisions) {
      std::vector<Slicer::Part> parts;
      for (std::size_t i = 0; i < options_.size(); ++i) {
        if (division.counts[i] > 0) parts.push_back({options_[i].size, division.counts[i], engines_[i]});
      }
      candidates.push_back(slicer_.join(std::move(parts)));
    }
    return candidates;
  }

  Slicer slicer_;
  std::vector<SliceOption> options_;
  std::vector<Candidate> engines_;
};

enum class Goal { fastest, pareto_front };

/// The undivided engines and the divisions, timed against each other over the whole batch. So an estimate that was
/// too kind to a division cannot make the plan slower than the undivided one.
std::vector<Contender> time_finalists(const Target& target, const ConvolutionProblem& convolution, const Policy& given,
                                      Goal goal) {
  Policy policy = for_planner(convolution, given);
  policy.search = Search::timed;
  const Problem whole = undivided(convolution);
  check_slots(whole.description, whole.slots);
  const Slicer slicer{convolution};
  const bool fits = slicer.max_size() == slicer.batch();
  const MicroBatch sizes =
      !fits && given.micro_batch == MicroBatch::undivided ? MicroBatch::powers_of_two : given.micro_batch;

  const SliceTimings slices{target, convolution, sizes, policy};
  const std::vector<Candidate> divisions = goal == Goal::fastest ? slices.most_promising() : slices.pareto_optimal();
  if (divisions.empty() && fits) return time_candidates(target, whole, policy);

  std::vector<Candidate> finalists;
  try {
    std::vector<Contender> engines = fits ? time_candidates(target, whole, policy) : std::vector<Contender>{};
    if (fits && goal == Goal::fastest) engines = {fastest(engines)};
    for (const Contender& engine : engines) finalists.push_back(engine.candidate);
  } catch (const NotSupported&) {
    finalists.clear();  // only divisions fit
  }
  finalists.insert(finalists.end(), divisions.begin(), divisions.end());
  const std::string kind = fmt::format(", {} of {} slices", goal == Goal::fastest ? "best" : "front",
                                       sizes == MicroBatch::all ? "all" : "power-of-two");
  return time_candidates(target, with_candidates(whole, std::move(finalists), kind), policy);
}

}  // namespace

SharedPlan plan_convolution(const Target& target, const ConvolutionProblem& convolution, const Policy& policy) {
  const Problem whole = undivided(convolution);
  if (policy.micro_batch != MicroBatch::undivided && !policy.deterministic) {
    return cached_plan(target, whole.description, policy, [&] {
      return make_plan(target, whole, fastest(time_finalists(target, convolution, policy, Goal::fastest)));
    });
  }
  const Policy plain = for_planner(convolution, policy);
  if (const Slicer slicer{convolution}; slicer.max_size() == slicer.batch()) return make_plan(target, whole, plain);
  return cached_plan(target, whole.description, plain, [&] { return plan_fewest_slices(target, convolution, plain); });
}

SharedPlan plan_convolution(HandleView handle, const ConvolutionProblem& problem, const Policy& policy) {
  const Target target = Target::of(handle);
  const DeviceGuard guard{target.device};
  return plan_convolution(target, problem, policy);
}

std::vector<SharedPlan> pareto_plans(HandleView handle, const ConvolutionProblem& problem, const Policy& policy) {
  const Target target = Target::of(handle);
  const DeviceGuard guard{target.device};
  if (policy.deterministic) return {plan_convolution(target, problem, policy)};

  const std::vector<Contender> contenders = time_finalists(target, problem, policy, Goal::pareto_front);
  std::vector<Cost> costs(contenders.size());
  std::ranges::transform(contenders, costs.begin(), [](const Contender& contender) {
    return Cost{contender.timing.device, contender.workspace_size};
  });
  const Problem whole = undivided(problem);
  std::vector<SharedPlan> plans;
  for (const std::size_t i : pareto_front(costs)) plans.push_back(make_plan(target, whole, contenders[i]));
  return plans;
}

}  // namespace cudnnxx::detail
