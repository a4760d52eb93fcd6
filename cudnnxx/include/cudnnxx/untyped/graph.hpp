#pragma once

/// \file
/// The graph builder. Each operation has the contract of its namesake in `graph`.

#include <cudnnxx/graph.hpp>
#include <cudnnxx/untyped/families.hpp>

namespace cudnnxx::untyped {

/// A tensor of a `Graph`, or a number.
class Value {
  using Left = detail::builder::Located<Value>;

 public:
  Value(double constant) noexcept : erased_{constant} {}
  explicit Value(const detail::builder::Edge& edge) noexcept : erased_{edge} {}

  /// For a result, the layout that it has as an output unless it is given another.
  [[nodiscard]] Layout layout() const { return Layout{erased_.layout()}; }

  /// \name Short for `pointwise`
  /// \{
  friend Value operator+(const Left& a, const Value& b) { return b.after(a, graph::Binary::add); }
  friend Value operator-(const Left& a, const Value& b) { return b.after(a, graph::Binary::subtract); }
  friend Value operator*(const Left& a, const Value& b) { return b.after(a, graph::Binary::multiply); }
  friend Value operator/(const Left& a, const Value& b) { return b.after(a, graph::Binary::divide); }
  /// \}

 private:
  friend struct detail::Access;

  [[nodiscard]] Value after(const Left& left, graph::Binary function) const;

  detail::builder::Edge erased_;
};

/// As `graph::Graph`, with names in place of fields. A name is a C++ identifier, and no layout may be empty.
class Graph {
 public:
  /// A tensor or filter that a run reads.
  [[nodiscard]] Value input(const std::string& name, const Layout& layout, Location where = Location::current());
  /// A number that can differ from run to run.
  [[nodiscard]] Value number(const std::string& name, Location where = Location::current());
  /// Two float operands, for one batch norm to update.
  [[nodiscard]] graph::Running running(const std::string& mean, const std::string& variance, const Layout& channels,
                                       const Value& averaging_factor = 0.1, Location where = Location::current());
  /// Writes `value`, packed and converted to `type`. Returns what is written.
  Value output(const std::string& name, const Value& value, cudnnDataType_t type, Location where = Location::current());
  /// The same for memory that is strided or less aligned.
  Value output(const std::string& name, const Value& value, const Layout& layout, Location where = Location::current());

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return erased_.to_string(); }

 private:
  friend struct detail::Access;

  detail::builder::Builder erased_;
};

/// As `graph::plan_graph`.
[[nodiscard]] Plan plan_graph(HandleView handle, const Graph& graph, const Policy& policy = {},
                              Location where = Location::current());

/// As `graph::Window`. Each list but the size may be empty, for its default.
struct Window {
  Extents size;
  Extents stride;
  Extents padding;
  Extents padding_end;
  bool ceil_mode = false;
};

/// `batch`, `instance`, `layer` or `rms`.
using Norm = detail::builder::Norm;

/// Only RMS norm may lack the bias, and only batch norm may have running statistics.
struct NormArguments {
  Value scale;
  std::optional<Value> bias;
  double epsilon = 1e-5;
  std::optional<graph::Running> running;
};

/// RMS norm has no mean, and the others need one.
struct NormBackwardArguments {
  Value dy;
  Value scale;
  std::optional<Value> mean;
  Value inv_std;
};

/// \name The operations
/// Several results come in the order of the typed operation's fields. `normalize` gives y, the mean (the number 0
/// for RMS norm) and inv_std, and
/// `normalize_backward` dx, dscale and dbias.
/// \{
Value pointwise(graph::Unary function, const Value& x, Location where = Location::current());
Value pointwise(graph::Binary function, const Value& x, const Value& y, Location where = Location::current());
Value compare(graph::Comparison comparison, const Value& x, const Value& y, Location where = Location::current());
Value logical_and(const Value& x, const Value& y, Location where = Location::current());
Value logical_or(const Value& x, const Value& y, Location where = Location::current());
Value logical_not(const Value& x, Location where = Location::current());
Value select(const Value& condition, const Value& x, const Value& y, Location where = Location::current());
Value index(const Value& x, int axis, Location where = Location::current());
Value cast(cudnnDataType_t type, const Value& x, Location where = Location::current());
Value activate(const graph::Activation& activation, const Value& x, Location where = Location::current());
Value activate_backward(const graph::Activation& activation, const Value& x, const Value& dy,
                        Location where = Location::current());

Value convolve(const ConvolutionOptions& options, const Value& x, const Value& w, Location where = Location::current());
Value convolve_backward_data(const ConvolutionOptions& options, const Value& dy, const Value& w, const Layout& input,
                             Location where = Location::current());
Value convolve_backward_filter(const ConvolutionOptions& options, const Value& x, const Value& dy, const Layout& filter,
                               Location where = Location::current());
Value matmul(const Value& x, const Value& y, Location where = Location::current());
Value grouped_matmul(const Value& x, const Value& weights, const Value& starts, Location where = Location::current());

Value reduce(graph::Reduction reduction, const Value& x, const std::vector<int>& axes,
             Location where = Location::current());
std::array<Value, 2> statistics(const Value& x, Location where = Location::current());
std::array<Value, 3> normalize(Norm norm, const Value& x, const NormArguments& given,
                               Location where = Location::current());
std::array<Value, 3> normalize_backward(Norm norm, const Value& x, const NormBackwardArguments& given,
                                        Location where = Location::current());

std::array<Value, 2> max_pool(const Window& window, const Value& x, Location where = Location::current());
Value max_pool_backward(const Window& window, const Value& dy, const Value& indices, const Layout& input,
                        Location where = Location::current());
Value average_pool(graph::Average average, const Window& window, const Value& x, Location where = Location::current());
Value average_pool_backward(graph::Average average, const Window& window, const Value& dy, const Layout& input,
                            Location where = Location::current());
Value upsample_bilinear(const Value& x, Location where = Location::current());

Value concat(const Value& x, const Value& y, int axis, Location where = Location::current());
Value slice(const Value& x, const graph::Range& range, Location where = Location::current());
Value reshape(const Value& x, const Extents& dims, Location where = Location::current());
Value permute(const Value& x, const Extents& axes, Location where = Location::current());
Value random(graph::Distribution distribution, const Layout& shape, const Value& seed, const Value& offset,
             Location where = Location::current());
/// \}

}  // namespace cudnnxx::untyped
