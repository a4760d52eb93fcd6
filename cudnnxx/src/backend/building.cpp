// Builds cuDNN's execution plans, and compiles only what the cache lacks.

#include <algorithm>
#include <sstream>

#include "backend/engines.hpp"
#include "planner/cache.hpp"

namespace cudnnxx::detail::backend {

namespace {

/// A line for each offer.
std::string to_text(const std::vector<Offer>& offers) {
  std::string text;
  for (const Offer& offer : offers) text += fmt::format("{} {} {:d}\n", offer.name, offer.notes, offer.last_resort);
  return text;
}

std::vector<Offer> offers_in(const std::string& text) {
  std::vector<Offer> offers;
  std::istringstream lines{text};
  for (Offer offer{.compiles = true}; lines >> offer.name >> offer.notes >> offer.last_resort;) offers.push_back(offer);
  return offers;
}

/// One graph's engines. cuDNN is not even asked for their list if the cache has it, since the first list of a process
/// takes far longer than reading a plan.
///
/// cuDNN's dynamic shapes are not used. In 9.19, attention from its kernel cache runs with the shapes of the plan that
/// was compiled, and shapes that are given to a run leave the tensors' bounds and strides as they were.
class EngineBuilder {
 public:
  EngineBuilder(std::vector<Descriptor> operations, Target target, Search search)
      : operations_{std::move(operations)}, target_{std::move(target)}, search_{search} {}

  [[nodiscard]] std::vector<Offer> offers() const {
    CacheState* const cache = target_.cache;
    if (cache == nullptr || !target_.engine.empty()) return listed();
    const std::string name = name_of(search_ == Search::timed ? "all engines" : "first engines");
    // Kept as text, since a configuration refers to a handle that the cache may outlive.
    if (const auto kept = cache->find_shared<std::string>(target_, name)) return offers_in(*kept);
    const std::optional stored = cache->find_built(target_, name);
    std::vector<Offer> offers = stored ? offers_in(*stored) : listed();
    if (!offers.empty() && std::ranges::all_of(offers, &Offer::compiles)) {
      if (!stored) cache->store_built(target_, name, to_text(offers));
      cache->store_shared(target_, name, std::make_shared<std::string>(to_text(offers)));
    }
    return offers;
  }

  /// From the cache's memory, from its folder, or else from cuDNN and into both.
  [[nodiscard]] std::shared_ptr<BuiltPlan> plan_for(const Offer& offer) const {
    if (!offer.compiles || target_.cache == nullptr) return std::make_shared<BuiltPlan>(compile(offer));
    const std::string name = name_of(offer.name);
    if (auto kept = target_.cache->find_shared<BuiltPlan>(target_, name)) return kept;
    std::optional plan = load(name);
    if (!plan) store(name, plan.emplace(compile(offer)));
    auto built = std::make_shared<BuiltPlan>(*plan);
    target_.cache->store_shared(target_, name, built);
    return built;
  }

 private:
  /// Not finalised.
  [[nodiscard]] Descriptor graph() const {
    Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, "the operation graph"};
    if (target_.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, target_.handle);
    return graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, std::span{operations_});
  }

  [[nodiscard]] std::string name_of(std::string_view part) const {
    const std::string limit = target_.multiprocessors == 0 ? "" : fmt::format(" on {}", target_.multiprocessors);
    return fmt::format("{} of graph {:016x}{}", part, graph().fingerprint(), limit);
  }

  [[nodiscard]] std::vector<Offer> listed() const { return offers_for(graph().finalize(), target_, search_); }

  [[nodiscard]] Descriptor new_plan() const {
    Descriptor plan{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "the engine"};
    if (target_.profile == nullptr) return plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, target_.handle);
    return plan.set_raw(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &target_.profile);
  }

  [[nodiscard]] Descriptor compile(const Offer& offer) const {
    if (offer.configuration)
      return new_plan().set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, *offer.configuration).finalize();
    for (const Offer& live : listed()) {
      if (live.name == offer.name) return compile(live);
    }
    throw NotSupported{"the plan cache lists it, but cuDNN does not"};
  }

  /// Nothing if the cache lacks it, or cuDNN will not have it back.
  [[nodiscard]] std::optional<Descriptor> load(const std::string& name) const {
    const std::optional json = target_.cache->find_built(target_, name);
    if (!json) return std::nullopt;
    try {
      Descriptor plan = new_plan().set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, std::span<const char>{*json});
      plan.finalize();
      target_.cache->count_load();
      return plan;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// Not every engine can give its plan as JSON.
  void store(const std::string& name, const Descriptor& plan) const {
    if (!target_.cache->has_folder()) return;
    std::vector<char> json;
    try {
      json = plan.get_all<char>(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION);
    } catch (const Error&) {
      return;
    }
    target_.cache->store_built(target_, name, {json.data(), json.size()});
  }

  std::vector<Descriptor> operations_;
  Target target_;
  Search search_;
};

}  // namespace

std::vector<Candidate> candidates_for(const std::vector<Descriptor>& operations,
                                      const std::vector<Graph::Binding>& bindings, const Target& target, Search search,
                                      bool float_data) {
  const auto builder = std::make_shared<EngineBuilder>(operations, target, search);
  std::vector<Candidate> candidates;
  for (const Offer& offer : builder->offers()) {
    candidates.push_back({.name = offer.name,
                          .numerics = numerics_of(offer.notes, float_data),
                          .build = [=] { return executable_of(builder->plan_for(offer), bindings); },
                          .compiles = offer.compiles,
                          .last_resort = offer.last_resort,
                          .is_unproven = offer.is_unproven,
                          .is_confined = target.multiprocessors != 0});
  }
  if (candidates.empty() && target.multiprocessors != 0) {
    return {refusal(fmt::format("cuDNN has no engine that keeps to {} multiprocessors", target.multiprocessors))};
  }
  return candidates;
}

}  // namespace cudnnxx::detail::backend
