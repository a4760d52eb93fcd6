#include "families/attention/nodes.hpp"

#include "backend/operations.hpp"

namespace cudnnxx::detail::attention {

namespace {

using backend::Descriptor;
using builder::Site;

Edge node(std::string name, std::function<Descriptor(Site&)> lower, const std::vector<Edge>& inputs,
          const Layout& result) {
  return add_node({.name = std::move(name), .lower = std::move(lower)}, inputs, {result})[0];
}

Layout row_major(cudnnDataType_t type, Ints dims) { return {type, Order::channels_first, dims, Alignment{}}; }

}  // namespace

Edge product(const Edge& a, const Edge& b, const Extents& extents) {
  std::vector inputs{a, b};
  std::vector<backend::Attribute> attributes;
  for (const auto& [extent, attribute] : {std::pair{extents.m, CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC},
                                          {extents.n, CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC},
                                          {extents.k, CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC}}) {
    if (!extent) continue;
    inputs.push_back(*extent);
    attributes.push_back(attribute);
  }
  const auto lower = [attributes](Site& site) {
    Descriptor operation = backend::matmul(CUDNN_DATA_FLOAT, site.input(0), site.input(1), site.result(0));
    for (std::size_t i = 0; i < attributes.size(); ++i) operation.set(attributes[i], site.input(2 + i));
    return operation.finalize();
  };
  Dims<4> dims = to_dims<4>(a.layout().dims());
  dims[3] = b.layout().dim(3);
  return node("product", lower, inputs, row_major(CUDNN_DATA_FLOAT, dims));
}

Layout transposed(const Layout& layout, cudnnDataType_t type) {
  Dims<4> dims = to_dims<4>(layout.dims());
  Dims<4> strides = to_dims<4>(layout.strides());
  std::swap(dims[2], dims[3]);
  std::swap(strides[2], strides[3]);
  return {type, dims, strides, layout.alignment()};
}

Edge transposed(const Edge& x, cudnnDataType_t type) {
  const auto lower = [](Site& site) {
    return Descriptor{CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, "a transposition"}
        .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, site.input(0))
        .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, site.result(0))
        .finalize();
  };
  return node("transposed", lower, {x}, transposed(x.layout(), type));
}

Edge sum_to(const Layout& to, const Edge& x) {
  const auto lower = [](Site& site) {
    return backend::reduction(CUDNN_REDUCE_TENSOR_ADD, site.input(0), site.result(0));
  };
  return node("sum_to", lower, {x}, to);
}

Edge exactly(cudnnPointwiseMode_t mode, cudnnDataType_t type, const Edge& x, const Edge& b) {
  const auto lower = [mode, type](Site& site) {
    return backend::pointwise(backend::function(mode, type), {site.input(0), site.input(1)}, site.result(0));
  };
  return node("exactly", lower, {x, b}, row_major(type, x.layout().dims()));
}

Edge hyperbolic_tangent(const Edge& x) {
  const auto lower = [](Site& site) {
    return backend::pointwise(backend::function(CUDNN_POINTWISE_TANH_FWD), {site.input(0)}, site.result(0));
  };
  return node("tanh", lower, {x}, x.layout());
}

Edge position(const Edge& x, int axis) {
  const auto lower = [axis](Site& site) {
    Descriptor function = backend::function(CUDNN_POINTWISE_GEN_INDEX, CUDNN_DATA_INT32);
    return backend::pointwise(function.set(CUDNN_ATTR_POINTWISE_AXIS, std::int64_t{axis}), {site.input(0)},
                              site.result(0));
  };
  return node("position", lower, {x}, row_major(CUDNN_DATA_INT32, x.layout().dims()));
}

// No Layout has a stride of 0, so this describes the row's memory a second time, under the same id.
Edge add_to_each_row(const Edge& x, const Edge& row) {
  const auto lower = [given = row.layout(), rows = x.layout().dim(2)](Site& site) {
    Dims<4> dims = to_dims<4>(given.dims());
    Dims<4> strides = to_dims<4>(given.strides());
    dims[2] = rows;
    strides[2] = 0;
    const Descriptor repeated =
        Descriptor{CUDNN_BACKEND_TENSOR_DESCRIPTOR, "a tensor"}
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, site.input(1).get<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID))
            .set(CUDNN_ATTR_TENSOR_DATA_TYPE, given.type())
            .set(CUDNN_ATTR_TENSOR_DIMENSIONS, Ints{dims})
            .set(CUDNN_ATTR_TENSOR_STRIDES, Ints{strides})
            .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, static_cast<std::int64_t>(given.alignment().bytes))
            .finalize();
    return backend::pointwise(backend::function(CUDNN_POINTWISE_ADD), {site.input(0), repeated}, site.result(0));
  };
  return node("add_to_each_row", lower, {x, row}, x.layout());
}

Edge from_pages(const Edge& pool, const Edge& page_table, const Edge& lengths, const Layout& result) {
  const auto lower = [](Site& site) {
    return Descriptor{CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR, "the reading of pages"}
        .set(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC, site.input(0))
        .set(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_PAGE_TABLE_DESC, site.input(1))
        .set(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_SEQUENCE_DESC, site.input(2))
        .set(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_YDESC, site.result(0))
        .finalize();
  };
  return node("from_pages", lower, {pool, page_table, lengths}, result);
}

Edge tanh_backward(const Edge& dy, const Edge& x) {
  const auto lower = [](Site& site) {
    return backend::pointwise_backward(backend::function(CUDNN_POINTWISE_TANH_BWD), site.input(0), site.input(1),
                                       site.result(0));
  };
  return node("tanh_backward", lower, {dy, x}, dy.layout());
}

Edge bernoulli(Ints dims, double probability, const Edge& seed, const Edge& offset) {
  const auto lower = [probability](Site& site) {
    constexpr cudnnRngDistribution_t distribution = CUDNN_RNG_DISTRIBUTION_BERNOULLI;
    return Descriptor{CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR, "the dropout mask"}
        .set(CUDNN_ATTR_OPERATION_RNG_DESC,
             Descriptor{CUDNN_BACKEND_RNG_DESCRIPTOR, "a distribution"}
                 .set_raw(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_TYPE_RNG_DISTRIBUTION, 1, &distribution)
                 .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, probability)
                 .finalize())
        .set(CUDNN_ATTR_OPERATION_RNG_SEED, site.input(0))
        .set(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, site.input(1))
        .set(CUDNN_ATTR_OPERATION_RNG_YDESC, site.result(0))
        .finalize();
  };
  return node("bernoulli", lower, {seed, offset}, row_major(CUDNN_DATA_FLOAT, dims));
}

}  // namespace cudnnxx::detail::attention
