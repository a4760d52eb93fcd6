#pragma once

#include <array>
#include <vector>

#include "backend/descriptor.hpp"
#include "planner/problem.hpp"

namespace cudnnxx::detail::backend {

/// A graph of cuDNN operations in the making, with where each of its tensors comes from at run time.
class Graph {
 public:
  /// A tensor that a run passes in, as the operand of this slot. A ragged one has the `starts` of its sequences.
  [[nodiscard]] Descriptor operand(std::size_t slot, const Layout& layout,
                                   const std::optional<Descriptor>& starts = {});
  /// The same for one value in host memory.
  [[nodiscard]] Descriptor host_operand(std::size_t slot, const Layout& layout);
  /// A float, a double or a wide integer that is fixed when planning, as a tensor of this rank.
  [[nodiscard]] Descriptor constant(double value, cudnnDataType_t type, int rank);
  /// A value between two operations, which is never in memory.
  [[nodiscard]] Descriptor intermediate(const Layout& layout, const std::optional<Descriptor>& starts = {});

  void add(Descriptor operation) { operations_.push_back(std::move(operation)); }

  /// The engines that cuDNN offers, best first: the first few for `Search::heuristics`, and all for a timed search.
  /// `float_data` says that an engine on tensor cores would round its inputs to TF32. A graph that cuDNN does not
  /// support gives one candidate, which fails to build with cuDNN's reason.
  [[nodiscard]] std::vector<Candidate> candidates(const Target& target, Search search, bool float_data) const;

  /// A tensor with memory: an operand, or a constant.
  struct Binding {
    std::int64_t id;
    std::optional<std::size_t> slot;
    bool on_host = false;
    alignas(double) std::array<std::byte, sizeof(double)> value{};
  };

 private:
  Descriptor tensor(const Layout& layout, bool is_virtual, bool by_value, const std::optional<Descriptor>& starts = {});

  std::int64_t last_id_ = 0;
  std::vector<Binding> bindings_;
  std::vector<Descriptor> operations_;
};

/// cuDNN's device-properties descriptor for a GPU recorded as JSON: what `Target::profile` points at.
[[nodiscard]] Descriptor load_profile(std::string_view json);

}  // namespace cudnnxx::detail::backend
