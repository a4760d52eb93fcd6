#include "compile/step_order.hpp"

#include <algorithm>

namespace autograd::detail {

void StepOrder::insert(StepId id, StepId place) {
  links_.resize(std::max(links_.size(), id + 2));
  const StepId before = previous(place);
  link(id) = {before, place};
  link(before).next = id;
  link(place).previous = id;

  // Dietz and Sleator's rule: the first n steps from here that have more than n squared positions share them evenly.
  const std::uint64_t start = position(before);
  std::uint64_t count = 1;
  StepId limit = place;
  for (; limit != end && position(limit) - start <= (count + 1) * (count + 1); limit = next(limit)) ++count;
  constexpr std::uint64_t wide_gap = std::uint64_t{1} << 32;
  const std::uint64_t gap = limit == end ? wide_gap : (position(limit) - start) / (count + 1);
  for (StepId moved = id; moved != limit; moved = next(moved)) link(moved).position = position(previous(moved)) + gap;
}

void StepOrder::erase(StepId id) {
  link(previous(id)).next = next(id);
  link(next(id)).previous = previous(id);
  link(id) = {};
}

}  // namespace autograd::detail
