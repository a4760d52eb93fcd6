#include "planner/planner.hpp"

#include <algorithm>
#include <limits>

#include "base/errors.hpp"
#include "planner/cache.hpp"
#include "planner/checks.hpp"
#include "planner/filter.hpp"
#include "planner/referee.hpp"

namespace cudnnxx::detail {

namespace {

/// A candidate must be this much faster to count as faster.
constexpr double margin = 1.01;
constexpr double close_call = 1.08;
/// How many engines that compile at run time a search builds. Each takes up to seconds.
constexpr int max_compiled = 8;

/// Whether the GPU could hold this workspace now. A deterministic choice must not depend on what else is running.
bool fits_memory(const Target& target, const Policy& policy, std::size_t bytes) {
  constexpr std::size_t negligible = 1 << 20;
  return bytes <= negligible || target.handle == nullptr || policy.deterministic ||
         bytes <= free_memory(policy.allocator);
}

std::vector<Candidate> candidates_under(const Policy& policy, Target target, const Problem& problem, Search search) {
  if (policy.multiprocessors != 0 && target.handle != nullptr) {
    int all = 0;
    check(cudaDeviceGetAttribute(&all, cudaDevAttrMultiProcessorCount, target.device.index()),
          "counting multiprocessors");
    require(policy.multiprocessors <= all, "the policy allows {} multiprocessors, but the GPU has {}",
            policy.multiprocessors, all);
  }
  target.engine = policy.engine;
  target.multiprocessors = policy.multiprocessors;
  return problem.candidates(target, search);
}

/// The candidate built, or null with the reason recorded.
SharedExecutable admit(const Target& target, const Candidate& candidate, const Policy& policy, Referee& referee,
                       Rejections& rejections) {
  const auto reject = [&](std::string reason) {
    rejections.add(candidate.name, std::move(reason));
    return nullptr;
  };
  if (candidate.fault) return reject(*candidate.fault);
  if (auto reason = objection(policy, candidate)) return reject(*reason);
  if (auto reason = referee.before_building(candidate)) return reject(*reason);
  SharedExecutable executable;
  try {
    executable = candidate.build();
  } catch (const Error& error) {
    return reject(std::string{error.message()});
  }
  const std::size_t bytes = executable->workspace_size();
  if (auto reason = workspace_objection(policy, bytes)) return reject(*reason);
  if (!fits_memory(target, policy, bytes)) {
    return reject(fmt::format("needs {} of workspace, more than the GPU has free", bytes_to_string(bytes)));
  }
  if (auto reason = referee.examine(candidate, *executable)) return reject(*reason);
  return executable;
}

SharedPlan finish(const Target& target, const Problem& problem, const Candidate& candidate,
                  const SharedExecutable& executable, std::optional<double> milliseconds) {
  return std::make_shared<const PlanState>(
      PlanState{problem.description, problem.slots, executable, executable->workspace_size(), candidate.name,
                combined(candidate.numerics, executable->numerics()), milliseconds, candidate.slices, target.device});
}

/// The heuristics' first candidate that fits or, failing that, the first of those that only a search would try.
SharedPlan first_that_fits(const Target& target, const Problem& problem, const Policy& policy) {
  std::optional<BesideCapture> beside;
  if (target.handle != nullptr) beside.emplace();
  Referee referee{target, problem, policy};
  Rejections rejections;
  for (const Search breadth : {Search::heuristics, Search::timed}) {
    for (const Candidate& candidate : candidates_under(policy, target, problem, breadth)) {
      if (breadth == Search::timed && rejections.has(candidate.name)) continue;
      if (const SharedExecutable executable = admit(target, candidate, policy, referee, rejections)) {
        return finish(target, problem, candidate, executable, std::nullopt);
      }
    }
  }
  rejections.raise(problem.description);
}

/// The fastest contender that needs no more workspace than this, or null.
const Contender* rival_within(const std::vector<Contender>& contenders, std::size_t workspace_size) {
  const Contender* best = nullptr;
  for (const Contender& contender : contenders) {
    if (contender.workspace_size > workspace_size) continue;
    if (best == nullptr || contender.timing.device < best->timing.device) best = &contender;
  }
  return best;
}

/// The timing, if it beats the rival's.
std::optional<Timing> challenge(Timer& timer, const Executable& executable, const Contender* rival) {
  constexpr double none = std::numeric_limits<double>::infinity();
  if (rival == nullptr) return timer.time(executable, none);
  const double to_beat = rival->timing.device;
  Timing timing = timer.time(executable, to_beat);
  // The GPU's clock drifts as it warms, so a close call is judged against the rival as it runs now.
  if (timing.device < to_beat * close_call && to_beat < timing.device * close_call) {
    timing.device *= to_beat / timer.time(*rival->candidate.build(), none).device;
  }
  return timing.device * margin < to_beat ? std::optional{timing} : std::nullopt;
}

std::vector<Contender> search(const Target& target, const Problem& problem, const Policy& policy,
                              const std::vector<Candidate>& candidates) {
  Referee referee{target, problem, policy};
  Timer timer{target, problem, policy.allocator};
  Rejections rejections;
  std::vector<Contender> contenders;
  int compiled = 0;
  for (const Candidate& candidate : candidates) {
    const bool optional = candidate.last_resort || (candidate.compiles && compiled >= max_compiled);
    if (optional && !contenders.empty()) continue;
    SharedExecutable executable = admit(target, candidate, policy, referee, rejections);
    if (!executable) continue;
    compiled += candidate.compiles ? 1 : 0;
    try {
      const auto timing = challenge(timer, *executable, rival_within(contenders, executable->workspace_size()));
      if (!timing) continue;
      contenders.push_back({candidate, executable->workspace_size(), *timing});
      contenders.back().candidate.build = [executable] { return executable; };
    } catch (const Error& error) {
      // After a fault on the GPU no other candidate could run either.
      if (CUDNN_STATUS_CATEGORY(error.status()) == CUDNN_STATUS_EXECUTION_FAILED) throw;
      rejections.add(candidate.name, std::string{error.message()});
    }
  }
  if (contenders.empty()) rejections.raise(problem.description);
  return contenders;
}

/// Matches stored timings with today's candidates. The file is not trusted to respect the policy.
std::vector<Contender> recall(const Target& target, const Problem& problem, const Policy& policy,
                              const std::vector<Candidate>& candidates, const Measurements& measurements) {
  const Referee referee{target, problem, policy};
  std::vector<Contender> contenders;
  for (const Measurement& measurement : measurements) {
    const auto found = std::ranges::find(candidates, measurement.engine, &Candidate::name);
    if (found != candidates.end() && found->fault) continue;  // an earlier release may have timed it
    if (found == candidates.end() || objection(policy, *found) ||
        workspace_objection(policy, measurement.workspace_size) || !referee.trusts(*found)) {
      return {};
    }
    if (fits_memory(target, policy, measurement.workspace_size)) {
      contenders.push_back({*found, measurement.workspace_size, measurement.timing});
    }
  }
  return contenders;
}

}  // namespace

Target Target::of(HandleView handle) {
  require(handle.native() != nullptr, "the cuDNN handle is null");
  const Device device = handle.device();
  const auto capability = [&](cudaDeviceAttr part) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, part, device.index()), "reading the GPU's compute capability");
    return value;
  };
  return {.handle = handle.native(),
          .device = device,
          .architecture =
              10 * capability(cudaDevAttrComputeCapabilityMajor) + capability(cudaDevAttrComputeCapabilityMinor)};
}

Candidate refusal(std::string reason, std::string name) {
  return {.name = std::move(name),
          .build = [reason]() -> SharedExecutable { throw NotSupported{reason}; },
          .fault = reason};
}

std::vector<Contender> time_candidates(const Target& target, const Problem& problem, const Policy& policy) {
  check_policy(policy);
  check_slots(problem.description, problem.slots);
  const std::vector<Candidate> candidates = candidates_under(policy, target, problem, Search::timed);
  if (policy.cache == nullptr) return search(target, problem, policy, candidates);

  CacheState& cache = CacheState::of(*policy.cache);
  const std::string key =
      cache.key(target,
                problem.operand_sets == 1 ? problem.description
                                          : fmt::format("{} over {} sets", problem.description, problem.operand_sets),
                policy);
  std::vector<Contender> contenders = recall(target, problem, policy, candidates, cache.find_measurements(key));
  if (!contenders.empty()) return contenders;

  contenders = search(target, problem, policy, candidates);
  Measurements measurements;
  for (const auto& [candidate, workspace_size, timing] : contenders) {
    measurements.push_back({candidate.name, workspace_size, timing});
  }
  cache.store_measurements(key, std::move(measurements));
  return contenders;
}

const Contender& fastest(const std::vector<Contender>& contenders) {
  const Contender* best = &contenders.front();
  for (const Contender& contender : contenders) {
    if (contender.timing.device * margin < best->timing.device) best = &contender;
  }
  return *best;
}

SharedPlan make_plan(const Target& target, const Problem& problem, const Contender& contender) {
  return finish(target, problem, contender.candidate, contender.candidate.build(), contender.timing.device);
}

SharedPlan cached_plan(const Target& target, std::string_view description, const Policy& policy,
                       const std::function<SharedPlan()>& make) {
  check_policy(policy);
  if (policy.cache == nullptr) return make();
  CacheState& cache = CacheState::of(*policy.cache);
  // Two GPUs of one model share timings, but not built plans.
  const std::string key = fmt::format("{} | GPU {}", cache.key(target, description, policy), target.device.index());
  if (SharedPlan plan = cache.find_plan(key)) return plan;
  SharedPlan plan = make();
  cache.store_plan(key, plan);
  return plan;
}

SharedPlan make_plan(const Target& gpu, const Problem& problem, const Policy& policy) {
  Target target = gpu;
  if (policy.cache != nullptr) target.cache = &CacheState::of(*policy.cache);
  return cached_plan(target, problem.description, policy, [&] {
    if (policy.search == Search::timed && !policy.deterministic) {
      return make_plan(target, problem, fastest(time_candidates(target, problem, policy)));
    }
    check_slots(problem.description, problem.slots);
    return first_that_fits(target, problem, policy);
  });
}

SharedPlan make_plan(HandleView handle, const Problem& problem, const Policy& policy) {
  const Target target = Target::of(handle);
  const DeviceGuard guard{target.device};
  return make_plan(target, problem, policy);
}

}  // namespace cudnnxx::detail
