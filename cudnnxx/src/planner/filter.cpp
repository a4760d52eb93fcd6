#include "planner/filter.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/errors.hpp"

namespace cudnnxx {

namespace {

struct Note {
  bool Numerics::* present;
  std::string_view name;
  /// The field that permits it, if one does.
  bool Policy::* allowed = nullptr;
  std::string_view field;
};

constexpr std::array<Note, 8> notes{{
    {&Numerics::tensor_cores, "tensor cores"},
    {&Numerics::tf32, "TF32", &Policy::allow_tf32, "allow_tf32"},
    {&Numerics::fft, "FFT", &Policy::allow_fft, "allow_fft"},
    {&Numerics::winograd, "Winograd", &Policy::allow_winograd, "allow_winograd"},
    {&Numerics::winograd_nonfused, "non-fused Winograd", &Policy::allow_winograd_nonfused, "allow_winograd_nonfused"},
    {&Numerics::reduced_precision_reduction, "reduced-precision reduction", &Policy::allow_reduced_precision_reduction,
     "allow_reduced_precision_reduction"},
    {&Numerics::nondeterministic, "nondeterministic"},
    {&Numerics::narrows_inputs, "narrows its inputs"},
}};

}  // namespace

std::string Numerics::to_string() const {
  std::vector<std::string_view> names;
  for (const Note& note : notes) {
    if (this->*note.present) names.push_back(note.name);
  }
  return names.empty() ? "plain arithmetic" : fmt::to_string(fmt::join(names, ", "));
}

// This is also the policy's part of a cache key, so it shows every field that can change a plan.
std::string Policy::to_string() const {
  std::string text = search == Search::timed ? "timed" : "heuristics";
  if (workspace_limit != unlimited) text += fmt::format(", at most {} bytes", workspace_limit);
  if (deterministic) text += ", deterministic";
  for (const Note& note : notes) {
    if (note.allowed != nullptr && this->*note.allowed) text += fmt::format(", {}", note.field);
  }
  if (!exclude.empty()) text += fmt::format(", excluding {}", exclude);
  if (micro_batch == MicroBatch::powers_of_two) text += ", slices of powers of two";
  if (micro_batch == MicroBatch::all) text += ", slices of any size";
  if (verify) text += ", verified";
  if (!engine.empty()) text += fmt::format(", by {}", engine);
  if (multiprocessors != 0) text += fmt::format(", on {} multiprocessors", multiprocessors);
  return text;
}

namespace detail {

std::optional<std::string> objection(const Policy& policy, const Candidate& candidate) {
  const std::string& name = candidate.name;
  const Numerics& numerics = candidate.numerics;
  // The engines of slices have each been through this.
  if (candidate.slices.empty()) {
    if (!policy.engine.empty() && !covers(policy.engine, name)) {
      return fmt::format("not {}, which the policy asks for", policy.engine);
    }
    if (policy.multiprocessors != 0 && !candidate.is_confined) {
      return fmt::format("cannot be kept to {} multiprocessors", policy.multiprocessors);
    }
  }
  if (std::ranges::any_of(policy.exclude, [&](const std::string& excluded) { return covers(excluded, name); })) {
    return "excluded by name";
  }
  if (numerics.narrows_inputs) return "converts its inputs to a narrower type";
  if (numerics.nondeterministic && policy.deterministic) return "not deterministic";
  for (const Note& note : notes) {
    if (note.allowed != nullptr && numerics.*note.present && !(policy.*note.allowed)) {
      return fmt::format("uses {}, which needs {}", note.name, note.field);
    }
  }
  return std::nullopt;
}

std::optional<std::string> workspace_objection(const Policy& policy, std::size_t bytes) {
  if (bytes <= policy.workspace_limit) return std::nullopt;
  return fmt::format("needs {} of workspace, over the limit of {}", bytes_to_string(bytes),
                     bytes_to_string(policy.workspace_limit));
}

Numerics combined(const Numerics& a, const Numerics& b) {
  Numerics both;
  for (const Note& note : notes) both.*note.present = a.*note.present || b.*note.present;
  return both;
}

bool Rejections::has(std::string_view name) const {
  return std::ranges::any_of(entries_, [&](const auto& entry) { return entry.first == name; });
}

void Rejections::raise(std::string_view description) const {
  std::string message = fmt::format("no engine fits {}", description);
  if (entries_.empty()) message += ": cuDNN offers none for it on this GPU";
  std::vector<std::string_view> listed;
  for (const auto& entry : entries_) {
    const std::string& reason = entry.second;
    if (std::ranges::find(listed, reason) != listed.end()) continue;
    listed.emplace_back(reason);
    message += fmt::format("\n  {}:", reason);
    for (const auto& [name, its_reason] : entries_) {
      if (its_reason == reason) message += " " + name;
    }
  }
  throw NotSupported{message};
}

}  // namespace detail

}  // namespace cudnnxx
