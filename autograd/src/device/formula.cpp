#include "device/formula.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <optional>
#include <set>

#include "kernels/pointwise.hpp"

namespace autograd::detail {
namespace {

using DimSet = Formula::DimSet;
using Kind = Formula::Node::Kind;

bool has(DimSet dims, std::size_t dim) { return ((dims >> dim) & 1U) != 0; }

std::vector<std::size_t> dims_where(const Formula& formula, const auto& holds) {
  std::vector<std::size_t> dims;
  for (std::size_t d = 0; d < formula.sizes.size(); ++d) {
    if (holds(d)) dims.push_back(d);
  }
  return dims;
}

void merge_neighbours(Formula& formula) {
  Shape& sizes = formula.sizes;
  for (std::size_t d = 1; d < sizes.size(); ++d) {
    bool is_even = true;
    formula.for_each_affine(
        [&](const auto& affine) { is_even &= affine.strides[d - 1] == affine.strides[d] * sizes[d]; });
    if (is_even) sizes[d] *= std::exchange(sizes[d - 1], 1);
  }
  formula.select(dims_where(formula, [&](std::size_t d) { return sizes[d] > 1; }));
}

/// Keeps a contraction's rows and columns in different dimensions.
void split_at_columns(Formula& formula, const Formula::Node& node) {
  const std::int64_t columns = node.contraction->columns;
  for (std::size_t d = 0; d < formula.sizes.size(); ++d) {
    const std::int64_t stride = node.array.place.strides[d];
    if (stride <= 0 || stride >= columns || columns % stride != 0) continue;
    if (formula.sizes[d] > columns / stride && formula.sizes[d] % (columns / stride) == 0)
      return formula.split(d, columns / stride);
  }
}

/// Whether the grid is the contraction's whole result, as it lies.
bool suits_contraction(const Formula& formula, const Formula::Node& node) {
  const Formula::Contraction& contraction = *node.contraction;
  const auto needs_moments = [](const Formula::Node& other) { return other.needs_moments(); };
  // A thread that gathers its moments again reads back what it has stored.
  return std::ranges::count(formula.nodes, Kind::contraction, &Formula::Node::kind) == 1 &&
         node.array.place.offset == 0 && Layout{formula.sizes, node.array.place.strides}.is_row_major() &&
         formula.volume(formula.rows()) == contraction.rows && formula.volume(~formula.rows()) == contraction.columns &&
         !formula.has_rows_innermost() && (contraction.problem.index() != 0 || formula.width() >= 4) &&
         (std::ranges::none_of(formula.nodes, needs_moments) || formula.output_of_contraction());
}

/// The dimensions of a grid in memory order that are to number its rows, and its lines. Nothing if its folds disagree.
std::optional<std::pair<DimSet, DimSet>> rows_and_lines(const Formula& formula) {
  const std::size_t rank = formula.sizes.size();
  std::optional<DimSet> rows;
  std::optional<DimSet> lines;
  if (const Formula::Node* const node = formula.contracted()) {
    rows = 0;
    for (std::size_t d = 0; d < rank; ++d)
      *rows |= node->array.place.strides[d] >= node->contraction->columns ? 1U << d : 0;
  }
  // A team cannot update what all of its threads read, but the one thread that finishes a fold down the rows can.
  const bool updates_a_number = std::ranges::any_of(formula.outputs, [](const Formula::Output& output) {
    return output.is_update && output.array.place.dims() == 0;
  });
  for (const Formula::Node& node : formula.nodes) {
    if (node.kind != Kind::fold) continue;
    const DimSet kept = node.array.place.dims();
    const DimSet folded = formula.all() & ~kept;
    const bool is_along = has(folded, rank - 1) && formula.volume(folded) <= Formula::longest_row &&
                          !node.needs_moments() && !(kept == 0 && updates_a_number);
    const DimSet wanted = is_along ? kept : folded;
    if (std::exchange(is_along ? lines : rows, wanted).value_or(wanted) != wanted) return std::nullopt;
  }
  if (rows && lines) return (*rows & ~*lines) == 0 ? std::optional{std::pair{*rows, *lines}} : std::nullopt;

  // A thread keeps its columns, so what is the same in all rows is read once.
  DimSet free_rows = formula.all() / 2;
  for (std::int64_t least = 64, d = 1; d + 1 < std::ssize(formula.sizes); ++d) {
    const auto skips_it = [&](const Formula::Node& node) {
      const DimSet dims = node.kind == Kind::read ? node.array.place.dims() : 0;
      return !has(dims, d) && dims >> d != 0 && dims % (1U << d) != 0;
    };
    if (formula.sizes[d] >= least && std::ranges::any_of(formula.nodes, skips_it))
      free_rows = 1U << d, least = formula.sizes[d];
  }
  const DimSet both = rows.value_or(lines.value_or(free_rows));
  return std::pair{both, both};
}

bool is_one_kernel(const Formula& formula) {
  const std::vector<Formula::Traits> traits = formula.traits();
  const DimSet rows = formula.rows();
  int along = 0;
  int down = 0;
  bool has_moments = false;
  for (std::size_t n = 0; n < traits.size(); ++n) {
    const Formula::Node& node = formula.nodes[n];
    if (traits[n].is_late && (traits[n].dims & rows) != 0) return false;
    if (node.kind != Kind::fold) continue;
    if (traits[node.operands[0]].is_late) return false;
    ++(formula.folds_down(node) ? down : along);
    has_moments |= node.needs_moments();
  }
  // Each fold down the rows holds registers for the whole kernel. A thread may have to gather its moments twice.
  if (down > (along > 0 ? 4 : 6) || (has_moments && along > 0)) return false;
  // A team that holds a row would take a sector of memory for each element.
  if (along > 0 && formula.crosswise()) return false;
  if (const Formula::Node* const node = formula.contracted();
      node != nullptr && (along > 0 || (node->contraction->is_wide && down > 2) || !suits_contraction(formula, *node)))
    return false;
  return std::ranges::all_of(formula.outputs, [&](const Formula::Output& output) {
    const DimSet dims = output.array.place.dims();
    const Formula::Traits& value = traits[output.node];
    if (output.array.is_bits && formula.width() != 8) return false;
    if (dims == formula.all()) return !value.is_late && !(has_moments && output.is_update);
    const bool has_a_writer =
        dims == formula.lines() ? along > 0 && !output.is_update : dims == (formula.all() & ~rows) && down > 0;
    return has_a_writer && (value.dims & ~dims) == 0;
  });
}

}  // namespace

DimSet Formula::Affine::dims() const {
  DimSet dims = 0;
  for (std::size_t d = 0; d < strides.size(); ++d) dims |= strides[d] != 0 ? DimSet{1} << d : 0;
  return dims;
}

std::size_t Formula::Window::dim() const { return std::countr_zero(place.dims()); }

bool Formula::arrange() {
  select(dims_where(*this, [&](std::size_t d) { return sizes[d] > 1; }));
  const auto is_box = [](const Window& window) {
    return std::has_single_bit(window.place.dims()) && window.place.strides[window.dim()] == 1;
  };
  for (const Node& node : nodes) {
    if (!std::ranges::all_of(node.array.windows, is_box)) return false;
  }
  select(memory_order());
  merge_neighbours(*this);
  if (const Node* const node = contracted()) split_at_columns(*this, *node);
  const std::optional chosen = rows_and_lines(*this);
  if (!chosen || sizes.size() > kernels::Pointwise::max_rank) return false;
  std::vector<std::size_t> order = dims_where(*this, [](std::size_t) { return true; });
  std::ranges::sort(order, {},
                    [&](std::size_t d) { return std::tuple{!has(chosen->first, d), !has(chosen->second, d), d}; });
  select(order);
  row_rank = std::popcount(chosen->first);
  sheet_rank = std::popcount(chosen->second) - row_rank;
  return is_one_kernel(*this);
}

void Formula::for_each_affine(const std::function<void(Affine&)>& visit) {
  for (Node& node : nodes) {
    if (node.kind == Kind::read || node.kind >= Kind::fold) visit(node.array.place);
    for (Window& window : node.array.windows) visit(window.place);
  }
  for (Output& output : outputs) visit(output.array.place);
}

void Formula::split(std::size_t dim, std::int64_t size) {
  const auto at = static_cast<std::ptrdiff_t>(dim);
  sizes.insert(sizes.begin() + at, std::exchange(sizes[dim], size) / size);
  for_each_affine(
      [&](Affine& affine) { affine.strides.insert(affine.strides.begin() + at, affine.strides[dim] * size); });
}

void Formula::select(const std::vector<std::size_t>& dims) {
  const auto pick = [&](Shape& values) {
    Shape picked(dims.size());
    std::ranges::transform(dims, picked.begin(), [&](std::size_t d) { return values[d]; });
    values = std::move(picked);
  };
  if (dims.size() == sizes.size() && std::ranges::is_sorted(dims)) return;
  pick(sizes);
  for_each_affine([&](Affine& affine) { pick(affine.strides); });
}

std::int64_t Formula::volume(DimSet dims) const {
  std::int64_t points = 1;
  for (std::size_t d = 0; d < sizes.size(); ++d) points *= has(dims, d) ? sizes[d] : 1;
  return points;
}

bool Formula::folds_down(const Node& node) const {
  return node.kind == Kind::fold && node.array.place.dims() != lines();
}

std::size_t Formula::keeper_of(std::size_t n) const {
  const auto shares = [&](const Node& other) { return other.needs_moments() && other.operands == nodes[n].operands; };
  return nodes[n].needs_moments() ? std::ranges::find_if(nodes, shares) - nodes.begin() : n;
}

std::vector<Formula::Traits> Formula::traits() const {
  std::vector<Traits> found;
  found.reserve(nodes.size());
  for (const Node& node : nodes) {
    Traits own{node.array.place.dims(), 0, folds_down(node)};
    for (const Window& window : node.array.windows) own.dims |= window.place.dims();
    for (const std::size_t operand : node.operands) {
      if (node.kind == Kind::map) own.dims |= found[operand].dims;
      own.phase = std::max(own.phase, found[operand].phase);
      own.is_late |= found[operand].is_late;
    }
    own.phase += node.kind == Kind::fold && !folds_down(node) ? 1 : 0;
    found.push_back(own);
  }
  return found;
}

const Formula::Node* Formula::contracted() const {
  const auto found = std::ranges::find(nodes, Kind::contraction, &Node::kind);
  return found != nodes.end() ? &*found : nullptr;
}

std::optional<std::size_t> Formula::output_of_contraction() const {
  const auto found = std::ranges::find_if(outputs, [&](const Output& output) {
    const Node& node = nodes[output.node];
    return node.kind == Kind::contraction && output.array.place == node.array.place;
  });
  return found != outputs.end() ? std::optional<std::size_t>{found - outputs.begin()} : std::nullopt;
}

bool Formula::writes_bits() const {
  return std::ranges::any_of(outputs, [](const Output& output) { return output.array.is_bits; });
}

void Formula::for_each_array(const std::function<void(const Array&, DType)>& visit) const {
  for (const Node& node : nodes) {
    if (node.kind == Kind::read) visit(node.array, node.type);
  }
  for (const Output& output : outputs) visit(output.array, nodes[output.node].type);
}

Layout Formula::layout_of(const Array& array, DType type, Device device) const {
  Shape first(sizes.size());
  Shape end = sizes;
  for (const Window& window : array.windows) {
    const std::size_t d = window.dim();
    first[d] = std::max(first[d], -window.place.offset / window.place.strides[d]);
    end[d] = std::min(end[d], (window.size - window.place.offset) / window.place.strides[d]);
  }
  Layout layout{{}, {}, array.place.offset, type, device};
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (array.place.strides[d] == 0) continue;
    layout.shape.push_back(std::max<std::int64_t>(end[d] - first[d], 0));
    layout.strides.push_back(array.place.strides[d]);
    layout.offset += first[d] * array.place.strides[d];
  }
  return array.is_bits ? dense({kernels::ceil_div(layout.numel(), 8)}, uint8, device) : layout;
}

std::vector<std::size_t> Formula::memory_order() const {
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  const Affine* lead = nullptr;
  std::pair<std::int64_t, std::int64_t> most{};
  for_each_array([&](const Array& array, DType type) {
    const std::pair size{volume(array.place.dims()), element_size(type)};
    if (size >= most) lead = &array.place, most = size;
  });
  std::ranges::sort(order, {}, [&](std::size_t d) {
    return std::pair{lead->strides[d] == 0 ? std::numeric_limits<std::int64_t>::min() : -std::abs(lead->strides[d]), d};
  });
  return order;
}

bool Formula::has_rows_innermost() const {
  return row_rank > 0 && memory_order().back() < row_rank && std::ranges::none_of(traits(), &Traits::phase);
}

std::optional<std::size_t> Formula::crosswise() const {
  std::optional<std::size_t> found;
  for_each_array([&](const Array& array, DType /*type*/) {
    const Shape& strides = array.place.strides;
    const auto dim = static_cast<std::size_t>(std::ranges::find(strides, 1) - strides.begin());
    if (dim < line_rank() && sizes[dim] >= 8 && strides.back() >= 8 && volume(array.place.dims()) > large) found = dim;
  });
  return row_rank < sizes.size() ? found : std::nullopt;
}

std::int64_t Formula::kept() const {
  const std::vector<Traits> traits = this->traits();
  const auto varies_down = [&](std::size_t n) { return (traits[n].dims & rows()) != 0; };
  std::set<std::size_t> kept;
  for (std::size_t n = 0; n < traits.size(); ++n) {
    if (folds_down(nodes[n])) kept.insert(n);
    for (const std::size_t operand : nodes[n].operands) {
      if (!varies_down(n) || varies_down(operand) || traits[operand].dims == 0) continue;
      kept.insert(operand);
      // A divisor's inverse is kept too.
      if (nodes[n].function == kernels::Function::div && operand == nodes[n].operands[1]) kept.insert(~operand);
    }
  }
  return std::ssize(kept);
}

bool Formula::can_narrow() const {
  return !writes_bits() && contracted() == nullptr && std::ranges::none_of(traits(), &Traits::phase);
}

std::int64_t Formula::width() const {
  if (sizes.empty()) return 1;
  const std::size_t inner = (has_rows_innermost() ? row_rank : sizes.size()) - 1;
  std::int64_t widest = 2;
  std::int64_t width = std::gcd(sizes[inner], 8);
  for_each_array([&](const Array& array, DType type) {
    const Affine& place = array.place;
    if (place.dims() == all()) widest = std::max(widest, element_size(type));
    if (!array.is_bits) return;
    for (std::size_t d = 0; d < sizes.size(); ++d) width = d == inner ? width : std::gcd(width, place.strides[d]);
    width = place.strides[inner] == 1 ? std::gcd(width, place.offset) : 1;
  });
  for (const Node& node : nodes) {
    for (const Window& window : node.array.windows) {
      if (window.dim() == inner) width = std::gcd(width, std::gcd(window.place.offset, window.size));
    }
  }
  return writes_bits() ? width : std::min(width, 16 / widest);
}

}  // namespace autograd::detail
