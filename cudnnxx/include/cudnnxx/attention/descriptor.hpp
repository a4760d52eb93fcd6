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
};

/// The parts of an attention that need no operand.
struct AttentionOptions {
  Causal causal = Causal::none;
  /// Multiplies the scores. By default 1 / sqrt(the queries' head size).
  std::optional<double> scale;
  /// The chance that training drops a weight, from 0 to below 1. Needs `AttentionFeatures::dropout` unless it is 0.
  double dropout = 0;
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

  /// Throws `InvalidArgument` unless the shapes agree and the options are in range.
  void validate() const;
  [[nodiscard]] Layout output() const;
  [[nodiscard]] Layout log_sum_exp() const;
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
template <class T, AttentionFeatures Features = AttentionFeatures{}>
class AttentionDescriptor {
  static_assert(rules::AttentionType<T>, "cudnnxx: attention takes half or bfloat16 data");
  static_assert(Features.bias || !Features.bias_gradient, "cudnnxx: the bias_gradient feature needs the bias feature");

 public:
  /// Without the bias feature.
  template <class Q, class QF, class K, class KF, class V, class VF>
  AttentionDescriptor(const TensorDescriptor<Q, QF>& q, const TensorDescriptor<K, KF>& k,
                      const TensorDescriptor<V, VF>& v, const AttentionOptions& options = {},
                      Location where = Location::current())
      : erased_{detail::attention_layout<T>(q),
                detail::attention_layout<T>(k),
                detail::attention_layout<T>(v),
                std::nullopt,
                std::nullopt,
                Features,
                options} {
    static_assert(!Features.bias, "cudnnxx: an attention with the bias feature needs the bias's descriptor");
    detail::at(where, [&] { erased_.validate(); });
  }

  /// With the bias feature; `attention_bias` makes the usual descriptor for it.
  template <class Q, class QF, class K, class KF, class V, class VF, class B, class BF>
  AttentionDescriptor(const TensorDescriptor<Q, QF>& q, const TensorDescriptor<K, KF>& k,
                      const TensorDescriptor<V, VF>& v, const TensorDescriptor<B, BF>& bias,
                      const AttentionOptions& options = {}, Location where = Location::current())
      : erased_{detail::attention_layout<T>(q),
                detail::attention_layout<T>(k),
                detail::attention_layout<T>(v),
                detail::attention_layout<T>(bias),
                std::nullopt,
                Features,
                options} {
    static_assert(Features.bias, "cudnnxx: only an attention with the bias feature takes a bias");
    detail::at(where, [&] { erased_.validate(); });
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
  /// What training saves for the backward pass: one float for each query of each head, packed heads first.
  [[nodiscard]] AttentionTensor<float> log_sum_exp(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::Access::make<AttentionTensor<float>>(erased_.log_sum_exp()); });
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

  detail::Attention erased_;
};

template <class T, class F, class K, class V>
AttentionDescriptor(const TensorDescriptor<T, F>&, const K&, const V&, const AttentionOptions& = {})
    -> AttentionDescriptor<T>;

template <class T, class F, class K, class V, class B, class BF>
AttentionDescriptor(const TensorDescriptor<T, F>&, const K&, const V&, const TensorDescriptor<B, BF>&,
                    const AttentionOptions& = {}) -> AttentionDescriptor<T, AttentionFeatures{.bias = true}>;

}  // namespace cudnnxx
