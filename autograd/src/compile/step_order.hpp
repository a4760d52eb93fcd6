#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace autograd::detail {

/// Names a step for as long as a Rewriter lasts, wherever the step moves.
using StepId = std::size_t;

/// A list of steps that can tell at once which of two comes first, however many are added or removed between them.
class StepOrder {
 public:
  /// Comes after the last step and before the first.
  static constexpr StepId end = -1;

  /// Puts `id`, which is not in the list, just before `place`.
  void insert(StepId id, StepId place);
  void erase(StepId id);

  [[nodiscard]] bool contains(StepId id) const { return link(id).position != 0; }
  /// Rises along the list, with gaps. An insertion may change any of them.
  [[nodiscard]] std::uint64_t position(StepId id) const { return link(id).position; }
  [[nodiscard]] StepId next(StepId id) const { return link(id).next; }
  [[nodiscard]] StepId previous(StepId id) const { return link(id).previous; }

 private:
  struct Link {
    StepId previous = end;
    StepId next = end;
    std::uint64_t position = 0;
  };

  // `end` wraps round to the first.
  [[nodiscard]] const Link& link(StepId id) const { return links_[id + 1]; }
  Link& link(StepId id) { return links_[id + 1]; }

  std::vector<Link> links_ = std::vector<Link>(1);
};

}  // namespace autograd::detail
