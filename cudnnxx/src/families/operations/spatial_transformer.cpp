#include <cudnnxx/operations/spatial_transformer.hpp>

#include "classic/operation.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

void require_grid(const GridShape& shape, std::int64_t least_side) {
  require_int("a grid's n", shape.n, 1);
  require_int("a grid's h", shape.h, least_side);
  require_int("a grid's w", shape.w, least_side);
}

Layout grid_layout(cudnnDataType_t type, const GridShape& shape) {
  return packed(type, Order::channels_first, {shape.n, shape.h, shape.w, 2});
}

/// Made for each call, since it names the type in which the call gets the data.
auto native_transformer(cudnnDataType_t type, const GridShape& shape, std::int64_t channels) {
  auto native = create(cudnnCreateSpatialTransformerDescriptor, cudnnDestroySpatialTransformerDescriptor);
  const std::array dims{static_cast<int>(shape.n), static_cast<int>(channels), static_cast<int>(shape.h),
                        static_cast<int>(shape.w)};
  check(cudnnSetSpatialTransformerNdDescriptor(native.get(), CUDNN_SAMPLER_BILINEAR, type, 4, dims.data()),
        "describing a spatial transformer");
  return native;
}

/// dtheta from dgrid: each coordinate's gradient times the point's x, its y and 1, summed over the points.
Term theta_gradient(const GridShape& shape, const std::vector<Term>& operands) {
  const cudnnDataType_t type = compute_type(operands[0]->type);
  const Term factors = generator::tabulate(
      packed(type, Order::channels_first, {shape.h, shape.w, 3}),
      fmt::format("i2 == 0 ? 2.0 * i1 / {} - 1 : i2 == 1 ? 2.0 * i0 / {} - 1 : 1", shape.w - 1, shape.h - 1));
  return gather(packed(type, Order::channels_first, operands[1]->dims), generator::Fold::sum, {shape.h, shape.w},
                "a * b", {{operands[0], {"i0", "r0", "r1", "i1"}}, {factors, {"r0", "r1", "i2"}}});
}

}  // namespace

void AffineGrid::validate() const { require_grid(shape, 2); }

std::string AffineGrid::to_string() const {
  return fmt::format("affine grid of {} [{}, {}, {}]", name_of(type), shape.n, shape.h, shape.w);
}

SharedPlan AffineGrid::plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const {
  const auto call = [pass, grids = shape](const Arguments& a) {
    const auto function =
        pass == Pass::forward ? cudnnSpatialTfGridGeneratorForward : cudnnSpatialTfGridGeneratorBackward;
    return function(a.handle, native_transformer(a.type, grids, 1).get(), a.data[0], a.data[1]);
  };
  const Layout theta = packed(type, Order::channels_first, {shape.n, 2, 3});
  const Layout grid = grid_layout(type, shape);
  const std::vector<Slot> forward{{"theta", theta}, {"grid", grid, Use::write}};
  const std::vector<Slot> backward{{"dgrid", grid}, {"dtheta", theta, Use::write}};
  return operations::plan(handle,
                          {.description = describe(pass, to_string()),
                           .slots = pass == Pass::forward ? forward : backward,
                           .kernels = {{.numerics = {.nondeterministic = pass == Pass::backward}, .call = call}},
                           .blend = blend,
                           .kernels_blend = false,
                           .formula = pass == Pass::backward ? std::bind_front(theta_gradient, shape) : Formula{}},
                          policy);
}

void GridSampler::validate() const {
  require_grid(shape, 1);
  require(shape.n == input.dim(0), "there are {} grids, but the input has {} samples", shape.n, input.dim(0));
}

Layout GridSampler::output() const {
  return packed(input.type(), output_order(input), {shape.n, input.dim(1), shape.h, shape.w});
}

std::string GridSampler::to_string() const {
  return fmt::format("grid sampler of {} at {} by {} points", input.to_string(), shape.h, shape.w);
}

SharedPlan GridSampler::plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const {
  const auto call = [pass, grids = shape, channels = input.dim(1)](const Arguments& a) {
    const auto native = native_transformer(a.type, grids, channels);
    enum : std::size_t { x, grid, y, dy = y, dx, dgrid };
    if (pass == Pass::forward) {
      return cudnnSpatialTfSamplerForward(a.handle, native.get(), a.alpha, a.tensor[x], a.data[x], a.data[grid], a.beta,
                                          a.tensor[y], a.data[y]);
    }
    return cudnnSpatialTfSamplerBackward(a.handle, native.get(), a.alpha, a.tensor[x], a.data[x], a.beta, a.tensor[dx],
                                         a.data[dx], a.alpha, a.tensor[dy], a.data[dy], a.data[grid], a.beta,
                                         a.data[dgrid]);
  };
  const Layout grid = grid_layout(input.type(), shape);
  const std::vector<Slot> forward{{"x", input}, {"grid", grid}, {"y", output(), Use::write}};
  const std::vector<Slot> backward{
      {"x", input}, {"grid", grid}, {"dy", output()}, {"dx", input, Use::write}, {"dgrid", grid, Use::write}};
  return operations::plan(handle,
                          {.description = describe(pass, to_string()),
                           .slots = pass == Pass::forward ? forward : backward,
                           .kernels = {{.numerics = {.nondeterministic = pass == Pass::backward}, .call = call}},
                           .blend = blend},
                          policy);
}

}  // namespace cudnnxx::detail
