#pragma once

#include "device/formula.hpp"

namespace autograd::detail::gpu {

/// 1 if `width` columns of an array can move whole, and 2 or 4 if so many such arrays, woven together, could. Else 0.
std::int64_t step_of_packs(const Formula::Array& array, DType type, std::int64_t width);

/// How a GPU's threads share a formula's grid. A block has `down` teams of `across` threads, and a team takes a row of
/// the block's tile of columns. Each thread keeps its columns, so what is the same in all rows stays in its registers.
struct Tiling {
  static constexpr std::int64_t usual_block = 256;

  /// Where the rows lie innermost in memory, it splits one more dimension of columns off them, for the packs.
  explicit Tiling(Formula& formula);

  std::int64_t rows = 0;
  std::int64_t sheets = 1;   ///< The lines in a row. Each has blocks of its own.
  std::int64_t columns = 0;  ///< Of a line.
  std::int64_t width = 1;    ///< The columns of a pack.
  std::int64_t held = 1;     ///< A thread's packs in one row.
  std::int64_t depth = 1;    ///< The rows that a thread has in flight.
  std::int64_t across = 1;
  std::int64_t down = 1;
  std::int64_t per_result = 1;    ///< The columns that a fold down the rows takes together.
  std::int64_t stretches = 0;     ///< The sets of rows that a block takes at a time.
  std::int64_t least_blocks = 1;  ///< That a multiprocessor must have registers for.

  /// @name For a contraction
  /// @{
  std::int64_t turns = 1;        ///< In which a block works through one tile of a product.
  std::int64_t multipliers = 0;  ///< Threads that only fetch and multiply.
  std::int64_t strip = 0;        ///< The pixels that a thread convolves together.
  std::int64_t least_waves = 1;  ///< Of blocks, one after another.
  std::int64_t shared_bytes = 0;
  std::int64_t spare_bytes = 40 << 10;  ///< The shared memory that is left for merging folds.
  /// @}

  bool folds_along = false;
  bool folds_down = false;
  bool transposes = false;  ///< Whether a thread's rows are neighbours, so that it can store a column of them at once.
  /// Whether there are only as many blocks as run at once, and each takes many rows in turn.
  bool persists = false;

  [[nodiscard]] std::int64_t threads() const { return kernels::ceil_div(across * down, 32) * 32; }
  [[nodiscard]] std::int64_t block() const { return threads() + multipliers; }
  [[nodiscard]] std::int64_t tiles() const { return sheets * kernels::ceil_div(columns, across * held * width); }
  [[nodiscard]] std::int64_t results() const { return sheets * columns / per_result; }
  /// Whether several blocks share the rows of a fold, so that a second kernel must conclude it.
  [[nodiscard]] bool leaves_parts() const { return folds_down && tiles() < 512 && stretches > 2; }
  /// The results that a block of the second kernel finishes. Where they or the tiles are many, each has few parts.
  [[nodiscard]] std::int64_t concluded() const {
    return results() <= 2048 ? 8 : results() <= 16384 && tiles() < 32 ? 32 : 128;
  }
  /// Whether an output is a matrix of bytes whose columns lie in memory.
  [[nodiscard]] bool can_store_down(const Formula& formula, const Formula::Output& output) const;
  /// Whether a thread loads ahead an array that varies in `dims`. What many rows in a row share is in the L1 cache.
  [[nodiscard]] bool streams(const Formula& formula, Formula::DimSet dims) const;
  /// The blocks of each tile, on a GPU that runs `resident` at once.
  [[nodiscard]] std::int64_t parts(std::int64_t resident) const { return fastest(resident).first; }
  /// Those, and the time that they take, in turns.
  [[nodiscard]] std::pair<std::int64_t, double> fastest(std::int64_t resident) const;
};

}  // namespace autograd::detail::gpu
