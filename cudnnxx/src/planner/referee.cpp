#include "planner/referee.hpp"

#include "planner/cache.hpp"
#include "planner/filter.hpp"

namespace cudnnxx::detail {

namespace {

std::string without_knobs(const Candidate& candidate) { return candidate.name.substr(0, candidate.name.find(':')); }

}  // namespace

Referee::Referee(const Target& target, const Problem& problem, const Policy& policy)
    : target_{target}, problem_{problem}, policy_{policy} {
  target_.allocator = policy.allocator;
  if (policy.verify && !problem.make_check) {
    throw NotSupported{fmt::format("the policy asks to verify {}, but only cuDNN can compute it", problem.description)};
  }
}

std::string Referee::key(const Candidate& candidate) const {
  return CacheState::of(*policy_.cache)
      .key(target_, fmt::format("{} for {}", candidate.name, problem_.description),
           {.multiprocessors = policy_.multiprocessors});
}

std::optional<std::string> Referee::verdict(const Candidate& candidate) const {
  if (target_.handle == nullptr || candidate.is_own || !(candidate.is_unproven || policy_.verify)) return "";
  return policy_.cache != nullptr ? CacheState::of(*policy_.cache).find_verdict(key(candidate)) : std::nullopt;
}

std::optional<std::string> Referee::noted(const Candidate& candidate, std::string fault) {
  if (fault.empty()) return std::nullopt;
  wrong_engines_.insert(without_knobs(candidate));
  return fault;
}

std::optional<std::string> Referee::before_building(const Candidate& candidate) {
  // Compiling takes long, and an engine's other configurations share its faults. Only a search tries other engines.
  const bool searches = policy_.search == Search::timed && !policy_.deterministic;
  if (candidate.compiles && (searches ? wrong_engines_.contains(without_knobs(candidate)) : !wrong_engines_.empty())) {
    return "not compiled, as one like it failed its check";
  }
  if (std::optional known = verdict(candidate)) return noted(candidate, std::move(*known));
  if (!problem_.make_check) return "cuDNN does not suggest it, and this operation cannot be verified";
  if (!check_) check_ = problem_.make_check(target_);
  return std::nullopt;
}

std::optional<std::string> Referee::examine(const Candidate& candidate, const Executable& executable) try {
  if (trusts(candidate)) return std::nullopt;
  if (!check_) check_ = problem_.make_check(target_);
  std::string fault = check_(executable, combined(candidate.numerics, executable.numerics())).value_or("");
  if (policy_.cache != nullptr) CacheState::of(*policy_.cache).store_verdict(key(candidate), fault);
  return noted(candidate, std::move(fault));
} catch (const Error& error) {
  // After a fault on the GPU no other candidate could run either. cuBLAS fails before it launches.
  const bool has_failed = CUDNN_STATUS_CATEGORY(error.status()) == CUDNN_STATUS_EXECUTION_FAILED;
  if (has_failed && error.status() != CUDNN_STATUS_EXECUTION_FAILED_CUBLAS) throw;
  return fmt::format("could not be checked: {}", error.message());
}

}  // namespace cudnnxx::detail
