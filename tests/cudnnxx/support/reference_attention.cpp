#include "reference_attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace testing {

namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

struct Query {
  std::int64_t sequence;
  std::int64_t head;
  std::int64_t position;
};

class Reference {
 public:
  Reference(const cx::AttentionOptions& options, const AttentionInputs& inputs)
      : options_{options},
        in_{inputs},
        heads_{inputs.q.dims[1]},
        keys_{inputs.k.dims[2]},
        scale_{options.scale.value_or(1 / std::sqrt(inputs.q.dims[3]))},
        out_{HostTensor{inputs.dy.dims}, HostTensor{{inputs.q.dims[0], heads_, inputs.q.dims[2], 1}, hidden},
             HostTensor{inputs.q.dims}, HostTensor{inputs.k.dims}, HostTensor{inputs.v.dims}} {
    if (inputs.bias) out_.dbias.emplace(inputs.bias->dims);
  }

  AttentionResults run() {
    for (std::int64_t b = 0; b < in_.q.dims[0]; ++b) {
      for (std::int64_t h = 0; h < heads_; ++h) {
        for (std::int64_t i = 0; i < in_.q.dims[2]; ++i) add({b, h, i});
      }
    }
    return out_;
  }

 private:
  /// The vector at `position` that this query's head uses, which a size of 1 or grouped heads share.
  template <class Tensor>
  auto row(Tensor& tensor, const Query& query, std::int64_t position) const {
    const Shape& d = tensor.dims;
    const std::int64_t head = query.head / (heads_ / d[1]);
    return std::span{tensor.values}.subspan(((query.sequence % d[0] * d[1] + head) * d[2] + position % d[2]) * d[3],
                                            d[3]);
  }

  static double dot(std::span<const double> a, std::span<const double> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }
  static void accumulate(std::span<double> sum, double factor, std::span<const double> x) {
    for (std::size_t i = 0; i < x.size(); ++i) sum[i] += factor * x[i];
  }

  [[nodiscard]] std::vector<double> scores(const Query& query) const {
    const std::int64_t i = query.position;
    const std::int64_t queries = in_.q_lengths.empty() ? in_.q.dims[2] : in_.q_lengths[query.sequence];
    std::int64_t visible = in_.kv_lengths.empty() ? keys_ : in_.kv_lengths[query.sequence];
    if (options_.causal == cx::Causal::top_left) visible = std::min(visible, i + 1);
    if (options_.causal == cx::Causal::bottom_right) visible -= queries - 1 - i;
    std::vector<double> s;
    for (std::int64_t j = 0; j < visible && i < queries; ++j) {
      s.push_back(scale_ * dot(row(in_.q, query, i), row(in_.k, query, j)) +
                  (in_.bias ? row(*in_.bias, query, i)[j] : 0));
    }
    return s;
  }

  void add(const Query& query) {
    const std::int64_t i = query.position;
    std::vector<double> p = scores(query);
    const double largest = p.empty() ? hidden : std::ranges::max(p);
    if (largest == hidden) return;
    double sum = 0;
    for (double& value : p) sum += value = std::exp(value - largest);
    for (double& value : p) value /= sum;
    row(out_.log_sum_exp, query, i)[0] = largest + std::log(sum);

    const auto dy = row(in_.dy, query, i);
    std::vector<double> dp(p.size());
    for (std::int64_t j = 0; j < std::ssize(p); ++j) {
      const double factor = in_.kept ? (row(*in_.kept, query, i)[j] != 0) / (1 - options_.dropout) : 1;
      accumulate(row(out_.y, query, i), factor * p[j], row(in_.v, query, j));
      accumulate(row(out_.dv, query, j), factor * p[j], dy);
      dp[j] = factor * dot(dy, row(in_.v, query, j));
    }
    const double mean = dot(p, dp);
    for (std::int64_t j = 0; j < std::ssize(p); ++j) {
      const double ds = p[j] * (dp[j] - mean);
      accumulate(row(out_.dq, query, i), scale_ * ds, row(in_.k, query, j));
      accumulate(row(out_.dk, query, j), scale_ * ds, row(in_.q, query, i));
      if (out_.dbias) row(*out_.dbias, query, i)[j] += ds;
    }
  }

  const cx::AttentionOptions& options_;
  const AttentionInputs& in_;
  std::int64_t heads_;
  std::int64_t keys_;
  double scale_;
  AttentionResults out_;
};

}  // namespace

AttentionInputs random_inputs(const cx::detail::Attention& attention) {
  const auto like = [](const cx::detail::Layout& layout) {
    return random({layout.dims().begin(), layout.dims().end()}, layout.type(), -2, 2);
  };
  AttentionInputs inputs{like(attention.q), like(attention.k), like(attention.v), like(attention.output())};
  if (attention.bias) inputs.bias = like(*attention.bias);
  return inputs;
}

AttentionResults attend(const cx::AttentionOptions& options, const AttentionInputs& inputs) {
  return Reference{options, inputs}.run();
}

}  // namespace testing
