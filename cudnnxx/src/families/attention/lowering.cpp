// Attention as graphs of small operations. cuDNN's fused engines recognise these by their exact form, so a step that
// looks redundant or out of order is not.

#include "families/attention/builder.hpp"
#include "families/attention/passes.hpp"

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

class Lowering {
 public:
  explicit Lowering(const Kernel& kernel)
      : kernel_{kernel}, attention_{kernel.attention}, type_{kernel.attention.q.type()} {
    if (attention_.features.padding) {
      queries_ = operand(slot::q_lengths);
      keys_ = operand(slot::kv_lengths);
    }
  }

  backend::Graph forward() && {
    const Value s = causal(scores(operand(slot::q), transposed_operand(slot::k), b_.constant(attention_.scale())));
    const Value largest = b_.reduce(CUDNN_REDUCE_TENSOR_MAX, s, per_query());
    const Value e = b_.unary(CUDNN_POINTWISE_EXP, b_.binary(CUDNN_POINTWISE_SUB, s, largest));
    const Value sum = b_.reduce(CUDNN_REDUCE_TENSOR_ADD, e, per_query());
    const Value log_sum = b_.unary(CUDNN_POINTWISE_LOG, sum);
    b_.binary(CUDNN_POINTWISE_ADD, largest, log_sum,
              kernel_.pass == Pass::training ? operand(slot::log_sum_exp) : per_query());

    const Value weights = b_.intermediate(type_, s.layout.dims());
    if (attention_.features.dropout) {
      const Value p = b_.binary(CUDNN_POINTWISE_DIV, e, sum);
      const Value dropped = multiply(p, dropout_mask());
      multiply(dropped, b_.constant(1 / kept()), weights);
    } else {
      b_.binary(CUDNN_POINTWISE_DIV, e, sum, weights);
    }
    b_.matmul(weights, operand(slot::v), {.m = queries_, .k = keys_}, operand(slot::y));
    return std::move(b_).finish();
  }

  // With p the softmax and dp its gradient, the scores' gradient is p * (dp - rowsum(dy * y)).
  backend::Graph backward() && {
    const Value q = operand(slot::q);
    const Value kt = transposed_operand(slot::k);
    const Value dy = operand(slot::dy);
    const Value scale = b_.constant(attention_.scale());
    const MaybeValue mask = attention_.features.dropout ? MaybeValue{dropout_mask()} : std::nullopt;
    const MaybeValue boost = mask ? MaybeValue{b_.constant(1 / kept())} : std::nullopt;

    const Value dots = b_.reduce(CUDNN_REDUCE_TENSOR_ADD, multiply(dy, operand(slot::y)), per_query());
    const Value row_sums = multiply(dots, b_.constant(kept()), operand(slot::row_sums));

    const Value s = b_.binary(CUDNN_POINTWISE_SUB, scores(q, kt, scale), operand(slot::log_sum_exp));
    const Value p = b_.unary(CUDNN_POINTWISE_EXP, causal(s));
    sum_over_queries(mask ? multiply(multiply(p, *mask), *boost) : p, dy, slot::dv);

    Value dp = b_.matmul(dy, transposed_operand(slot::v), {.m = queries_, .n = keys_});
    if (mask) dp = multiply(dp, *mask);
    Value ds = multiply(b_.binary(CUDNN_POINTWISE_SUB, dp, row_sums), p);
    if (mask) ds = multiply(ds, *boost);
    if (attention_.features.bias_gradient) b_.reduce(CUDNN_REDUCE_TENSOR_ADD, ds, operand(slot::dbias));
    ds = multiply(ds, scale);
    sum_over_queries(ds, q, slot::dk);

    const Value dq = b_.matmul(ds, b_.transpose(kt, type_), {.m = queries_, .k = keys_},
                               operand(kernel_.accumulates_dq ? slot::dq_sums : slot::dq));
    if (kernel_.accumulates_dq) b_.unary(CUDNN_POINTWISE_IDENTITY, dq, operand(slot::dq));
    return std::move(b_).finish();
  }

 private:
  [[nodiscard]] Layout layout(std::size_t index) const { return with_plain_strides(*layout_in(attention_, index)); }
  [[nodiscard]] double kept() const { return 1 - attention_.options.dropout; }

  Value operand(std::size_t index) { return b_.operand(index, layout(index)); }
  Value transposed_operand(std::size_t index) { return b_.operand(index, transposed(layout(index))); }
  Value per_query() { return b_.intermediate(CUDNN_DATA_FLOAT, attention_.log_sum_exp().dims()); }
  Value multiply(const Value& x, const Value& by, const MaybeValue& to = {}) {
    return b_.binary(CUDNN_POINTWISE_MUL, x, by, to);
  }

  /// The backward kernels misread a bias that has one row, so they are shown that row once for each query.
  Value bias() {
    const Layout given = layout(slot::bias);
    if (kernel_.pass != Pass::backward || given.dim(axis::length) > 1) return operand(slot::bias);
    return b_.repeated_operand(slot::bias, given, axis::length, attention_.q.dim(axis::length));
  }

  /// Scaled, with the bias and the padding mask.
  Value scores(const Value& q, const Value& kt, const Value& scale) {
    Value s = multiply(b_.matmul(q, kt, {.m = queries_, .n = keys_}), scale);
    if (attention_.bias) s = b_.binary(CUDNN_POINTWISE_ADD, s, bias());
    if (!attention_.features.padding) return s;
    const Value row = b_.index(s, 2, CUDNN_DATA_INT32);
    const Value column = b_.index(s, 3, CUDNN_DATA_INT32);
    const Value is_query = b_.test(CUDNN_POINTWISE_CMP_LT, row, *queries_);
    const Value is_key = b_.test(CUDNN_POINTWISE_CMP_LT, column, *keys_);
    return b_.mask(s, b_.test(CUDNN_POINTWISE_LOGICAL_AND, is_query, is_key));
  }

  Value causal(const Value& s) {
    if (attention_.options.causal == Causal::none) return s;
    Value last_key = b_.index(s, 2, CUDNN_DATA_FLOAT);
    const Value column = b_.index(s, 3, CUDNN_DATA_FLOAT);
    if (attention_.options.causal == Causal::bottom_right) {
      last_key = b_.binary(CUDNN_POINTWISE_SUB, b_.binary(CUDNN_POINTWISE_ADD, last_key, *keys_), *queries_);
    }
    return b_.mask(s, b_.test(CUDNN_POINTWISE_CMP_GE, last_key, column));
  }

  Value dropout_mask() {
    Dims<4> dims = to_dims<4>(attention_.q.dims());
    dims[3] = attention_.k.dim(axis::length);
    const Value seed = operand(slot::seed);
    return b_.bernoulli(dims, kept(), seed, operand(slot::offset));
  }

  /// weights' x, summed also over the query heads that share a head of the result.
  void sum_over_queries(const Value& weights, const Value& x, std::size_t result_slot) {
    const Value result = operand(result_slot);
    const Value by_key = b_.transpose(weights, type_);
    Dims<4> dims = to_dims<4>(result.layout.dims());
    const bool grouped = dims[axis::heads] != x.layout.dim(axis::heads);
    dims[axis::heads] = x.layout.dim(axis::heads);
    const Value product =
        b_.matmul(by_key, x, {.m = keys_, .k = queries_}, grouped ? b_.intermediate(type_, dims) : result);
    if (grouped) b_.reduce(CUDNN_REDUCE_TENSOR_ADD, product, result);
  }

  const Kernel& kernel_;
  const Attention& attention_;
  cudnnDataType_t type_;
  Builder b_;
  MaybeValue queries_;
  MaybeValue keys_;
};

}  // namespace

backend::Graph lower(const Kernel& kernel) {
  return kernel.pass == Pass::backward ? Lowering{kernel}.backward() : Lowering{kernel}.forward();
}

}  // namespace cudnnxx::detail::attention
