// Attention as graphs of small operations. cuDNN's fused engines recognise these by their exact form, so a step that
// looks redundant or out of order is not.

#include <limits>

#include <cudnnxx/graph/pointwise.hpp>
#include <cudnnxx/graph/reduction.hpp>

#include "base/layouts.hpp"
#include "families/attention/nodes.hpp"
#include "families/attention/passes.hpp"
#include "graph/fixed_graph.hpp"

namespace cudnnxx::detail::attention {

namespace {

/// The stride of a size-1 dimension means nothing, but the engines check it and build hardware descriptors from it.
Layout with_plain_strides(const Layout& layout) {
  Dims<4> strides = to_dims<4>(layout.strides());
  if (layout.dim(3) == 1) strides[3] = 1;
  for (int i = 2; i >= 0; --i) {
    if (layout.dim(i) == 1) strides[i] = strides[i + 1] * layout.dim(i + 1);
  }
  return {layout.type(), layout.dims(), strides, layout.alignment()};
}

Edge plus(const Edge& x, const Edge& b) { return binary(graph::Binary::add, x, b); }
Edge minus(const Edge& x, const Edge& b) { return binary(graph::Binary::subtract, x, b); }
Edge times(const Edge& x, const Edge& b) { return binary(graph::Binary::multiply, x, b); }
Edge over_rows(graph::Reduction reduction, const Edge& x) { return reduce(reduction, x, std::array{3}); }
Edge masked(const Edge& x, const Edge& keep) { return select(keep, x, Edge{-std::numeric_limits<double>::infinity()}); }

class Lowering {
 public:
  explicit Lowering(const Kernel& kernel)
      : kernel_{kernel}, attention_{kernel.attention}, type_{kernel.attention.q.type()} {
    if (attention_.features.padding) {
      queries_ = input(slot::q_lengths);
      keys_ = input(slot::kv_lengths);
    }
    kernel.pass == Pass::backward ? backward() : forward();
  }

  [[nodiscard]] const builder::FixedGraph& graph() const noexcept { return graph_; }

 private:
  void forward() {
    const Edge s = causal(scores(input(slot::q), transposed_input(slot::k), Edge{attention_.scale()}));
    const Edge largest = over_rows(graph::Reduction::max, s);
    const Edge e = unary(graph::Unary::exp, minus(s, largest));
    const Edge sum = over_rows(graph::Reduction::sum, e);
    const Edge log_sum_exp = plus(largest, unary(graph::Unary::log, sum));
    if (kernel_.pass == Pass::training) {
      output(slot::log_sum_exp, log_sum_exp);
    } else {
      graph_.drop(log_sum_exp);
    }

    Edge weights = binary(graph::Binary::divide, e, sum);
    if (attention_.features.dropout) weights = times(times(weights, dropout_mask()), Edge{1 / kept()});
    output(slot::y, product(in(type_, weights), input(slot::v), {.m = queries_, .k = keys_}));
  }

  // With p the softmax and dp its gradient, the scores' gradient is p * (dp - rowsum(dy * y)).
  void backward() {
    const Edge q = input(slot::q);
    const Edge kt = transposed_input(slot::k);
    const Edge dy = input(slot::dy);
    const Edge scale = graph_.constant(attention_.scale());
    const Edge boost = graph_.constant(1 / kept());
    const auto mask = attention_.features.dropout ? std::optional{dropout_mask()} : std::nullopt;

    const Edge dots = over_rows(graph::Reduction::sum, in(CUDNN_DATA_FLOAT, times(dy, input(slot::y))));
    const Edge row_sums = output(slot::row_sums, times(dots, Edge{kept()}));

    const Edge p = unary(graph::Unary::exp, causal(minus(scores(q, kt, scale), input(slot::log_sum_exp))));
    sum_over_queries(mask ? times(times(p, *mask), boost) : p, dy, slot::dv);

    Edge dp = product(dy, transposed_input(slot::v), {.m = queries_, .n = keys_});
    if (mask) dp = times(dp, *mask);
    Edge ds = times(minus(dp, row_sums), p);
    if (mask) ds = times(ds, boost);
    if (attention_.features.bias_gradient) output(slot::dbias, sum_to(layout(slot::dbias), ds));
    ds = times(ds, scale);
    sum_over_queries(ds, q, slot::dk);

    const Edge dq = product(ds, transposed(kt, type_), {.m = queries_, .k = keys_});
    output(slot::dq, kernel_.accumulates_dq ? builder::copy(type_, output(slot::dq_sums, dq)) : dq);
  }

  [[nodiscard]] Layout layout(std::size_t index) const { return with_plain_strides(*layout_in(attention_, index)); }
  [[nodiscard]] double kept() const { return 1 - attention_.options.dropout; }

  Edge input(std::size_t index) { return graph_.input(index, layout(index)); }
  Edge transposed_input(std::size_t index) { return graph_.input(index, transposed(layout(index), type_)); }
  Edge output(std::size_t index, const Edge& result) { return graph_.output(index, layout(index), result); }
  /// Has a node give its result row-major and in this type.
  Edge in(cudnnDataType_t type, const Edge& result) {
    return graph_.as(packed(type, Order::channels_first, dims_of(result.layout())), result);
  }

  /// Scaled, with the bias and the padding mask.
  Edge scores(const Edge& q, const Edge& kt, const Edge& scale) {
    Edge s = times(product(q, kt, {.m = queries_, .n = keys_}), scale);
    if (attention_.bias) {
      // The backward kernels misread a bias that has one row.
      const bool repeats = kernel_.pass == Pass::backward && attention_.bias->dim(axis::length) == 1;
      s = repeats ? add_to_each_row(s, input(slot::bias)) : plus(s, input(slot::bias));
    }
    if (!attention_.features.padding) return s;
    const Edge row = position(s, 2);
    const Edge column = position(s, 3);
    const Edge is_query = exactly(CUDNN_POINTWISE_CMP_LT, CUDNN_DATA_BOOLEAN, row, *queries_);
    const Edge is_key = exactly(CUDNN_POINTWISE_CMP_LT, CUDNN_DATA_BOOLEAN, column, *keys_);
    return masked(s, logical_and(is_query, is_key));
  }

  Edge causal(const Edge& s) {
    if (attention_.options.causal == Causal::none) return s;
    Edge last_key = builder::index(s, 2);
    const Edge column = builder::index(s, 3);
    if (attention_.options.causal == Causal::bottom_right) {
      last_key = exactly(CUDNN_POINTWISE_ADD, CUDNN_DATA_INT32, last_key, *keys_);
      last_key = exactly(CUDNN_POINTWISE_SUB, CUDNN_DATA_INT32, last_key, *queries_);
    }
    return masked(s, exactly(CUDNN_POINTWISE_CMP_GE, CUDNN_DATA_BOOLEAN, last_key, column));
  }

  Edge dropout_mask() {
    Dims<4> dims = to_dims<4>(attention_.q.dims());
    dims[3] = attention_.k.dim(axis::length);
    return bernoulli(dims, kept(), input(slot::seed), input(slot::offset));
  }

  /// weights' x, summed also over the query heads that share a head of the result.
  void sum_over_queries(const Edge& weights, const Edge& x, std::size_t result) {
    const Edge by_head = product(transposed(weights, type_), x, {.m = keys_, .k = queries_});
    const bool grouped = layout(result).dim(axis::heads) != x.layout().dim(axis::heads);
    output(result, grouped ? sum_to(layout(result), in(type_, by_head)) : by_head);
  }

  const Kernel& kernel_;
  const Attention& attention_;
  cudnnDataType_t type_;
  builder::FixedGraph graph_{slot::dq_sums + 1};
  std::optional<Edge> queries_;
  std::optional<Edge> keys_;
};

}  // namespace

// A timed search would add only FFT and Winograd engines to those that the heuristics list.
std::vector<Candidate> graph_engines(const Kernel& kernel, const Target& target) {
  return Lowering{kernel}.graph().candidates(target, Search::heuristics);
}

}  // namespace cudnnxx::detail::attention
