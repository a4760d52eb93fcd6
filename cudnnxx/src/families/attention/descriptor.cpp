// Attention's layouts, and the rules that tie its shapes together.

#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "base/errors.hpp"
#include "families/attention/passes.hpp"

namespace cudnnxx::detail {

namespace axis = attention::axis;

namespace {

std::array<std::int64_t, 4> with(Ints dims, int changed, std::int64_t value) {
  std::array<std::int64_t, 4> result = to_dims<4>(dims);
  result[changed] = value;
  return result;
}

void validate_bias(const Layout& bias, const Layout& q, const Layout& k) {
  const std::array scores = with(q.dims(), 3, k.dim(axis::length));
  bool fits = bias.dim(3) == scores[3];
  for (int i = 0; i < 3; ++i) fits = fits && (bias.dim(i) == scores[i] || bias.dim(i) == 1);
  require(
      fits,
      "attention's bias must have the scores' shape {}, or 1 for the batch, the heads or the queries, but it has {}",
      scores, bias.dims());
}

void validate_options(const AttentionOptions& options, AttentionFeatures features) {
  require(options.causal >= Causal::none && options.causal <= Causal::bottom_right,
          "attention's causal mask must be one of Causal's values, but it is {}", static_cast<int>(options.causal));
  const double scale = options.scale.value_or(1);
  require(std::isfinite(static_cast<float>(scale)), "attention's scale must be a finite float, but it is {}", scale);
  require(options.dropout >= 0 && options.dropout < 1,
          "attention's dropout must be at least 0 and below 1, but it is {}", options.dropout);
  require(options.dropout == 0 || features.dropout,
          "a dropout of {} needs a seed, so the attention's type needs AttentionFeatures{{.dropout = true}}",
          options.dropout);
  require(options.window.value_or(1) >= 1, "attention's window must be at least 1, but it is {}",
          options.window.value_or(1));
  require(!options.window || options.causal != Causal::none, "attention's window needs a causal mask, where it ends");
  const double cap = options.soft_cap.value_or(1);
  require(cap > 0 && std::isnormal(static_cast<float>(cap)),
          "attention's soft cap must be a finite float above 0, but it is {}", cap);
}

void validate_range(const SequenceLimits& limits) {
  const auto [count, queries, keys] = limits;
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
  require(std::min({count, queries, keys}) >= 1 && std::max({count, queries, keys}) <= most,
          "the count and the limits of attention's sequences must be from 1 to {}, but they are {}, {} and {}", most,
          count, queries, keys);
}

void validate_limits(const Attention& a) {
  const auto [count, queries, keys] = *a.options.limits;
  validate_range(*a.options.limits);
  require(a.q.dim(axis::batch) <= count && a.q.dim(axis::length) <= queries && a.k.dim(axis::length) <= keys,
          "q {} and k {} exceed attention's limits of {} sequences, {} queries and {} keys", a.q.dims(), a.k.dims(),
          count, queries, keys);
  require(!a.bias && !a.sequences && !a.features.padding && !a.features.sinks && !is_float8(a.q.type()),
          "an attention with limits is of a half type, and has no feature but dropout");
  for (const Layout& x : {a.q, a.k, a.v, a.output()}) {
    const bool is_even = x.dim(axis::batch) == 1 || x.dim(axis::length) == 1 ||
                         x.strides()[axis::batch] == x.dim(axis::length) * x.strides()[axis::length];
    require(is_even && attention::is_tokens_first(x),
            "with limits, attention's tensors must be tokens first with no gap between sequences, but one is {}",
            x.to_string());
  }
}

void validate_sequences(const Attention& a) {
  const auto [count, queries, keys] = *a.sequences;
  validate_range(*a.sequences);
  if (a.features.ragged) {
    require(a.q.dim(axis::batch) == 1,
            "a ragged q must have a batch of 1, with the tokens of all sequences as its length, but it is {}",
            a.q.dims());
  } else {
    require(a.q.dim(axis::batch) == count && a.q.dim(axis::length) == queries,
            "unless it is ragged, q must have the sequences' count {} as its batch and their max_queries {} as its "
            "length, but it is {}",
            count, queries, a.q.dims());
  }
}

}  // namespace

Layout heads_first(cudnnDataType_t type, Ints dims) {
  const Layout whole{type, Order::channels_first, dims, Alignment{}};
  return {type, dims, whole.strides(), Alignment{}};
}

Layout tokens_first(cudnnDataType_t type, Ints dims, std::int64_t other_heads) {
  static_cast<void>(heads_first(type, dims));  // so that an error shows the dimensions as they were given
  const std::array stored{dims[axis::batch], dims[axis::length], dims[axis::heads] + other_heads,
                          dims[axis::head_size]};
  const Layout whole = heads_first(type, stored);
  const Ints strides = whole.strides();
  return {type, dims, std::array{strides[0], strides[2], strides[1], strides[3]}, Alignment{}};
}

std::array<Layout, 2> packed_qkv(cudnnDataType_t type, Ints dims, std::int64_t kv_heads) {
  const Layout kv = heads_first(type, with(dims, axis::heads, kv_heads));
  require(kv_heads <= dims[axis::heads], "{} key heads are more than the {} query heads", kv_heads, dims[axis::heads]);
  static_cast<void>(heads_first(CUDNN_DATA_DOUBLE, dims));  // or the sums of heads below could overflow
  return {tokens_first(type, dims, 2 * kv_heads), tokens_first(type, kv.dims(), dims[axis::heads] + kv_heads)};
}

void Attention::validate() const {
  const auto agree = [&](bool condition, std::string_view rule) {
    require(condition, "in attention, {}; but as batch, heads, length and head size, q is {}, k is {} and v is {}",
            rule, q.dims(), k.dims(), v.dims());
  };
  require(sequences.has_value() == (features.paged || features.ragged),
          "an attention has sequences if it is paged or ragged, and only then");
  if (sequences) validate_sequences(*this);
  if (features.paged) {
    agree(v.dim(axis::batch) == k.dim(axis::batch), "k and v must have the same number of pages");
  } else {
    agree(k.dim(axis::batch) == q.dim(axis::batch) && v.dim(axis::batch) == q.dim(axis::batch),
          "q, k and v must have the same batch");
  }
  agree(k.dim(axis::head_size) == q.dim(axis::head_size), "q and k must have the same head size");
  agree(v.dim(axis::length) == k.dim(axis::length), "k and v must have the same length");
  agree(q.dim(axis::heads) % k.dim(axis::heads) == 0 && q.dim(axis::heads) % v.dim(axis::heads) == 0,
        "the heads of q must be a multiple of those of k and of v");
  if (bias) validate_bias(*bias, q, k);
  const Layout expected = heads_first(q.type(), with(q.dims(), axis::head_size, v.dim(axis::head_size)));
  if (strided_output) {
    require(to_dims<4>(strided_output->dims()) == to_dims<4>(expected.dims()),
            "attention's output must have the shape {}, but it has {}", expected.dims(), strided_output->dims());
  }
  validate_options(options, features);
  if (options.limits) validate_limits(*this);
}

Layout Attention::output() const {
  if (strided_output) return *strided_output;
  const std::array dims = with(q.dims(), axis::head_size, v.dim(axis::head_size));
  return q.strides()[axis::length] > q.strides()[axis::heads] ? tokens_first(q.type(), dims, 0)
                                                              : heads_first(q.type(), dims);
}

Layout Attention::log_sum_exp() const {
  if (!sequences) return heads_first(CUDNN_DATA_FLOAT, with(q.dims(), axis::head_size, 1));
  return heads_first(CUDNN_DATA_FLOAT, Dims<4>{sequences->count, q.dim(axis::heads), sequences->max_queries, 1});
}

Layout Attention::page_table() const {
  const std::int64_t pages = (sequences->max_keys - 1) / k.dim(axis::length) + 1;
  return {CUDNN_DATA_INT32, Dims<4>{sequences->count, 1, pages, 1}, Dims<4>{pages, pages, 1, 1},
          Alignment{sizeof(std::int32_t)}};
}

double Attention::scale() const noexcept {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(q.dim(axis::head_size))));
}

std::string Attention::to_string() const {
  constexpr std::array masks{"", "causal ", "bottom-right causal "};
  std::string text = fmt::format("{}attention of q {}, k {}, v {} to y {}, scale {}",
                                 masks.at(static_cast<std::size_t>(options.causal)), q.to_string(), k.to_string(),
                                 v.to_string(), output().to_string(), scale());
  if (bias) text += fmt::format(", bias {}{}", bias->to_string(), features.bias_gradient ? " with its gradient" : "");
  if (features.padding) text += ", padded";
  if (features.dropout) text += fmt::format(", dropout {}", options.dropout);
  if (options.window) text += fmt::format(", window {}", *options.window);
  if (options.soft_cap) text += fmt::format(", soft cap {}", *options.soft_cap);
  if (features.sinks) text += ", with sinks";
  if (features.paged) text += ", paged";
  if (features.ragged) text += ", ragged";
  if (const auto limits = sequences ? sequences : options.limits) {
    text += fmt::format(", {} sequences of up to {} queries and {} keys", limits->count, limits->max_queries,
                        limits->max_keys);
  }
  return text;
}

}  // namespace cudnnxx::detail
