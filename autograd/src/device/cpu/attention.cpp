// Attention a head at a time, so that only one head's scores exist on each thread.
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "base/layout.hpp"
#include "device/attention_call.hpp"
#include "device/cpu.hpp"
#include "device/cpu/blas.hpp"
#include "device/cpu/strided.hpp"
#include "device/storage.hpp"

namespace autograd::detail::cpu {
namespace {

using AttentionPass = AttentionCall::Pass;

/// One head of an array as a packed matrix.
template <class T>
class Head {
 public:
  Head(const AttentionCall::Problem& problem, const AttentionCall::Array& array, std::int64_t batch, std::int64_t head)
      : stored_{kernel_type(problem.dtype),
                (batch % array.sizes[0] * array.strides[0]) + (head % array.sizes[1] * array.strides[1]),
                array.sizes[2], array.sizes[3], array.strides[2]},
        values_(stored_.rows * stored_.columns) {}

  Head read(const void* array) && {
    stored_.read(array, values_.data());
    return std::move(*this);
  }
  void write(void* array) const { stored_.write(array, values_.data()); }

  [[nodiscard]] const T* row(std::int64_t i) const { return &values_[i % stored_.rows * stored_.columns]; }
  [[nodiscard]] Matrix<T> matrix(bool transposed = false) const { return {row(0), stored_.columns, transposed}; }

  /// Adds a b, where `inner` is the size that they share.
  void add_product(Matrix<T> a, Matrix<T> b, std::int64_t inner) {
    gemm(stored_.rows, stored_.columns, inner, a, b, values_.data(), stored_.columns, true);
  }

 private:
  Strided stored_;
  std::vector<T> values_;
};

/// The (queries, keys) weights of one head. They are cheap to normalise again, so the backward pass does.
template <class T>
void fill_weights(std::span<T> weights, const AttentionCall& call, const Head<T>& q, const Head<T>& k,
                  std::int64_t batch, std::int64_t head) {
  const AttentionCall::Problem& p = call.problem;
  const std::int64_t queries = p.q.sizes[2];
  const std::int64_t keys = p.k.sizes[2];
  gemm(queries, keys, p.q.sizes[3], q.matrix(), k.matrix(true), weights.data(), keys);
  for (T& score : weights) score *= static_cast<T>(p.scale);
  if (p.has_bias) {
    const Head<T> bias = Head<T>{p, p.bias, batch, head}.read(call.bias);
    for (std::int64_t i = 0; i < queries; ++i) {
      std::transform(bias.row(i), bias.row(i) + keys, &weights[i * keys], &weights[i * keys], std::plus{});
    }
  }

  for (std::int64_t i = 0; i < queries; ++i) {
    T* const row = &weights[i * keys];
    const std::int64_t seen = p.causal ? std::min(i + 1, keys) : keys;
    // The bound makes a row of minus infinity give weights of zero.
    const T top = std::max(*std::max_element(row, row + seen), std::numeric_limits<T>::lowest());
    double sum = 0;
    for (std::int64_t j = 0; j < seen; ++j) sum += row[j] = std::exp(row[j] - top);
    const auto factor = static_cast<T>(sum == 0 ? 0 : 1 / sum);
    for (std::int64_t j = 0; j < keys; ++j) row[j] = j < seen ? row[j] * factor : 0;
    if (p.pass == AttentionPass::training) {
      static_cast<T*>(call.log_sum_exp)[(((batch * p.q.sizes[1]) + head) * queries) + i] =
          sum == 0 ? top : top + static_cast<T>(std::log(sum));
    }
  }
}

/// The gradient of the unscaled scores.
template <class T>
void fill_score_gradients(std::span<T> grads, const AttentionCall::Problem& p, std::span<T> weights, const Head<T>& dy,
                          const Head<T>& v) {
  const std::int64_t keys = p.k.sizes[2];
  gemm(p.q.sizes[2], keys, p.v.sizes[3], dy.matrix(), v.matrix(true), grads.data(), keys);
  for (std::int64_t first = 0; first < std::ssize(grads); first += keys) {
    T mean = 0;
    for (std::int64_t j = first; j < first + keys; ++j) mean += weights[j] * grads[j];
    for (std::int64_t j = first; j < first + keys; ++j) {
      grads[j] = weights[j] * (grads[j] - mean) * static_cast<T>(p.scale);
    }
  }
}

/// All the query heads that share one head of keys and values. `scores` has room for the weights, and in the backward
/// pass for their gradient too.
template <class T>
void attend(const AttentionCall& call, std::int64_t batch, std::int64_t shared, void* scores) {
  const AttentionCall::Problem& p = call.problem;
  const std::int64_t queries = p.q.sizes[2];
  const std::int64_t keys = p.k.sizes[2];
  const std::int64_t group = p.q.sizes[1] / p.k.sizes[1];
  const Head<T> k = Head<T>{p, p.k, batch, shared}.read(call.k);
  const Head<T> v = Head<T>{p, p.v, batch, shared}.read(call.v);
  Head<T> dk{p, p.k, batch, shared};
  Head<T> dv{p, p.v, batch, shared};
  const std::span<T> weights(static_cast<T*>(scores), queries * keys);

  for (std::int64_t head = shared * group; head < (shared + 1) * group; ++head) {
    const Head<T> q = Head<T>{p, p.q, batch, head}.read(call.q);
    fill_weights(weights, call, q, k, batch, head);
    if (p.pass != AttentionPass::backward) {
      Head<T> y{p, p.y, batch, head};
      y.add_product({weights.data(), keys}, v.matrix(), keys);
      y.write(call.y);
      continue;
    }
    const Head<T> dy = Head<T>{p, p.y, batch, head}.read(call.dy);
    const std::span<T> dscores(weights.data() + weights.size(), weights.size());
    fill_score_gradients(dscores, p, weights, dy, v);
    dv.add_product({weights.data(), keys, true}, dy.matrix(), queries);
    dk.add_product({dscores.data(), keys, true}, q.matrix(), queries);
    Head<T> dq{p, p.q, batch, head};
    dq.add_product({dscores.data(), keys}, k.matrix(), keys);
    dq.write(call.dq);
  }
  if (p.pass != AttentionPass::backward) return;
  dk.write(call.dk);
  dv.write(call.dv);
}

}  // namespace

template <>
void run(const AttentionCall& call) {
  const AttentionCall::Problem& p = call.problem;
  if (call.supported != nullptr) {
    *call.supported = p.dropout == 0 && !p.learns_bias;
    return;
  }
  require_blas_sizes("scaled_dot_product_attention", {p.q.sizes[2], p.k.sizes[2], p.q.sizes[3], p.v.sizes[3]});
  const std::int64_t heads = p.k.sizes[1];
  const std::int64_t tasks = p.k.sizes[0] * heads;
  const std::int64_t queries = p.q.sizes[2];
  const std::int64_t keys = p.k.sizes[2];
  const std::int64_t threads =
      tasks * queries * keys > parallel_grain ? std::min<std::int64_t>(tasks, omp_get_max_threads()) : 1;
  // The scores can be far larger than the operands, and an exception inside the threads would end the process.
  const std::int64_t arrays = p.pass == AttentionPass::backward ? 2 : 1;
  const std::int64_t bytes_each =
      dense({arrays, queries, keys}, p.dtype, {}).numel() * element_size(compute_type(p.dtype));
  const std::shared_ptr<Storage> scores = allocate(threads * bytes_each, Device::cpu());
  const SerialBlas serial;
#pragma omp parallel for schedule(static) num_threads(threads)
  for (std::int64_t task = 0; task < tasks; ++task) {
    void* const own = static_cast<char*>(scores->data()) + (omp_get_thread_num() * bytes_each);
    (p.dtype == float64 ? attend<double> : attend<float>)(call, task / heads, task % heads, own);
  }
}

}  // namespace autograd::detail::cpu
