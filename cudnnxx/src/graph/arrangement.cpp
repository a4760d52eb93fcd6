#include "graph/arrangement.hpp"

#include <algorithm>

#include "base/layouts.hpp"

namespace cudnnxx::detail::builder {

namespace {

using Groups = std::vector<std::vector<int>>;

constexpr int matrix_rank = 3;

std::vector<Layout> layouts_in(const Program& program) {
  std::vector<Layout> layouts;
  for (const Node& node : program.nodes) {
    for (const auto* ids : {&node.inputs, &node.results}) {
      for (const std::size_t id : *ids) {
        if (!program.tensors[id].is_number()) layouts.push_back(program.tensors[id].layout);
      }
    }
  }
  return layouts;
}

/// Whether the tensor is repeated along both axes, or runs through both with one stride.
bool can_merge(const Layout& layout, int outer, int inner) {
  if (layout.dim(outer) == 1 || layout.dim(inner) == 1) return layout.dim(outer) == layout.dim(inner);
  return layout.strides()[outer] == layout.strides()[inner] * layout.dim(inner);
}

/// Three groups, or none if the tensors do not allow it.
Groups groups_of(const Program& program) {
  const std::vector<Layout> layouts = layouts_in(program);
  const Layout& largest = *std::ranges::max_element(layouts, {}, &Layout::count);
  const auto fits = [](std::int64_t dim, std::int64_t full) { return dim == 1 || dim == full; };
  for (const Layout& layout : layouts) {
    if (!std::ranges::equal(layout.dims(), largest.dims(), fits)) return {};
  }

  const auto is_counted = [&](int axis) { return std::ranges::count(program.nodes, axis, &Node::counted_axis) > 0; };
  Groups groups;
  for (const int axis : axes_by_stride(largest)) {
    if (largest.dim(axis) == 1 && !is_counted(axis)) continue;
    const bool merges = !groups.empty() && !is_counted(axis) && !is_counted(groups.back().back()) &&
                        std::ranges::all_of(layouts, [&](const Layout& layout) {
                          return can_merge(layout, groups.back().back(), axis);
                        });
    (merges ? groups.back() : groups.emplace_back()).push_back(axis);
  }
  if (groups.size() > matrix_rank) return {};
  // The engines work in tiles, which one long row would leave nearly empty.
  if (groups.size() == 1 && groups[0].size() > 1) {
    groups.push_back({groups[0].back()});
    groups[0].pop_back();
  }
  groups.insert(groups.begin(), matrix_rank - groups.size(), {});
  return groups;
}

}  // namespace

Arrangement::Arrangement(const Program& program)
    : axes_{std::ranges::max_element(program.nodes, {}, &Node::axes)->axes},
      groups_{axes_ <= Axes::reduced ? groups_of(program) : Groups{}} {
  // Reductions have engines only as channels-last images, so the three groups become N, H and C.
  if (axes_ == Axes::reduced && !groups_.empty()) groups_ = {groups_[0], groups_[2], groups_[1], {}};
}

Layout Arrangement::of(const Layout& layout) const {
  if (groups_.empty() && layout.rank() >= matrix_rank) return axes_ == Axes::images ? at_least_4d(layout) : layout;
  const std::size_t rank = groups_.empty() ? matrix_rank : groups_.size();
  std::vector<std::int64_t> dims(rank, 1);
  std::vector strides(rank, static_cast<std::int64_t>(layout.size()));
  for (const int axis : axes_by_stride(layout)) {
    if (layout.dim(axis) == 1) continue;
    dims[position(layout, axis)] *= layout.dim(axis);
    strides[position(layout, axis)] = layout.strides()[axis];
  }
  return settled({layout.type(), dims, strides, layout.alignment()},
                 rank == matrix_rank ? Order::channels_first : Order::channels_last);
}

int Arrangement::position(const Layout& layout, int axis) const {
  if (!groups_.empty()) {
    const auto holds_axis = [axis](const std::vector<int>& group) { return std::ranges::count(group, axis) > 0; };
    return static_cast<int>(std::ranges::find_if(groups_, holds_axis) - groups_.begin());
  }
  if (layout.rank() < matrix_rank) return axis + matrix_rank - layout.rank();
  return axes_ == Axes::images && layout.rank() == 3 && axis == 2 ? 3 : axis;
}

}  // namespace cudnnxx::detail::builder
