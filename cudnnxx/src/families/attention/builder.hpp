#pragma once

// The operations that attention's graphs are made of. Each adds itself to the graph and gives its result, which is an
// intermediate unless the caller names the tensor that it goes `to`.

#include <optional>

#include "backend/graph.hpp"

namespace cudnnxx::detail::attention {

/// A tensor of rank 4 in a graph.
struct Value {
  backend::Descriptor tensor;
  Layout layout;
};

using MaybeValue = std::optional<Value>;

/// How much of a matrix product counts in each sequence of the batch: an m by k matrix times a k by n one.
struct Extents {
  MaybeValue m;
  MaybeValue n;
  MaybeValue k;
};

/// The same memory with the last two dimensions swapped.
[[nodiscard]] Layout transposed(const Layout& layout);

class Builder {
 public:
  [[nodiscard]] Value operand(std::size_t slot, const Layout& layout);
  /// The same with a stride of 0 along `axis`, which grows from 1 to `count`.
  [[nodiscard]] Value repeated_operand(std::size_t slot, const Layout& layout, int axis, std::int64_t count);
  [[nodiscard]] Value constant(double value);
  /// Packed.
  [[nodiscard]] Value intermediate(cudnnDataType_t type, Ints dims);

  Value unary(cudnnPointwiseMode_t mode, const Value& x, const MaybeValue& to = {});
  /// With `b` broadcast to the shape of `x`, computed in the type of the result.
  Value binary(cudnnPointwiseMode_t mode, const Value& x, const Value& b, const MaybeValue& to = {});
  /// A boolean from a comparison or a logical operation.
  Value test(cudnnPointwiseMode_t mode, const Value& x, const Value& b);
  /// Each element's position along `axis`, as an int32.
  Value index(const Value& x, int axis, cudnnDataType_t compute);
  /// x where `keep` holds, and minus infinity elsewhere.
  Value mask(const Value& x, const Value& keep);

  Value matmul(const Value& a, const Value& b, const Extents& extents, const MaybeValue& to = {});
  /// Over the dimensions in which `to` is smaller than x.
  Value reduce(cudnnReduceTensorOp_t op, const Value& x, const Value& to);
  Value transpose(const Value& x, cudnnDataType_t type);
  /// 1 with this probability, else 0.
  Value bernoulli(Ints dims, double probability, const Value& seed, const Value& offset);

  [[nodiscard]] backend::Graph finish() && { return std::move(graph_); }

 private:
  backend::Graph graph_;
};

}  // namespace cudnnxx::detail::attention
