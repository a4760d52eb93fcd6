#pragma once

#include <optional>

#include <cudnnxx/attention/tensors.hpp>
#include <cudnnxx/rules.hpp>

namespace cudnnxx {

/// Which keys a query may see. The two masks differ only if there are more keys than queries, or fewer.
enum class Causal {
  none,          ///< all of them
  top_left,      ///< query i sees keys 0 to i; PyTorch's `is_causal`
  bottom_right,  ///< the last query sees every key, and each earlier one a key less, as when decoding with a cache
};

/// The parts of an attention that bring operands of their own. They are in its type, so that leaving out such an
/// operand, or giving one too many, does not compile.
struct AttentionFeatures {
  bool bias = false;           ///< `bias` is added to the scaled scores
  bool bias_gradient = false;  ///< the backward pass writes `dbias`
  bool padding = false;        ///< `q_lengths` and `kv_lengths` say how much of each sequence counts
  bool dropout = false;        ///< `seed` and `offset` decide which weights are dropped
  bool sinks = false;          ///< each head's softmax has one more score, from `sinks`, whose weight goes to no value
  bool paged = false;          ///< k and v are pools of pages, and `page_table` lists those of each sequence
  bool ragged = false;         ///< sequences lie end to end, and start where `q_offsets` and `kv_offsets` say
};

/// The sequences of a paged or ragged attention, whose tensors' shapes do not give them. One plan serves all lengths up
/// to the limits, 0 among them. Name it as `AttentionSequences<>`: it is a template only so that leaving out a field
/// does not compile.
template <int Rank = 4>
struct AttentionSequences {
  std::int64_t count = detail::required_dimension<Rank>();
  std::int64_t max_queries = detail::required_dimension<Rank>();
  std::int64_t max_keys = detail::required_dimension<Rank>();
};

namespace detail {

/// AttentionSequences for a std::optional, which asks whether its value can be made of nothing.
struct SequenceLimits {
  template <int Rank>
  SequenceLimits(const AttentionSequences<Rank>& given)
      : count(given.count), max_queries(given.max_queries), max_keys(given.max_keys) {}

  std::int64_t count;
  std::int64_t max_queries;
  std::int64_t max_keys;
};

}  // namespace detail

/// The parts of an attention that need no operand.
struct AttentionOptions {
  Causal causal = Causal::none;
  /// Multiplies the scores. By default 1 / sqrt(the queries' head size).
  std::optional<double> scale;
  /// The chance that training drops a weight, from 0 to below 1. Needs `AttentionFeatures::dropout` unless it is 0.
  double dropout = 0;
  /// A sliding window: of the keys that the causal mask leaves a query, it sees only this many, the last ones.
  std::optional<std::int64_t> window;
  /// Bounds each scaled score s, before the bias, to soft_cap * tanh(s / soft_cap).
  std::optional<double> soft_cap;
  /// `AttentionSequences` that the batch and the lengths are within. Through a `PlanCache`, the inference plans of all
  /// shapes with the same limits then share a kernel, which runs somewhat slower. The tensors must be tokens first,
  /// with no gap between sequences, and of a half type; and the attention has no feature but dropout.
  std::optional<detail::SequenceLimits> limits;
};

namespace detail {

/// An attention as run-time values.
struct Attention {
  Layout q;
  Layout k;
  Layout v;
  std::optional<Layout> bias;
  std::optional<Layout> strided_output;
  AttentionFeatures features;
  AttentionOptions options;
  std::optional<SequenceLimits> sequences;

  /// Throws `InvalidArgument` unless the shapes agree and the options are in range.
  void validate() const;
  [[nodiscard]] Layout output() const;
  [[nodiscard]] Layout log_sum_exp() const;
  [[nodiscard]] Layout page_table() const;
  [[nodiscard]] double scale() const noexcept;
  [[nodiscard]] std::string to_string() const;
};

template <class T, class Descriptor>
const Layout& attention_layout(const Descriptor& tensor) noexcept {
  static_assert(std::same_as<typename Descriptor::ElementType, T>,
                "cudnnxx: every tensor of an attention must have its element type");
  static_assert(rules::AttentionFormat<typename Descriptor::FormatType>,
                "cudnnxx: attention takes Strided<4> tensors, such as heads_first and tokens_first give");
  return layout_of(tensor);
}

}  // namespace detail

/// y = dropout(softmax(scale * q k' + bias + masks)) v, for each head. All three passes are planned from it, so they
/// cannot disagree. Each gradient is laid out as its tensor is. Needs no GPU.
///
/// k and v have one length. Each may have fewer heads than q, by a whole factor: neighbouring query heads then share
/// one. v may have another head size than q and k. Constructors throw `InvalidArgument` if the shapes disagree or an
/// option is out of range.
///
/// Ragged tensors have a batch of 1, and their length is the room for the tokens of all sequences. With paging, the
/// batch of k and v is the pages of the pool, and their length is the tokens of a page. With both, only q and y are
/// ragged.
template <class T, AttentionFeatures Features = AttentionFeatures{}>
class AttentionDescriptor {
  static_assert(rules::AttentionType<T>, "cudnnxx: attention takes half or bfloat16 data, or FP8");
  static_assert(Features.bias || !Features.bias_gradient, "cudnnxx: the bias_gradient feature needs the bias feature");
  static constexpr bool has_sequences = Features.paged || Features.ragged;
  static_assert(!has_sequences || !(Features.bias || Features.dropout),
                "cudnnxx: a paged or ragged attention takes no bias and no dropout");
  static_assert(!has_sequences || !Features.padding,
                "cudnnxx: a paged or ragged attention has its lengths without the padding feature");
  static_assert(!Float8<T> || !(has_sequences || Features.bias || Features.dropout || Features.sinks),
                "cudnnxx: attention in FP8 takes no feature but padding");

 public:
  /// Without the bias, paged and ragged features.
  template <class Q, class QF, class K, class KF, class V, class VF>
  AttentionDescriptor(const TensorDescriptor<Q, QF>& q, const TensorDescriptor<K, KF>& k,
                      const TensorDescriptor<V, VF>& v, const AttentionOptions& options = {},
                      Location where = Location::current())
      : AttentionDescriptor{q, k, v, std::nullopt, std::nullopt, options, where} {
    static_assert(!Features.bias, "cudnnxx: an attention with the bias feature needs the bias's descriptor");
    static_assert(!has_sequences, "cudnnxx: a paged or ragged attention needs its AttentionSequences");
  }

  /// With the paged feature, the ragged one, or both.
  template <class Q, class QF, class K, class KF, class V, class VF, int Rank>
  AttentionDescriptor(const TensorDescriptor<Q, QF>& q, const TensorDescriptor<K, KF>& k,
                      const TensorDescriptor<V, VF>& v, const AttentionSequences<Rank>& sequences,
                      const AttentionOptions& options = {}, Location where = Location::current())
      : AttentionDescriptor{q, k, v, std::nullopt, sequences, options, where} {
    static_assert(has_sequences, "cudnnxx: only a paged or ragged attention takes AttentionSequences");
  }

  /// With the bias feature; `attention_bias` makes the usual descriptor for it.
  template <class Q, class QF, class K, class KF, class V, class VF, class B, class BF>
  AttentionDescriptor(const TensorDescriptor<Q, QF>& q, const TensorDescriptor<K, KF>& k,
                      const TensorDescriptor<V, VF>& v, const TensorDescriptor<B, BF>& bias,
                      const AttentionOptions& options = {}, Location where = Location::current())
      : AttentionDescriptor{q, k, v, detail::attention_layout<T>(bias), std::nullopt, options, where} {
    static_assert(Features.bias, "cudnnxx: only an attention with the bias feature takes a bias");
  }

  /// The same attention with y and dy laid out as `output`. Throws `InvalidArgument` if that has another shape.
  template <class Y, class YF>
  [[nodiscard]] AttentionDescriptor with_output(const TensorDescriptor<Y, YF>& output,
                                                Location where = Location::current()) const {
    AttentionDescriptor result = *this;
    result.erased_.strided_output = detail::attention_layout<T>(output);
    detail::at(where, [&] { result.erased_.validate(); });
    return result;
  }

  /// y and dy: q's shape with v's head size. Unless `with_output` says otherwise they are packed, tokens first if q's
  /// tokens lie further apart than its heads, else heads first.
  [[nodiscard]] AttentionTensor<T> output(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::Access::make<AttentionTensor<T>>(erased_.output()); });
  }
  /// What training saves for the backward pass: one float for each query of each head, packed heads first. If
  /// q is ragged, each sequence has room for `max_queries`.
  [[nodiscard]] AttentionTensor<float> log_sum_exp(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::Access::make<AttentionTensor<float>>(erased_.log_sum_exp()); });
  }
  /// One packed row for each sequence, with the pages that `max_keys` need.
  [[nodiscard]] AttentionTensor<std::int32_t> page_table(Location where = Location::current()) const {
    static_assert(Features.paged, "cudnnxx: only a paged attention has a page table");
    return detail::at(where, [&] { return detail::Access::make<AttentionTensor<std::int32_t>>(erased_.page_table()); });
  }
  /// `offset` is a position in the random stream of `seed`, and a run uses this many positions from there on. For an
  /// independent mask, add this much to the offset or change the seed.
  [[nodiscard]] std::int64_t offset_step() const noexcept { return 32 * erased_.q.dim(0) * erased_.q.dim(1); }
  [[nodiscard]] const AttentionOptions& options() const noexcept { return erased_.options; }
  /// The one in the options, or the default.
  [[nodiscard]] double scale() const noexcept { return erased_.scale(); }

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return erased_.to_string(); }

 private:
  friend struct detail::Access;

  template <class Q, class K, class V>
  AttentionDescriptor(const Q& q, const K& k, const V& v, const std::optional<detail::Layout>& bias,
                      const std::optional<detail::SequenceLimits>& sequences, const AttentionOptions& options,
                      Location where)
      : erased_{detail::attention_layout<T>(q),
                detail::attention_layout<T>(k),
                detail::attention_layout<T>(v),
                bias,
                std::nullopt,
                Features,
                options,
                sequences} {
    detail::at(where, [&] { erased_.validate(); });
  }

  detail::Attention erased_;
};

template <class T, class F, class K, class V>
AttentionDescriptor(const TensorDescriptor<T, F>&, const K&, const V&, const AttentionOptions& = {})
    -> AttentionDescriptor<T>;

template <class T, class F, class K, class V, class B, class BF>
AttentionDescriptor(const TensorDescriptor<T, F>&, const K&, const V&, const TensorDescriptor<B, BF>&,
                    const AttentionOptions& = {}) -> AttentionDescriptor<T, AttentionFeatures{.bias = true}>;

}  // namespace cudnnxx
