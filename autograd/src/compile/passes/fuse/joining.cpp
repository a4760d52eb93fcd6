#include "compile/passes/fuse/joining.hpp"

#include <algorithm>
#include <numeric>

#include "compile/passes/fuse/hoarding.hpp"

namespace autograd::detail::passes {
namespace {

using Affine = Formula::Affine;

/// The dimensions in which `place` moves, the innermost first. Nothing unless each steps over all of those before it.
std::optional<std::vector<std::size_t>> nesting_of(const Affine& place, const Shape& sizes) {
  std::vector<std::size_t> dims(sizes.size());
  std::iota(dims.begin(), dims.end(), 0);
  std::erase_if(dims, [&](std::size_t d) { return place.strides[d] == 0; });
  std::ranges::sort(dims, {}, [&](std::size_t d) { return place.strides[d]; });
  std::int64_t reach = 0;
  for (const std::size_t d : dims) {
    if (place.strides[d] <= reach) return std::nullopt;
    reach += place.strides[d] * (sizes[d] - 1);
  }
  return dims;
}

/// The first coordinate and the number of those along `dim` that are in the array's windows.
std::pair<std::int64_t, std::int64_t> stretch_of(const Formula& formula, const Formula::Array& array, std::size_t dim) {
  std::int64_t first = 0;
  std::int64_t end = formula.sizes[dim];
  for (const Formula::Window& window : array.windows) {
    if (window.place.strides[dim] == 0) continue;
    first = std::max(first, -window.place.offset);
    end = std::min(end, window.size - window.place.offset);
  }
  return {first, end - first};
}

/// Splits the host's dimensions until none of them crosses a stride of `from`.
bool refine(Formula& host, Formula::Array& to, const Affine& from, const std::vector<std::size_t>& nesting) {
  for (std::size_t d = 0; d < host.sizes.size();) {
    const std::int64_t stride = to.place.strides[d];
    const std::int64_t length = stretch_of(host, to, d).second;
    const auto next = std::ranges::find_if(nesting, [&](std::size_t own) { return from.strides[own] > stride; });
    if (next == nesting.end() || stride * (length - 1) < from.strides[*next]) {
      ++d;
      continue;
    }
    const std::int64_t size = from.strides[*next] / stride;
    if (size * stride != from.strides[*next] || length % size != 0 || length != host.sizes[d]) return false;
    host.nodes.push_back({.kind = Node::Kind::read, .array = std::move(to)});
    host.split(d, size);
    to = std::move(host.nodes.back().array);
    host.nodes.pop_back();
  }
  return true;
}

/// Gives `place` strides of `base` and more where it has none, as if what it repeats lay in memory too.
Affine completed(Affine place, const Shape& sizes, std::int64_t base) {
  for (std::size_t d = sizes.size(); d-- > 0;) {
    if (place.strides[d] == 0) place.strides[d] = std::exchange(base, base * sizes[d]);
  }
  return place;
}

/// Whether `writer` writes an operand of the other's contraction, which reads it at many points.
bool writes_for(const Formula& writer, const Formula& other) {
  const Node* const node = other.contracted();
  return node != nullptr && std::ranges::any_of(writer.outputs, [&](const Formula::Output& output) {
           return std::ranges::count(node->contraction->operands, output.array.buffer,
                                     &Formula::Contraction::Operand::buffer) > 0;
         });
}

/// Puts the smaller on the grid of the other, where each of its points is one point or is repeated.
bool share_a_grid(Formula& first, Formula& second, bool repeats_folds) {
  const bool is_first_smaller = first.volume(first.all()) < second.volume(second.all());
  Formula& guest = is_first_smaller ? first : second;
  Formula& host = is_first_smaller ? second : first;
  const std::int64_t points = guest.volume(guest.all());
  const bool is_repeated = points < host.volume(host.all());
  if (host.sizes.empty()) return true;
  const auto is_fold = [](const Node& node) { return node.kind == Node::Kind::fold; };
  if (is_repeated && std::ranges::any_of(guest.nodes, is_fold) && !(repeats_folds && guest.row_rank == 0)) return false;

  std::vector<std::pair<Affine, Affine>> shared;
  guest.for_each_array([&](const Formula::Array& from, DType from_type) {
    host.for_each_array([&](const Formula::Array& to, DType to_type) {
      if (from.buffer != to.buffer || from_type != to_type || !from.windows.empty() || !to.windows.empty()) return;
      if (guest.volume(from.place.dims()) == host.volume(to.place.dims())) shared.emplace_back(from.place, to.place);
    });
  });
  std::ranges::stable_sort(shared, {}, [&](const auto& pair) { return -guest.volume(pair.first.dims()); });
  for (auto& [from, to] : shared) {
    if (!is_repeated) {
      const std::int64_t base =
          std::inner_product(guest.sizes.begin(), guest.sizes.end(), from.strides.begin(), std::int64_t{1});
      from = completed(from, guest.sizes, base);
      to = completed(to, host.sizes, base);
    }
    if (from.dims() != guest.all() || from.offset != to.offset || !nesting_of(to, host.sizes)) continue;
    if (std::optional<Formula> moved = aligned(guest, from, host, {.place = to})) {
      guest = std::move(*moved);
      // The fold of a guest that is one row is done anew wherever it is repeated.
      Formula::DimSet own = 0;
      guest.for_each_affine([&](const Affine& affine) { own |= affine.dims(); });
      for (Node& node : guest.nodes) {
        for (std::size_t d = 0; is_repeated && is_fold(node) && d < guest.sizes.size(); ++d)
          node.array.place.strides[d] = ((own >> d) & 1U) == 0 ? guest.volume(~own & ~((2U << d) - 1)) : 0;
      }
      return true;
    }
    // The host may have been split.
    break;
  }
  return false;
}

}  // namespace

std::optional<Formula> aligned(Formula guest, const Affine& from, Formula& host, Formula::Array to) {
  const auto nesting = nesting_of(from, guest.sizes);
  const bool goes_back = std::ranges::any_of(to.place.strides, [](std::int64_t stride) { return stride < 0; });
  if (!nesting || goes_back || !refine(host, to, from, *nesting)) return std::nullopt;

  // What is left of `to` as each of the guest's coordinates is taken out of it, the outermost first.
  const std::size_t rank = host.sizes.size();
  Affine rest = to.place;
  rest.offset -= from.offset;
  for (std::size_t d = 0; d < rank; ++d) rest.offset += stretch_of(host, to, d).first * rest.strides[d];
  std::vector<Affine> coordinates(guest.sizes.size(), {0, Shape(rank)});
  for (auto own = nesting->rbegin(); own != nesting->rend() && rest.offset >= 0; ++own) {
    const std::int64_t stride = from.strides[*own];
    Affine& coordinate = coordinates[*own];
    std::int64_t highest = coordinate.offset = rest.offset / stride;
    rest.offset %= stride;
    for (std::size_t d = 0; d < rank; ++d) {
      const auto [first, length] = stretch_of(host, to, d);
      coordinate.strides[d] = rest.strides[d] / stride;
      rest.strides[d] %= stride;
      coordinate.offset -= first * coordinate.strides[d];
      highest += (length - 1) * coordinate.strides[d];
    }
    if (highest >= guest.sizes[*own]) return std::nullopt;
  }
  if (rest.offset != 0 || rest.dims() != 0) return std::nullopt;

  guest.for_each_affine([&](Affine& affine) {
    const Shape strides = std::exchange(affine.strides, Shape(rank));
    for (std::size_t own = 0; own < strides.size(); ++own) {
      affine.offset += strides[own] * coordinates[own].offset;
      for (std::size_t d = 0; d < rank; ++d) affine.strides[d] += strides[own] * coordinates[own].strides[d];
    }
  });
  guest.sizes = host.sizes;
  return guest;
}

std::optional<Formula> joined(const Formula& first, const Formula& second, bool repeats_folds) {
  Formula both = first;
  Formula later = second;
  if (writes_for(first, second) || writes_for(second, first) || !share_a_grid(both, later, repeats_folds))
    return std::nullopt;

  Importer import{both, later};
  for (std::size_t n = 0; n < later.nodes.size(); ++n) {
    const Node& node = later.nodes[n];
    for (const Formula::Output& output : both.outputs) {
      if (node.kind != Node::Kind::read || node.array.buffer != output.array.buffer) continue;
      if (node.array != output.array || node.type != both.nodes[output.node].type) return std::nullopt;
      import.known[n] = output.node;
    }
  }
  for (Formula::Output output : later.outputs) {
    const auto reads_elsewhere = [&](const Node& node) {
      return node.kind == Node::Kind::read && node.array.buffer == output.array.buffer && node.array != output.array;
    };
    if (std::ranges::any_of(both.nodes, reads_elsewhere)) return std::nullopt;
    output.node = import(output.node);
    const auto earlier =
        std::ranges::find(both.outputs, output.array.buffer, [](const auto& other) { return other.array.buffer; });
    // Two outputs in one buffer that update nothing are the parts of a `cat`.
    if (earlier == both.outputs.end() || (!earlier->is_update && !output.is_update)) {
      both.outputs.push_back(std::move(output));
    } else if (earlier->array == output.array) {
      earlier->node = output.node;
    } else {
      return std::nullopt;
    }
  }
  return both;
}

std::optional<StepId> fuse_steps(Rewriter& trace, StepId first, StepId second, const std::optional<Formula>& later) {
  const std::optional<Formula> earlier = later ? formula_of(trace, first) : std::nullopt;
  std::optional<Formula> both = earlier ? joined(*earlier, *later) : std::nullopt;
  // A smaller producer must fit where it is done only once. To repeat it is for `rematerialise` to weigh.
  if (!both || (earlier->volume(earlier->all()) < later->volume(later->all()) && !settle(*both))) return std::nullopt;
  drop_unread_outputs(trace, {first, second}, *both);
  if (both->outputs.empty() || !settle(*both) || would_hurry(trace, first, second)) return std::nullopt;
  const Step& maker = trace.step(first);
  const auto hoards = [&] { return would_hoard(trace, second, maker.inputs, maker.outputs[0].bytes()); };
  if (hoards()) {
    trace.advance(second);
    if (hoards()) return std::nullopt;
  }
  if (!replace_by(trace, {first, second}, *both)) return std::nullopt;
  return trace.newest();
}

}  // namespace autograd::detail::passes
