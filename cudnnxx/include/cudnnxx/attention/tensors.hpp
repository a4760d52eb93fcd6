#pragma once

/// \file
/// The usual layouts of attention's tensors. Any other strides go to TensorDescriptor's own constructor. Each function
/// throws `InvalidArgument` for a dimension below 1, and for a byte count that overflows.

#include <cudnnxx/tensor.hpp>

namespace cudnnxx {

/// A tensor of attention. Whatever the order in memory, its dimensions are batch, heads, length and head size; those
/// of a bias are batch, heads, queries and keys.
template <class T>
using AttentionTensor = TensorDescriptor<T, Strided<4>>;

/// `batch` sequences of `length` tokens, each token with `heads` vectors of `head_size` values. Name it as
/// `HeadsShape<>`: it is a template only so that leaving out a field does not compile.
template <int Rank = 4>
struct HeadsShape {
  std::int64_t batch = detail::required_dimension<Rank>();
  std::int64_t heads = detail::required_dimension<Rank>();
  std::int64_t length = detail::required_dimension<Rank>();
  std::int64_t head_size = detail::required_dimension<Rank>();

  [[nodiscard]] constexpr Dims<Rank> dims() const { return {batch, heads, length, head_size}; }
};

/// What is added to the scores. With a `batch`, `heads` or `queries` of 1, all of those share the same values.
template <int Rank = 4>
struct AttentionBiasShape {
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t queries = detail::required_dimension<Rank>();
  std::int64_t keys = detail::required_dimension<Rank>();

  [[nodiscard]] constexpr Dims<Rank> dims() const { return {batch, heads, queries, keys}; }
};

/// Queries, keys and values in one buffer of `size` elements. The queries start it, and the others start at their
/// offsets, which count elements.
template <class T>
struct PackedQkv {
  AttentionTensor<T> q;
  AttentionTensor<T> k;
  AttentionTensor<T> v;
  std::size_t k_offset;
  std::size_t v_offset;
  std::size_t size;
};

namespace detail {

[[nodiscard]] Layout heads_first(cudnnDataType_t type, Ints dims);
/// With `other_heads` more heads in each token, which belong to other tensors.
[[nodiscard]] Layout tokens_first(cudnnDataType_t type, Ints dims, std::int64_t other_heads);
/// The queries' layout, then that of the keys and of the values.
[[nodiscard]] std::array<Layout, 2> packed_qkv(cudnnDataType_t type, Ints dims, std::int64_t kv_heads);

}  // namespace detail

/// Packed as batch, heads, length, head size (BHSD).
template <class T>
[[nodiscard]] AttentionTensor<T> heads_first(const HeadsShape<>& shape, Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::Access::make<AttentionTensor<T>>(detail::heads_first(data_type_of<T>, shape.dims()));
  });
}

/// Packed as batch, length, heads, head size (BSHD): what a linear layer reads and writes.
template <class T>
[[nodiscard]] AttentionTensor<T> tokens_first(const HeadsShape<>& shape, Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::Access::make<AttentionTensor<T>>(detail::tokens_first(data_type_of<T>, shape.dims(), 0));
  });
}

/// Packed as batch, heads, queries, keys.
template <class T>
[[nodiscard]] AttentionTensor<T> attention_bias(const AttentionBiasShape<>& shape,
                                                Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::Access::make<AttentionTensor<T>>(detail::heads_first(data_type_of<T>, shape.dims()));
  });
}

/// What one linear layer writes for self-attention: each token has its query heads, then `kv_heads` key heads, then as
/// many value heads. `queries` is the shape of q.
template <class T>
[[nodiscard]] PackedQkv<T> packed_qkv(const HeadsShape<>& queries, std::int64_t kv_heads,
                                      Location where = Location::current()) {
  const auto [q, kv] = detail::at(where, [&] { return detail::packed_qkv(data_type_of<T>, queries.dims(), kv_heads); });
  const auto typed = [&](const detail::Layout& layout) {
    return detail::at(where, [&] { return detail::Access::make<AttentionTensor<T>>(layout); });
  };
  const auto k_offset = static_cast<std::size_t>(queries.heads * queries.head_size);
  const auto v_offset = k_offset + static_cast<std::size_t>(kv_heads * queries.head_size);
  return {typed(q), typed(kv), typed(kv), k_offset, v_offset, v_offset + kv.size()};
}

/// With as many key and value heads as query heads (BS3HD).
template <class T>
[[nodiscard]] PackedQkv<T> packed_qkv(const HeadsShape<>& shape, Location where = Location::current()) {
  return packed_qkv<T>(shape, shape.heads, where);
}

}  // namespace cudnnxx
