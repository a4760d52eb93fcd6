// Attention as graphs of small operations. cuDNN's fused engines recognise these by their exact form, so a step that
// looks redundant or out of order is not.

#include <limits>
#include <map>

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
Edge over(const Edge& x, const Edge& b) { return binary(graph::Binary::divide, x, b); }
Edge exponent(const Edge& x) { return unary(graph::Unary::exp, x); }
Edge largest_magnitude(const Edge& x) { return reduce(graph::Reduction::abs_max, x, std::array{0, 1, 2, 3}); }
Edge over_rows(graph::Reduction reduction, const Edge& x) { return reduce(reduction, x, std::array{3}); }
Edge masked(const Edge& x, const Edge& keep) { return select(keep, x, Edge{-std::numeric_limits<double>::infinity()}); }

/// The slot with the starts of this slot's sequences, or `slot::count` if it is never ragged.
std::size_t starts_of(std::size_t index) {
  if (index == slot::q || index == slot::dq) return slot::q_starts;
  if (index == slot::k || index == slot::dk) return slot::k_starts;
  if (index == slot::v || index == slot::dv) return slot::v_starts;
  return index == slot::y || index == slot::dy ? slot::y_starts : slot::count;
}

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
    const Edge q = input(slot::q);
    const Edge kt =
        attention_.features.paged ? paged(slot::k, transposed(layout(slot::k), type_)) : transposed_input(slot::k);
    const Edge s = windowed(causal(scores(q, kt, Edge{attention_.scale()})));
    const auto sinks = attention_.features.sinks ? std::optional{input(slot::sinks)} : std::nullopt;
    Edge largest = over_rows(graph::Reduction::max, s);
    if (sinks) largest = exactly(CUDNN_POINTWISE_MAX, CUDNN_DATA_FLOAT, largest, *sinks);
    const Edge e = exponent(minus(s, largest));
    Edge sum = over_rows(graph::Reduction::sum, e);
    if (sinks) sum = plus(sum, exponent(minus(*sinks, largest)));
    const Edge log_sum_exp = plus(largest, unary(graph::Unary::log, sum));
    if (kernel_.pass == Pass::training || kernel_.defers_sinks) {
      output(slot::log_sum_exp, log_sum_exp);
    } else {
      graph_.drop(log_sum_exp);
    }

    Edge weights = over(e, sum);
    if (attention_.features.dropout) weights = times(times(weights, dropout_mask()), Edge{1 / kept()});
    if (is_float8(type_)) {
      output(slot::weight_amax, largest_magnitude(weights));
      weights = times(weights, input(slot::weight_scale));
    }
    const Edge v = attention_.features.paged ? paged(slot::v, layout(slot::v)) : input(slot::v);
    Edge y = product(in(type_, weights), v, {.m = queries_, .k = keys_});
    if (is_float8(type_)) {
      const Edge true_y = times(times(y, input(slot::weight_descale)), input(slot::v_descale));
      y = times(true_y, input(slot::y_scale));
      output(slot::y_amax, largest_magnitude(true_y));
    }
    output(slot::y, y);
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
    const Edge log_sum_exp = input(slot::log_sum_exp);
    if (attention_.features.sinks) {
      // The engines supply the minus sign.
      const Edge by_query = times(exponent(in(CUDNN_DATA_FLOAT, minus(input(slot::sinks), log_sum_exp))), dots);
      output(slot::dsinks, sum_to(layout(slot::dsinks), by_query));
    }
    const Edge row_sums = output(slot::row_sums, times(dots, Edge{kept()}));

    const Edge p = exponent(windowed(causal(minus(scores(q, kt, scale), log_sum_exp))));
    sum_over_queries(mask ? times(times(p, *mask), boost) : p, dy, slot::dv);

    Edge dp = product(dy, transposed_input(slot::v), {.m = queries_, .n = keys_});
    if (mask) dp = times(dp, *mask);
    Edge ds = times(minus(dp, row_sums), p);
    if (mask) ds = times(ds, boost);
    if (attention_.features.bias_gradient) output(slot::dbias, sum_to(layout(slot::dbias), ds));
    if (cap_) ds = over(tanh_backward(times(ds, *cap_), *uncapped_), *cap_);
    ds = times(ds, scale);
    sum_over_queries(ds, q, slot::dk);

    const Edge dq = product(ds, ragged(slot::k, transposed(kt, type_)), {.m = queries_, .k = keys_});
    output(slot::dq, kernel_.accumulates_dq ? builder::copy(type_, output(slot::dq_sums, dq)) : dq);
  }

  [[nodiscard]] Layout layout(std::size_t index) const { return with_plain_strides(*layout_in(attention_, index)); }
  [[nodiscard]] double kept() const { return 1 - attention_.options.dropout; }

  Edge input(std::size_t index) { return ragged(index, graph_.input(index, layout(index))); }
  Edge transposed_input(std::size_t index) {
    return ragged(index, graph_.input(index, transposed(layout(index), type_)));
  }
  Edge output(std::size_t index, const Edge& result) {
    return ragged(index, graph_.output(index, layout(index), result));
  }
  Edge paged(std::size_t index, const Layout& gathered) {
    const Edge pool = graph_.input(index, with_plain_strides(*layout_in(kernel_.given, index)));
    return from_pages(pool, graph_.input(slot::page_table, kernel_.given.page_table()), *keys_, gathered);
  }
  /// x, which is the tensor of this slot, with the starts of its sequences if it is ragged.
  Edge ragged(std::size_t index, const Edge& x) {
    const std::size_t starts = starts_of(index);
    if (!layout_in(attention_, starts)) return x;
    if (!starts_.contains(starts)) starts_.emplace(starts, graph_.input(starts, layout(starts)));
    return graph_.ragged(x, starts_.at(starts));
  }
  /// Has a node give its result row-major and in this type.
  Edge in(cudnnDataType_t type, const Edge& result) {
    return graph_.as(packed(type, Order::channels_first, dims_of(result.layout())), result);
  }

  /// Scaled and capped, with the bias and the padding mask.
  Edge scores(const Edge& q, const Edge& kt, const Edge& scale) {
    Edge s = times(product(q, kt, {.m = queries_, .n = keys_}), scale);
    if (is_float8(type_)) s = times(times(s, input(slot::q_descale)), input(slot::k_descale));
    if (attention_.options.soft_cap) {
      cap_ = graph_.constant(*attention_.options.soft_cap);
      uncapped_ = over(s, *cap_);
      s = times(hyperbolic_tangent(*uncapped_), *cap_);
    }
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

  Edge windowed(const Edge& s) {
    if (!attention_.options.window) return s;
    const bool from_end = attention_.options.causal == Causal::bottom_right;
    const cudnnDataType_t type = from_end ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
    const Edge row = builder::index(s, 2);
    const Edge window = graph_.constant(static_cast<double>(*attention_.options.window), type);
    Edge first_blind_row = exactly(CUDNN_POINTWISE_ADD, type, builder::index(s, 3), window);
    if (from_end) {
      first_blind_row = exactly(CUDNN_POINTWISE_SUB, type, first_blind_row, *keys_);
      first_blind_row = exactly(CUDNN_POINTWISE_ADD, type, first_blind_row, *queries_);
    }
    return masked(s, exactly(CUDNN_POINTWISE_CMP_GT, CUDNN_DATA_BOOLEAN, first_blind_row, row));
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
  builder::FixedGraph graph_{slot::count};
  std::optional<Edge> queries_;
  std::optional<Edge> keys_;
  std::optional<Edge> cap_;
  /// What the soft cap takes the tanh of.
  std::optional<Edge> uncapped_;
  std::map<std::size_t, Edge> starts_;
};

}  // namespace

// A timed search would add only FFT and Winograd engines to those that the heuristics list.
std::vector<Candidate> graph_engines(const Kernel& kernel, const Target& target) {
  return Lowering{kernel}.graph().candidates(target, Search::heuristics);
}

}  // namespace cudnnxx::detail::attention
