// Lists cuDNN's engines for a graph, with their names and numerical notes.

#include "backend/engines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <map>

#include "planner/filter.hpp"

namespace cudnnxx::detail::backend {

namespace {

// Both are more than cuDNN has been seen to give. Reading a list means creating this many descriptors first.
constexpr std::size_t max_configurations = 64;
constexpr std::size_t max_knobs = 12;

constexpr std::size_t short_list = 8;
constexpr std::int64_t max_knob_values = 4;

std::vector<Descriptor> suggested(const Descriptor& graph, const Target& target, cudnnBackendHeurMode_t mode,
                                  std::size_t most) {
  Descriptor heuristics{CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, "the list of engines"};
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (target.profile != nullptr) {
    heuristics.set_raw(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &target.profile);
  }
  if (target.multiprocessors != 0) heuristics.set(CUDNN_ATTR_ENGINEHEUR_SM_COUNT_TARGET, target.multiprocessors);
  return heuristics.finalize().get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most);
}

std::string name_of(const Descriptor& engine, const Descriptor& configuration) {
  std::map<int, std::int64_t> knobs;
  for (const Descriptor& knob : configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                              CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, max_knobs)) {
    knobs.emplace(knob.get<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE),
                  knob.get<std::int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
  }
  std::string name = fmt::format("eng{}", engine.get<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  for (char separator = ':'; const auto& [type, value] : knobs) {
    name += fmt::format("{}k{}={}", std::exchange(separator, ','), type, value);
  }
  return name;
}

std::uint64_t notes_of(const Descriptor& engine) {
  std::uint64_t notes = 0;
  for (const auto note : engine.get_all<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE)) {
    notes |= std::uint64_t{1} << note;
  }
  return notes;
}

bool compiles(const Descriptor& engine) {
  const auto notes = engine.get_all<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

/// Nothing if the graph has no such engine, or the engine refuses the graph.
std::optional<Descriptor> engine_at(std::int64_t index, const Descriptor& graph, const Target& target) {
  if (index >= graph.get<std::int64_t>(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT)) return std::nullopt;
  Descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, "an engine"};
  engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
  if (target.profile != nullptr) {
    engine.set_raw(CUDNN_ATTR_ENGINE_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &target.profile);
  }
  if (target.multiprocessors != 0) engine.set(CUDNN_ATTR_ENGINE_SM_COUNT_TARGET, target.multiprocessors);
  return cudnnBackendFinalize(engine.native()) == CUDNN_STATUS_SUCCESS ? std::optional{engine} : std::nullopt;
}

/// The engine with these knobs, or none if it refuses them.
std::vector<Descriptor> configured(const Descriptor& engine, const std::vector<std::pair<int, std::int64_t>>& knobs) {
  std::vector<Descriptor> choices;
  for (const auto& [type, value] : knobs) {
    Descriptor choice{CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, "a knob"};
    choice.set_raw(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type);
    choices.push_back(choice.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value).finalize());
  }
  Descriptor configuration{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "an engine configuration"};
  configuration.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
  if (!choices.empty()) configuration.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, std::span<const Descriptor>{choices});
  if (cudnnBackendFinalize(configuration.native()) != CUDNN_STATUS_SUCCESS) return {};
  return {configuration};
}

/// The engine's default configuration, and those that differ from it in one knob.
std::vector<Descriptor> configurations_of(const Descriptor& engine) {
  std::vector<Descriptor> configurations = configured(engine, {});
  for (const Descriptor& knob :
       engine.get_descriptors(CUDNN_ATTR_ENGINE_KNOB_INFO, CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, max_knobs)) {
    const auto type = knob.get<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_INFO_TYPE);
    const auto least = knob.get<std::int64_t>(CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE);
    const auto most = knob.get<std::int64_t>(CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE);
    const auto step = std::max<std::int64_t>(1, knob.get<std::int64_t>(CUDNN_ATTR_KNOB_INFO_STRIDE));
    for (std::int64_t value = least; value <= std::min(most, least + (max_knob_values - 1) * step); value += step) {
      std::ranges::move(configured(engine, {{type, value}}), std::back_inserter(configurations));
    }
  }
  return configurations;
}

/// The FFT and Winograd engines. The heuristics seldom name them, yet without tensor cores they are often fastest.
std::vector<Descriptor> transform_engines(const Descriptor& graph, const Target& target) {
  std::vector<Descriptor> configurations;
  const auto count = graph.get<std::int64_t>(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);
  for (std::int64_t index = 0; index < count; ++index) {
    const std::optional engine = engine_at(index, graph, target);
    if (!engine) continue;
    if (const Numerics numerics = numerics_of(notes_of(*engine), false); numerics.fft || numerics.winograd) {
      std::ranges::move(configurations_of(*engine), std::back_inserter(configurations));
    }
  }
  return configurations;
}

}  // namespace

Numerics numerics_of(std::uint64_t notes, bool float_data) {
  const auto has = [&](auto... any) { return (((notes >> any & 1) != 0) || ...); };
  // The notes do not tell the classic API's WINOGRAD_NONFUSED from the fused kernel, which Hopper lacks. So every
  // Winograd engine counts as the less precise one.
  const bool winograd = has(CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4,
                            CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
  return {.tensor_cores = has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
          .tf32 = float_data && has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
          .fft = has(CUDNN_NUMERICAL_NOTE_FFT),
          .winograd = winograd,
          .winograd_nonfused = winograd,
          .reduced_precision_reduction = has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION),
          .nondeterministic = has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC),
          .narrows_inputs = has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)};
}

std::vector<Offer> offers_for(const Descriptor& graph, const Target& target, Search search) {
  std::vector<Offer> offers;
  const auto add = [&](const std::vector<Descriptor>& configurations, bool last_resort) {
    for (const Descriptor& configuration : configurations) {
      const Descriptor engine =
          configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      Offer offer{name_of(engine, configuration), notes_of(engine), last_resort, compiles(engine)};
      offer.configuration = configuration;
      if (std::ranges::count(offers, offer.name, &Offer::name) == 0) offers.push_back(std::move(offer));
    }
  };

  // One heuristic may refuse a graph that the other knows.
  std::exception_ptr refusal;
  const auto add_suggested = [&](cudnnBackendHeurMode_t mode, std::size_t most) {
    try {
      add(suggested(graph, target, mode, most), mode == CUDNN_HEUR_MODE_FALLBACK);
    } catch (const NotSupported&) {
      if (!refusal) refusal = std::current_exception();
    }
  };

  // cuDNN checks each engine that it lists, and loads NVRTC anew for some. The first few usually hold one that fits.
  add_suggested(CUDNN_HEUR_MODE_A, search == Search::timed ? max_configurations : short_list);
  if (search == Search::timed) add(transform_engines(graph, target), false);
  if (search == Search::timed || offers.empty()) add_suggested(CUDNN_HEUR_MODE_FALLBACK, max_configurations);

  if (const std::optional choice = choice_in(target.engine)) {
    const auto is_wanted = [&](const Offer& offer) { return covers(target.engine, offer.name); };
    const std::size_t listed = offers.size();
    const bool is_listed = std::ranges::any_of(offers, is_wanted);
    if (const auto engine = is_listed ? std::nullopt : engine_at(choice->index, graph, target)) {
      add(configured(*engine, choice->knobs), false);
    }
    if (offers.size() > listed) offers.back().is_unproven = true;
  }
  if (offers.empty() && refusal) std::rethrow_exception(refusal);
  return offers;
}

}  // namespace cudnnxx::detail::backend
