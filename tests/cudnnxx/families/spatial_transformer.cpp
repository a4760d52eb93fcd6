#include "harness.hpp"

namespace testing {
namespace {

using cx::detail::Blending;

TEMPLATE_TEST_CASE("an affine grid matches its definition", "[gpu][spatial]", FLOATING_TYPES) {
  NEEDS_GPU();
  using T = TestType;
  const cx::GridShape shape{.n = 3, .h = 4, .w = 7};
  const cx::AffineGridDescriptor<T> affine{shape};
  const Layout matrices = plain<T>({3, 2, 3});
  const Layout grids = plain<T>({3, 4, 7, 2});
  const HostTensor theta = random_for(matrices);
  const HostTensor dgrid = random_for(grids);
  const OnGpu theta_gpu{matrices, theta};
  const OnGpu dgrid_gpu{grids, dgrid};
  const reference::Function function = reference::affine_grid(shape);
  check_blended({{"grid", grids, reference::evaluate(function, {theta})[0]}},
                [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
                  return ran(cx::plan_forward(gpu().handle, affine, policy, typed<T>(blend)),
                             {.theta = theta_gpu.as<T>(), .grid = out[0].as<T>()});
                });
  check_blended({{"dtheta", matrices, reference::gradients(function, {theta}, {dgrid})[0]}},
                [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
                  return ran(cx::plan_backward(gpu().handle, affine, policy, typed<T>(blend)),
                             {.dgrid = dgrid_gpu.as<T>(), .dtheta = out[0].as<T>()});
                });
}

TEMPLATE_TEST_CASE("a grid sampler matches its definition, outside the image too", "[gpu][spatial]", FLOATING_TYPES) {
  NEEDS_GPU();
  using T = TestType;
  const cx::GridShape shape{.n = 2, .h = 3, .w = 7};
  const Layout grids = plain<T>({2, 3, 7, 2});
  // Odd multiples of 1/64 miss every pixel's centre, where the gradient jumps.
  HostTensor grid = random_for(grids, -1.4, 1.4);
  for (double& value : grid.values) value = (2 * std::floor(value * 32) + 1) / 64;
  const OnGpu grid_gpu{grids, grid};
  for_each_layout<T>([&](const auto& input) {
    const cx::GridSamplerDescriptor sampler{input, shape};
    INFO(sampler.to_string());
    const Layout output = layout_of(sampler.output());
    const HostTensor x = random(input);
    const HostTensor dy = random_for(output);
    const OnGpu x_gpu{layout_of(input), x};
    const OnGpu dy_gpu{output, dy};
    const reference::Function function = reference::grid_sampler(x.dims, shape);
    check_blended({{"y", output, reference::evaluate(function, {x, grid})[0]}},
                  [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
                    return ran(cx::plan_forward(gpu().handle, sampler, policy, typed<T>(blend)),
                               {.x = x_gpu.as<T>(), .grid = grid_gpu.as<T>(), .y = out[0].as<T>()});
                  });
    const reference::Tensors gradients = reference::gradients(function, {x, grid}, {dy});
    check_blended({{"dx", layout_of(input), gradients[0]}, {"dgrid", grids, gradients[1]}},
                  [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
                    return ran(cx::plan_backward(gpu().handle, sampler, policy, typed<T>(blend)),
                               {.x = x_gpu.as<T>(),
                                .grid = grid_gpu.as<T>(),
                                .dy = dy_gpu.as<T>(),
                                .dx = out[0].as<T>(),
                                .dgrid = out[1].as<T>()});
                  });
    CHECK_THROWS_WITH(cx::plan_backward(gpu().handle, sampler, {.deterministic = true}),
                      ContainsSubstring("not deterministic"));
  });
}

}  // namespace
}  // namespace testing
