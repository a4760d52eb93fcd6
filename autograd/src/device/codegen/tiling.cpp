#include "device/codegen/tiling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "device/codegen/contractions.hpp"

namespace autograd::detail::gpu {
namespace {

using kernels::ceil_div;

constexpr std::int64_t usual_block = Tiling::usual_block;

std::int64_t power_above(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

/// A team holds a whole row. `bytes` are those that it reads for one point, and it keeps `kept` values for each column.
void share_rows(Tiling& tiling, std::int64_t bytes, std::int64_t kept) {
  const std::int64_t packs = tiling.columns / tiling.width;
  const std::int64_t lines = tiling.rows * tiling.sheets;
  // A few rows are done soonest by many threads. In a small grid, what each thread does once for its row counts most.
  const bool is_small = lines * tiling.columns <= 1 << 21;
  std::int64_t elements = bytes > 8 || lines < 128 ? 8 : bytes > 2 && !is_small ? 16 : 32;
  // Sums down the rows take registers too. Where there is room, a warp that holds a row alone waits at no barrier.
  if (tiling.folds_down) {
    const bool has_room = tiling.width == 8 && bytes <= 4 && kept <= 5 && packs > 8 && !is_small;
    elements = !has_room ? 8 : packs <= 96 && kept < 5 ? 24 : 16;
  }
  // Narrow packs need many neighbouring threads to fill the sectors that they touch, and the widest need two.
  const std::int64_t fewest = std::clamp<std::int64_t>(ceil_div(packs, 4), std::min<std::int64_t>(packs, 2), 32);
  const std::int64_t threads =
      std::clamp<std::int64_t>(ceil_div(packs, std::max<std::int64_t>(elements / tiling.width, 1)), fewest, 512);
  tiling.across = threads <= 32 ? power_above(threads) : ceil_div(threads, 32) * 32;
  tiling.held = ceil_div(packs, tiling.across);
  // A warp less is better, if fewer of the threads' packs then lie past the row's end.
  if (const std::int64_t fewer = tiling.across - 32; fewer > 0 && !tiling.folds_down) {
    const std::int64_t held = ceil_div(packs, fewer);
    if (held <= 5 && held * fewer < tiling.held * tiling.across) tiling.across = fewer, tiling.held = held;
  }
  const std::int64_t block = tiling.folds_down && tiling.held < 3 ? usual_block : usual_block / 2;
  tiling.down = std::max<std::int64_t>(block / tiling.across, 1);
  if (tiling.folds_down && tiling.held == 3 && tiling.width == 8 && kept <= 3) tiling.least_blocks = 3;
}

/// `run` packs of a row are neighbours in memory.
void share_columns(Tiling& tiling, std::int64_t bytes, std::int64_t kept, std::int64_t run) {
  constexpr std::int64_t bytes_in_flight = 200;
  const bool is_large = tiling.folds_down || tiling.rows * tiling.columns > Formula::large;
  // One narrow pack for each thread would leave too few bytes in flight.
  const bool is_narrow = tiling.width * bytes < 16;
  // So would a few long sums of one array. In smaller blocks, some merge theirs while the others load.
  const bool is_light =
      tiling.folds_down && kept <= 4 && tiling.width * bytes == 16 && tiling.rows * tiling.columns > 1 << 22;
  tiling.persists |= is_large && is_narrow && tiling.rows > 1;
  const std::int64_t deepest = std::min<std::int64_t>(is_narrow || is_light ? 8 : 4, tiling.rows);
  while (tiling.persists && is_large && tiling.depth < deepest &&
         2 * tiling.depth * tiling.width * bytes <= bytes_in_flight) {
    tiling.depth *= 2;
  }
  const std::int64_t block = is_light ? usual_block / 2 : usual_block;
  if (is_light) tiling.least_blocks = 4;
  tiling.across = ceil_div(run, ceil_div(run, tiling.folds_down && tiling.width >= 4 ? 8 : 32));
  tiling.down = block / tiling.across;
  if (const std::int64_t enough = power_above(ceil_div(tiling.rows, tiling.depth)); enough < tiling.down) {
    tiling.down = enough;
    tiling.across = block / enough;
  }
}

/// Many tiles fill a GPU's last wave badly, or make many short ones. Fewer and wider ones may do better. A source does
/// not depend on the card, so they are fitted to Hopper's multiprocessors; a launch fits their parts to any.
void widen_tiles(Tiling& tiling) {
  const std::int64_t resident = 132 * tiling.least_blocks;
  const std::int64_t block = tiling.threads();
  // Each part of a fold leaves a state for each result.
  const std::int64_t fewest = tiling.folds_down ? 66 : 16;
  for (Tiling wider = tiling; wider.tiles() > fewest && wider.down >= 8;) {
    wider.across = power_above(wider.across + 1);
    wider.down = block / wider.across;
    wider.stretches = ceil_div(wider.rows, wider.down * wider.depth);
    if (wider.fastest(resident).second < 0.95 * tiling.fastest(resident).second) tiling = wider;
  }
}

/// How many of the last columns are neighbours in an array.
std::int64_t neighbours(const Formula& formula, const Formula::Affine& place) {
  std::int64_t count = 1;
  for (std::size_t d = formula.sizes.size(); d > formula.row_rank && place.strides[d - 1] == count; --d) {
    count *= formula.sizes[d - 1];
  }
  return count;
}

}  // namespace

std::int64_t step_of_packs(const Formula::Array& array, DType type, std::int64_t width) {
  const auto& [start, strides] = array.place;
  const std::int64_t step = strides.empty() || array.is_bits ? 0 : strides.back();
  const std::int64_t widest = 16 / element_size(type);
  if (step != 1 && (width < 2 || (step != 2 && step != 4) || step > widest)) return 0;
  const auto is_aligned = [&](std::int64_t elements) { return elements % std::min(width * step, widest) == 0; };
  if (!is_aligned(start - kernels::floor_remainder(start, step))) return 0;
  return std::all_of(strides.begin(), strides.end() - 1, is_aligned) ? step : 0;
}

Tiling::Tiling(Formula& formula) : width(formula.width()) {
  const std::vector<Formula::Traits> traits = formula.traits();
  folds_along = std::ranges::any_of(traits, &Formula::Traits::phase);
  folds_down = std::ranges::any_of(traits, &Formula::Traits::is_late);
  // A tiny kernel takes as long as one of its threads.
  if (formula.volume(formula.all()) <= 1 << 14 && !folds_along && !folds_down && !formula.writes_bits() &&
      formula.contracted() == nullptr)
    width = 1;
  if (width == 8 && formula.kept() > Formula::most_kept && formula.can_narrow()) width = 4;
  std::int64_t bytes = 0;
  std::int64_t run = formula.sizes.empty() ? 1 : formula.sizes.back() / width;
  for (std::size_t n = 0; n < traits.size(); ++n) {
    const Formula::Node& node = formula.nodes[n];
    if (node.kind != Formula::Node::Kind::read || node.array.is_bits) continue;
    const bool varies_down = (traits[n].dims & formula.rows()) != 0;
    const bool varies_across = (traits[n].dims & ~formula.lines()) != 0;
    if (varies_down && varies_across && streams(formula, traits[n].dims)) {
      bytes += element_size(node.type) * std::max<std::int64_t>(step_of_packs(node.array, node.type, width), 1);
      run = std::max(run, neighbours(formula, node.array.place) / width);
    }
    persists |= varies_across && !varies_down && !folds_along && formula.row_rank > 0;
  }
  persists |= folds_down;
  // A team of one or two would have each of its neighbours in another line of the cache.
  const std::int64_t all_packs = formula.volume(~formula.rows()) / width;
  if (run < 4) run = std::max(run, all_packs);

  if (formula.has_rows_innermost()) {
    const std::size_t last = formula.row_rank - 1;
    run = formula.sizes[last] == width && formula.row_rank < formula.sizes.size() ? formula.sizes.back() : 1;
    // A warp takes a patch if the columns are neighbours in another array.
    formula.for_each_array([&](const Formula::Array& array, DType /*type*/) {
      if (array.place.dims() == formula.all() && formula.row_rank < formula.sizes.size() &&
          array.place.strides.back() == 1)
        run = std::max(run, std::min<std::int64_t>(formula.sizes.back(), 8));
    });
    formula.split(last, width);
    std::vector<std::size_t> order(formula.sizes.size(), last + 1);
    for (std::size_t d = 0; d + 1 < order.size(); ++d) order[d] = d <= last ? d : d + 1;
    formula.select(order);
    per_result = width;
  } else if (const auto dim = formula.crosswise(); dim && formula.contracted() == nullptr) {
    // A warp takes a patch of a few packs by many rows, which are neighbours in the other array.
    std::vector<std::size_t> order(formula.sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(std::span{order}.first(formula.row_rank), [&](std::size_t d) { return d != *dim; });
    formula.select(order);
    run = std::min<std::int64_t>(run, width >= 4 ? 4 : 8);
  }
  rows = formula.volume(formula.rows());
  sheets = formula.volume(formula.lines()) / rows;
  columns = formula.volume(~formula.lines());
  if (const Formula::Node* const node = formula.contracted()) {
    persists = true;
    share_contraction(*this, *node->contraction, formula.writes_bits());
  } else {
    folds_along ? share_rows(*this, bytes, formula.kept()) : share_columns(*this, bytes, formula.kept(), run);
    if (std::ranges::any_of(formula.outputs, [&](const auto& output) { return can_store_down(formula, output); })) {
      persists = transposes = true;
      depth = 8;
      across = 8;
      down = usual_block / across;
      least_blocks = 2;
    }
    stretches = ceil_div(rows, down * depth);
    if (persists && threads() <= usual_block) least_blocks = std::max<std::int64_t>(least_blocks, 2);
    if (persists && !folds_along && !transposes && per_result == 1 && run >= 8 && width >= 4) widen_tiles(*this);
  }
}

bool Tiling::can_store_down(const Formula& formula, const Formula::Output& output) const {
  const auto& [offset, strides] = output.array.place;
  return formula.sizes.size() == 2 && formula.row_rank == 1 && !folds_along && per_result == 1 &&
         std::ranges::none_of(formula.nodes, &Formula::Node::needs_moments) &&
         element_size(formula.nodes[output.node].type) == 1 && !output.array.is_bits && strides[0] == 1 &&
         strides[1] > 0 && (offset | strides[1] | rows) % 8 == 0;
}

bool Tiling::streams(const Formula& formula, Formula::DimSet dims) const {
  if (formula.row_rank == 0) return true;
  const std::size_t last = formula.row_rank - 1;
  const bool is_in_cache = (folds_down || folds_along) && per_result == 1 && (dims & ~formula.lines()) != 0 &&
                           (dims >> last & 1U) == 0 && formula.sizes[last] >= 32;
  return (dims & formula.rows()) != 0 && !is_in_cache;
}

std::pair<std::int64_t, double> Tiling::fastest(std::int64_t resident) const {
  if (!persists) return {stretches, 0};
  // Every block makes the same number of turns. Where one wave of them would leave many places empty, more are tried.
  std::int64_t best = 1;
  double least = INFINITY;
  for (std::int64_t waves = least_waves; waves < least_waves + (multipliers > 0 ? 1 : 4); ++waves) {
    const std::int64_t turns =
        ceil_div(stretches, folds_down && !leaves_parts() ? 1 : std::max<std::int64_t>(waves * resident / tiles(), 1));
    const std::int64_t count = ceil_div(stretches, turns);
    // To start and to end a block takes about as long as a few turns.
    const auto time = static_cast<double>(ceil_div(tiles() * count, resident) * (turns + 3));
    if (time < 0.95 * least) least = time, best = count;
  }
  return {best, least};
}

}  // namespace autograd::detail::gpu
