#include "families/attention/builder.hpp"

#include <limits>

#include "backend/operations.hpp"

namespace cudnnxx::detail::attention {

namespace {

using backend::Descriptor;
using backend::function;
using backend::pointwise;

Layout last_two_swapped(const Layout& layout, cudnnDataType_t type) {
  Dims<4> dims = to_dims<4>(layout.dims());
  Dims<4> strides = to_dims<4>(layout.strides());
  std::swap(dims[2], dims[3]);
  std::swap(strides[2], strides[3]);
  return {type, dims, strides, layout.alignment()};
}

}  // namespace

Layout transposed(const Layout& layout) { return last_two_swapped(layout, layout.type()); }

Value Builder::operand(std::size_t slot, const Layout& layout) { return {graph_.operand(slot, layout), layout}; }

// No Layout has a stride of 0, so this describes the operand's memory a second time, under the same id.
Value Builder::repeated_operand(std::size_t slot, const Layout& layout, int axis, std::int64_t count) {
  Dims<4> dims = to_dims<4>(layout.dims());
  Dims<4> strides = to_dims<4>(layout.strides());
  dims[axis] = count;
  strides[axis] = 0;
  const auto id = graph_.operand(slot, layout).get<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  return {Descriptor{CUDNN_BACKEND_TENSOR_DESCRIPTOR, "a tensor"}
              .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
              .set(CUDNN_ATTR_TENSOR_DATA_TYPE, layout.type())
              .set(CUDNN_ATTR_TENSOR_DIMENSIONS, Ints{dims})
              .set(CUDNN_ATTR_TENSOR_STRIDES, Ints{strides})
              .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, static_cast<std::int64_t>(layout.alignment().bytes))
              .finalize(),
          layout};
}

Value Builder::constant(double value) {
  return {graph_.constant(value, CUDNN_DATA_FLOAT, 4),
          {CUDNN_DATA_FLOAT, Order::channels_first, Dims<4>::filled(1), Alignment{}}};
}

Value Builder::intermediate(cudnnDataType_t type, Ints dims) {
  const Layout layout{type, Order::channels_first, dims, Alignment{}};
  return {graph_.intermediate(layout), layout};
}

Value Builder::unary(cudnnPointwiseMode_t mode, const Value& x, const MaybeValue& to) {
  Value y = to ? *to : intermediate(CUDNN_DATA_FLOAT, x.layout.dims());
  graph_.add(pointwise(function(mode), {x.tensor}, y.tensor));
  return y;
}

Value Builder::binary(cudnnPointwiseMode_t mode, const Value& x, const Value& b, const MaybeValue& to) {
  const cudnnDataType_t compute = x.layout.type() == CUDNN_DATA_INT32 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
  Value y = to ? *to : intermediate(compute, x.layout.dims());
  graph_.add(pointwise(function(mode, compute), {x.tensor, b.tensor}, y.tensor));
  return y;
}

Value Builder::test(cudnnPointwiseMode_t mode, const Value& x, const Value& b) {
  Value y = intermediate(CUDNN_DATA_BOOLEAN, x.layout.dims());
  graph_.add(pointwise(function(mode, CUDNN_DATA_BOOLEAN), {x.tensor, b.tensor}, y.tensor));
  return y;
}

Value Builder::index(const Value& x, int axis, cudnnDataType_t compute) {
  Value y = intermediate(CUDNN_DATA_INT32, x.layout.dims());
  graph_.add(pointwise(function(CUDNN_POINTWISE_GEN_INDEX, compute).set(CUDNN_ATTR_POINTWISE_AXIS, std::int64_t{axis}),
                       {x.tensor}, y.tensor));
  return y;
}

Value Builder::mask(const Value& x, const Value& keep) {
  Value y = intermediate(CUDNN_DATA_FLOAT, x.layout.dims());
  const Value masked = constant(-std::numeric_limits<double>::infinity());
  graph_.add(pointwise(function(CUDNN_POINTWISE_BINARY_SELECT), {x.tensor, masked.tensor, keep.tensor}, y.tensor));
  return y;
}

Value Builder::matmul(const Value& a, const Value& b, const Extents& extents, const MaybeValue& to) {
  const Dims<4> dims{a.layout.dim(0), a.layout.dim(1), a.layout.dim(2), b.layout.dim(3)};
  Value c = to ? *to : intermediate(CUDNN_DATA_FLOAT, dims);
  Descriptor operation = backend::matmul(CUDNN_DATA_FLOAT, a.tensor, b.tensor, c.tensor);
  if (extents.m) operation.set(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, extents.m->tensor);
  if (extents.n) operation.set(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, extents.n->tensor);
  if (extents.k) operation.set(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, extents.k->tensor);
  graph_.add(operation.finalize());
  return c;
}

Value Builder::reduce(cudnnReduceTensorOp_t op, const Value& x, const Value& to) {
  graph_.add(backend::reduction(op, x.tensor, to.tensor));
  return to;
}

Value Builder::transpose(const Value& x, cudnnDataType_t type) {
  const Layout layout = last_two_swapped(x.layout, type);
  Value y{graph_.intermediate(layout), layout};
  graph_.add(Descriptor{CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, "a transposition"}
                 .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.tensor)
                 .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y.tensor)
                 .finalize());
  return y;
}

Value Builder::bernoulli(Ints dims, double probability, const Value& seed, const Value& offset) {
  constexpr cudnnRngDistribution_t distribution = CUDNN_RNG_DISTRIBUTION_BERNOULLI;
  Value y = intermediate(CUDNN_DATA_FLOAT, dims);
  graph_.add(Descriptor{CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR, "the dropout mask"}
                 .set(CUDNN_ATTR_OPERATION_RNG_DESC,
                      Descriptor{CUDNN_BACKEND_RNG_DESCRIPTOR, "a distribution"}
                          .set_raw(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_TYPE_RNG_DISTRIBUTION, 1, &distribution)
                          .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, probability)
                          .finalize())
                 .set(CUDNN_ATTR_OPERATION_RNG_SEED, seed.tensor)
                 .set(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, offset.tensor)
                 .set(CUDNN_ATTR_OPERATION_RNG_YDESC, y.tensor)
                 .finalize());
  return y;
}

}  // namespace cudnnxx::detail::attention
