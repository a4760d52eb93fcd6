#include "reference_attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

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
        sequences_{
            inputs.sequences.value_or(cx::AttentionSequences<>{inputs.q.dims[0], inputs.q.dims[2], inputs.k.dims[2]})},
        scale_{options.scale.value_or(1 / std::sqrt(inputs.q.dims[3]))},
        out_{HostTensor{inputs.dy.dims}, HostTensor{{sequences_.count, heads_, sequences_.max_queries, 1}, hidden},
             HostTensor{inputs.q.dims}, HostTensor{inputs.k.dims}, HostTensor{inputs.v.dims}} {
    if (inputs.bias) out_.dbias.emplace(inputs.bias->dims);
    if (inputs.sinks) out_.dsinks.emplace(inputs.sinks->dims);
  }

  AttentionResults run() {
    for (std::int64_t b = 0; b < sequences_.count; ++b) {
      for (std::int64_t h = 0; h < heads_; ++h) {
        for (std::int64_t i = 0; i < queries_of(b); ++i) add({b, h, i});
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

  /// The same for a tensor that is laid out as q is, and for one that is laid out as k is.
  template <class Tensor>
  auto query_row(Tensor& tensor, const Query& query) const {
    return row(tensor, query, query.position + (in_.q_offsets.empty() ? 0 : in_.q_offsets[query.sequence]));
  }
  template <class Tensor>
  auto key_row(Tensor& tensor, const Query& query, std::int64_t key) const {
    if (in_.page_table.empty()) {
      return row(tensor, query, key + (in_.kv_offsets.empty() ? 0 : in_.kv_offsets[query.sequence]));
    }
    const std::int64_t pages = std::ssize(in_.page_table) / sequences_.count;
    return row(tensor, {in_.page_table[query.sequence * pages + key / tensor.dims[2]], query.head}, key);
  }

  static std::int64_t length(std::int64_t sequence, const std::vector<std::int32_t>& lengths,
                             const std::vector<std::int32_t>& offsets, std::int64_t most) {
    if (!offsets.empty()) return std::min<std::int64_t>(offsets[sequence + 1] - offsets[sequence], most);
    return lengths.empty() ? most : lengths[sequence];
  }
  [[nodiscard]] std::int64_t queries_of(std::int64_t sequence) const {
    return length(sequence, in_.q_lengths, in_.q_offsets, sequences_.max_queries);
  }

  static double dot(std::span<const double> a, std::span<const double> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }
  static void accumulate(std::span<double> sum, double factor, std::span<const double> x) {
    for (std::size_t i = 0; i < x.size(); ++i) sum[i] += factor * x[i];
  }

  [[nodiscard]] double capped(const Query& query, std::int64_t key) const {
    const double s = scale_ * dot(query_row(in_.q, query), key_row(in_.k, query, key));
    return options_.soft_cap ? *options_.soft_cap * std::tanh(s / *options_.soft_cap) : s;
  }

  [[nodiscard]] std::vector<double> scores(const Query& query) const {
    const std::int64_t i = query.position;
    const std::int64_t keys = length(query.sequence, in_.kv_lengths, in_.kv_offsets, sequences_.max_keys);
    std::int64_t end = keys;
    if (options_.causal == cx::Causal::top_left) end = i + 1;
    if (options_.causal == cx::Causal::bottom_right) end -= queries_of(query.sequence) - 1 - i;
    std::vector<double> s;
    for (std::int64_t j = 0; j < std::min(end, keys); ++j) {
      const bool is_past = options_.window && j < end - *options_.window;
      s.push_back(is_past ? hidden : capped(query, j) + (in_.bias ? row(*in_.bias, query, i)[j] : 0));
    }
    return s;
  }

  void add(const Query& query) {
    const std::int64_t i = query.position;
    std::vector<double> p = scores(query);
    const double largest = p.empty() ? hidden : std::ranges::max(p);
    if (largest == hidden) return;
    const double sunk = in_.sinks ? std::exp((*in_.sinks)[query.head] - largest) : 0;
    double sum = sunk;
    for (double& value : p) sum += value = std::exp(value - largest);
    for (double& value : p) value /= sum;
    row(out_.log_sum_exp, query, i)[0] = largest + std::log(sum);

    const auto dy = query_row(in_.dy, query);
    std::vector<double> dp(p.size());
    for (std::int64_t j = 0; j < std::ssize(p); ++j) {
      const double factor = in_.kept ? (row(*in_.kept, query, i)[j] != 0) / (1 - options_.dropout) : 1;
      accumulate(query_row(out_.y, query), factor * p[j], key_row(in_.v, query, j));
      accumulate(key_row(out_.dv, query, j), factor * p[j], dy);
      dp[j] = factor * dot(dy, key_row(in_.v, query, j));
    }
    const double mean = dot(p, dp);
    if (out_.dsinks) (*out_.dsinks)[query.head] -= sunk / sum * mean;
    for (std::int64_t j = 0; j < std::ssize(p); ++j) {
      double ds = p[j] * (dp[j] - mean);
      if (out_.dbias) row(*out_.dbias, query, i)[j] += ds;
      if (options_.soft_cap) ds *= 1 - std::pow(capped(query, j) / *options_.soft_cap, 2);
      accumulate(query_row(out_.dq, query), scale_ * ds, key_row(in_.k, query, j));
      accumulate(key_row(out_.dk, query, j), scale_ * ds, query_row(in_.q, query));
    }
  }

  const cx::AttentionOptions& options_;
  const AttentionInputs& in_;
  std::int64_t heads_;
  cx::detail::SequenceLimits sequences_;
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
  if (attention.features.sinks) inputs.sinks = random({1, attention.q.dim(1), 1, 1}, CUDNN_DATA_FLOAT, 0, 7);
  inputs.sequences = attention.sequences;
  if (attention.features.paged) {
    inputs.page_table.resize(attention.page_table().size());
    std::mt19937 engine{inputs.page_table.size()};
    for (std::int32_t& page : inputs.page_table) page = static_cast<std::int32_t>(engine() % attention.k.dim(0));
  }
  return inputs;
}

AttentionResults attend(const cx::AttentionOptions& options, const AttentionInputs& inputs) {
  return Reference{options, inputs}.run();
}

}  // namespace testing
