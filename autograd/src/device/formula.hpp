// What one generated kernel computes: elementwise functions and folds at each point of a grid. The CPU interprets it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "base/layout.hpp"
#include "device/calls.hpp"
#include "kernels/functions.hpp"

namespace autograd::detail {

struct Formula {
  /// A bit for each dimension of the grid.
  using DimSet = std::uint32_t;

  /// A row of up to so many elements stays in registers, so what is folded along it can be used on all of it.
  static constexpr std::int64_t longest_row = 8192;

  /// Up to so many points, a launch takes longer than the work.
  static constexpr std::int64_t large = 1 << 18;

  /// How many values for each column fit in the registers of a thread whose `width` is 8.
  static constexpr std::int64_t most_kept = 8;

  /// A number that is linear in a point's coordinates.
  struct Affine {
    std::int64_t offset = 0;
    Shape strides{};

    [[nodiscard]] DimSet dims() const;
    friend bool operator==(const Affine&, const Affine&) = default;
  };

  /// The points at which `place` is in [0, size). It has one stride, of 1, until a tiling splits packs off that
  /// dimension. Their width divides its offset and its size.
  struct Window {
    Affine place;
    std::int64_t size = 0;

    [[nodiscard]] std::size_t dim() const;
    friend bool operator==(const Window&, const Window&) = default;
  };

  /// An element of a trace's buffer for each point.
  struct Array {
    std::size_t buffer = 0;
    Affine place{};
    std::vector<Window> windows{};  ///< Outside any of these, nothing is read and the value is 0.
    bool is_bits = false;           ///< Booleans, eight to a byte.

    friend bool operator==(const Array&, const Array&) = default;
  };

  /// A product, or a pass of a depthwise convolution, that the kernel works out itself: the rest of the formula is its
  /// epilogue. Its result is a row-major matrix of `columns`. That of a filter's gradient has a row for each pixel, and
  /// only their sum has a meaning.
  struct Contraction {
    struct Operand {
      std::size_t buffer = 0;
      Layout layout;
    };

    std::variant<MatmulCall::Problem, ConvolutionCall::Problem> problem;
    std::vector<Operand> operands;  ///< In the order of its op's inputs.
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    /// Whether a product has tiles of 256 columns, and not of 128. They multiply faster, but leave the epilogue half as
    /// many threads, and room for two folds.
    bool is_wide = false;
  };

  /// The last two are of float32 data: its mean, and the root of its mean squared distance from that.
  enum class Fold : std::uint8_t { sum, max, squares, root, mean, deviation };

  /// Its operands are converted to `compute`, and its value is rounded to `type`, as a step of its own would do.
  struct Node {
    enum class Kind : std::uint8_t {
      constant,
      read,
      inside,  ///< Whether the point is in the array's windows.
      map,
      fold,  ///< Over the dimensions in which the array's strides are 0.
      contraction,
    };

    Kind kind{};
    DType type{};
    DType compute{};
    std::vector<std::size_t> operands{};  ///< Earlier nodes.
    kernels::Function function{};
    Fold fold{};
    Array array{};
    std::int64_t bits = 0;  ///< Of a constant, or of the float64 that a sum or a sum of squares is divided by.
    std::shared_ptr<const Contraction> contraction{};  ///< The array's place is in its result.

    [[nodiscard]] bool needs_moments() const { return kind == Kind::fold && fold >= Fold::mean; }
    friend bool operator==(const Node&, const Node&) = default;
  };

  struct Output {
    std::size_t node = 0;
    Array array;
    bool is_update = false;  ///< Whether the rest of the buffer must stay as it is.
  };

  /// What follows from a node's operands.
  struct Traits {
    DimSet dims = 0;       ///< Those along which it can vary.
    int phase = 0;         ///< How many folds along the row it waits for, one after another.
    bool is_late = false;  ///< Whether it waits for a fold down the rows, and so for the whole grid.
  };

  /// After `arrange`, the first `row_rank` dimensions number the rows and the others the columns.
  Shape sizes;
  std::size_t row_rank = 0;
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  /// Buffers that each start with a float32. If those are equal, it does nothing. It has no contraction and no fold.
  std::optional<std::array<std::size_t, 2>> unless_equal{};
  /// The first so many dimensions of the columns cut a row into lines, which are folded apart. So a fold down the
  /// tokens of each sample can share a pass with one along each token.
  std::size_t sheet_rank = 0;

  /// Brings the grid to the fewest dimensions, as rows and columns. Returns whether one kernel can do the work: each
  /// fold goes along a short line or down all rows, and what waits for the latter is the same in every row.
  [[nodiscard]] bool arrange();

  /// Makes two dimensions of one. The inner one, of `size`, follows it.
  void split(std::size_t dim, std::int64_t size);
  /// Keeps these dimensions, in this order.
  void select(const std::vector<std::size_t>& dims);
  void for_each_affine(const std::function<void(Affine&)>& visit);

  [[nodiscard]] DimSet all() const { return (DimSet{1} << sizes.size()) - 1; }
  [[nodiscard]] DimSet rows() const { return (DimSet{1} << row_rank) - 1; }
  [[nodiscard]] std::size_t line_rank() const { return row_rank + sheet_rank; }
  [[nodiscard]] DimSet lines() const { return (DimSet{1} << line_rank()) - 1; }
  [[nodiscard]] std::int64_t volume(DimSet dims) const;
  [[nodiscard]] bool folds_down(const Node& node) const;
  /// The fold that keeps the state of fold `n`. A mean and a deviation of one operand share theirs.
  [[nodiscard]] std::size_t keeper_of(std::size_t n) const;
  [[nodiscard]] std::vector<Traits> traits() const;
  /// The first node that is a contraction, or null. A kernel has at most one.
  [[nodiscard]] const Node* contracted() const;
  /// The output that stores the contraction's own values.
  [[nodiscard]] std::optional<std::size_t> output_of_contraction() const;

  /// Calls `visit` with each array that is read, and then each that is written.
  void for_each_array(const std::function<void(const Array&, DType)>& visit) const;
  /// The elements of the buffer that an array has, or for bits their bytes.
  [[nodiscard]] Layout layout_of(const Array& array, DType type, Device device = {}) const;
  /// The dimensions, from the outermost in the largest array's memory to the innermost.
  [[nodiscard]] std::vector<std::size_t> memory_order() const;
  /// Whether the innermost dimension in memory is one of the rows', as in a sum along rows that are too long to hold.
  [[nodiscard]] bool has_rows_innermost() const;
  /// A dimension of the rows along which a large array lies in memory, while its columns lie far apart.
  [[nodiscard]] std::optional<std::size_t> crosswise() const;
  /// The values for each column that a thread of a GPU keeps in registers from row to row.
  [[nodiscard]] std::int64_t kept() const;
  /// How many neighbours along the innermost dimension a thread of a GPU does together. Writing bits takes 8.
  [[nodiscard]] std::int64_t width() const;
  /// Whether a thread could do half as many, and so keep more for each.
  [[nodiscard]] bool can_narrow() const;
  [[nodiscard]] bool writes_bits() const;
};

namespace gpu {
struct FormulaSource;
}

/// An arranged formula over a nonempty grid. An output may be an array that is read, element for element.
struct FormulaCall {
  const Formula& formula;
  /// For each array, the address of the first element of its `layout_of`. Then those of the contraction's operands, or
  /// of `unless_equal`.
  std::vector<void*> data;
  std::shared_ptr<const gpu::FormulaSource>& source;  ///< Where a GPU keeps it from call to call.
};

}  // namespace autograd::detail
