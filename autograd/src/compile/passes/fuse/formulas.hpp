// Steps as formulas, and formulas as steps.
#pragma once

#include <optional>

#include "compile/rewriter.hpp"
#include "device/formula.hpp"

namespace autograd::detail::passes {

using Node = Formula::Node;

/// The arranged formula of a step that has one.
std::optional<Formula> formula_of(const Rewriter& trace, StepId id);

/// The step for an arranged formula.
Step step_of(const Rewriter& trace, const Formula& formula);

/// Puts one step for an arranged formula in the place of `old`, or none if it has no outputs. Says whether it could.
bool replace_by(Rewriter& trace, const std::vector<StepId>& old, const Formula& formula);

/// The number of a node like `node`, which is added if there is none.
std::size_t add_node(Formula& formula, Node node);

/// Copies nodes from one formula to another on the same grid.
class Importer {
 public:
  Importer(Formula& to, const Formula& from) : known(from.nodes.size()), to_(to), from_(from) {}

  /// The copy of `node`, with all that it needs.
  std::size_t operator()(std::size_t node);

  /// What stands for each node. Set one, and nothing is copied for it.
  std::vector<std::optional<std::size_t>> known;

 private:
  Formula& to_;
  const Formula& from_;
};

/// Drops the outputs that no step but those of `old` would miss.
void drop_unread_outputs(const Rewriter& trace, const std::vector<StepId>& old, Formula& formula);

/// Has step `id`, whose formula this is, write only what some other step needs.
void prune(Rewriter& trace, StepId id, Formula formula);

/// Drops the nodes that no output needs, and arranges it. Says whether it is then one kernel of a reasonable size.
[[nodiscard]] bool settle(Formula& formula);

/// The bytes that it reads and writes.
std::int64_t traffic_of(const Formula& formula);

}  // namespace autograd::detail::passes
