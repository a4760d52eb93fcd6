// Two tensors share a byte if some index of one gives the address of some index of the other. Counting the second's
// indices from their ends makes that a sum of strides, each taken up to some number of times, that must hit one total.

#include <algorithm>

#include "base/layouts.hpp"

namespace cudnnxx::detail {

namespace {

struct Summand {
  std::uint64_t stride;
  std::uint64_t most;
};

/// The summands are by falling stride, and `reach` is the most that they can add up to.
bool adds_up_to(std::uint64_t total, std::span<const Summand> summands, std::uint64_t reach, int& budget) {
  if (summands.empty()) return total == 0;
  const auto [stride, most] = summands.front();
  const std::uint64_t rest = reach - stride * most;
  const std::uint64_t least = total > rest ? (total - rest - 1) / stride + 1 : 0;
  for (std::uint64_t times = least; times <= std::min(most, total / stride) && budget-- > 0; ++times) {
    if (adds_up_to(total - times * stride, summands.subspan(1), rest, budget)) return true;
  }
  return false;
}

}  // namespace

bool share_memory(const Layout& a, std::uintptr_t a_address, const Layout& b, std::uintptr_t b_address) {
  std::array<Summand, 2 * CUDNN_DIM_MAX + 1> room;
  std::size_t count = 0;
  const auto add = [&](std::uint64_t stride, std::uint64_t most) {
    if (most == 0) return;
    const auto place = std::find_if(room.begin(), room.begin() + count, [&](auto& s) { return s.stride <= stride; });
    if (place == room.begin() + count || place->stride != stride) {
      std::move_backward(place, room.begin() + count, room.begin() + count + 1);
      *place = {stride, 0};
      ++count;
    }
    place->most += most;
  };
  for (const Layout* layout : {&a, &b}) {
    const std::size_t element = size_of(layout->type());
    add(1, element - 1);
    for (int axis = 0; axis < layout->rank(); ++axis) add(layout->strides()[axis] * element, layout->dim(axis) - 1);
  }
  // Slices of one tensor take a few turns for each dimension. Unrelated strides can take more than a run should spend.
  int budget = 1000;
  return adds_up_to(b_address + b.size_bytes() - 1 - a_address, std::span{room}.first(count),
                    a.size_bytes() + b.size_bytes() - 2, budget);
}

}  // namespace cudnnxx::detail
