#pragma once

#include <mutex>

#include "backend/graph.hpp"

namespace cudnnxx::detail::backend {

/// One configuration of an engine that cuDNN lists for a graph.
struct Offer {
  std::string name;
  /// A bit for each of cuDNN's numerical notes.
  std::uint64_t notes = 0;
  bool last_resort = false;
  bool compiles = false;
  /// Only the target asks for it, and no heuristic.
  bool is_unproven = false;
  /// Nothing if the list was read from the cache.
  std::optional<Descriptor> configuration;
};

/// For a finalised operation graph, best first.
[[nodiscard]] std::vector<Offer> offers_for(const Descriptor& graph, const Target& target, Search search);

/// See `Graph::candidates`.
[[nodiscard]] Numerics numerics_of(std::uint64_t notes, bool float_data);

/// The candidates for a graph of these operations; see `Graph::candidates`. They compile nothing that the cache has.
[[nodiscard]] std::vector<Candidate> candidates_for(const std::vector<Descriptor>& operations,
                                                    const std::vector<Graph::Binding>& bindings, const Target& target,
                                                    Search search, bool float_data);

/// A finalised execution plan. cuDNN does not promise that two threads can execute one at once.
struct BuiltPlan {
  explicit BuiltPlan(Descriptor finalised) : plan{std::move(finalised)} {}

  Descriptor plan;
  std::mutex mutex;
};

[[nodiscard]] SharedExecutable executable_of(std::shared_ptr<BuiltPlan> built, std::vector<Graph::Binding> bindings);

}  // namespace cudnnxx::detail::backend
