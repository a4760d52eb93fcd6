#pragma once

// The nodes that only attention's engines take, or take in no other types. Every value has rank 4.

#include <optional>

#include "graph/program.hpp"

namespace cudnnxx::detail::attention {

using builder::Edge;

/// How much of a matrix product counts in each sequence of the batch: an m by k matrix times a k by n one.
struct Extents {
  std::optional<Edge> m;
  std::optional<Edge> n;
  std::optional<Edge> k;
};

/// a b in float. b may have fewer heads.
[[nodiscard]] Edge product(const Edge& a, const Edge& b, const Extents& extents);

/// The same memory with the last two dimensions swapped.
[[nodiscard]] Layout transposed(const Layout& layout, cudnnDataType_t type);
[[nodiscard]] Edge transposed(const Edge& x, cudnnDataType_t type);

/// The sum of x over the dimensions in which `to` is smaller, by a whole factor.
[[nodiscard]] Edge sum_to(const Layout& to, const Edge& x);

/// A function of x and b that computes in the type of its result, which may be int32 or bool.
[[nodiscard]] Edge exactly(cudnnPointwiseMode_t mode, cudnnDataType_t type, const Edge& x, const Edge& b);

/// Each element's position along `axis`, counted in int32.
[[nodiscard]] Edge position(const Edge& x, int axis);

/// x plus a bias of one row, which cuDNN is shown once for each row of x.
[[nodiscard]] Edge add_to_each_row(const Edge& x, const Edge& row);

/// Each sequence's rows, gathered from its pages of the pool, as `result` lays them out.
[[nodiscard]] Edge from_pages(const Edge& pool, const Edge& page_table, const Edge& lengths, const Layout& result);

[[nodiscard]] Edge hyperbolic_tangent(const Edge& x);
/// dy times the derivative of tanh at x.
[[nodiscard]] Edge tanh_backward(const Edge& dy, const Edge& x);

/// 1 with this probability, else 0.
[[nodiscard]] Edge bernoulli(Ints dims, double probability, const Edge& seed, const Edge& offset);

}  // namespace cudnnxx::detail::attention
