#include "harness.hpp"

namespace testing {
namespace {

using cx::detail::Blending;

TEMPLATE_TEST_CASE("dropout's gradient follows its mask", "[gpu][dropout]", FLOATING_TYPES) {
  NEEDS_GPU();
  using T = TestType;
  cx::DeviceBuffer state = cx::make_dropout_state(gpu().handle, 7);
  for (const double probability : {0.0, 0.25}) {
    for_each_layout<T>([&](const auto& data) {
      const cx::DropoutDescriptor dropout{data, {probability}};
      INFO(dropout.to_string());
      const Layout& layout = layout_of(data);
      const HostTensor x = random(data, 1, 2);
      const HostTensor dy = random(data);
      const OnGpu x_gpu{layout, x};
      const OnGpu dy_gpu{layout, dy};
      cx::DeviceBuffer<std::byte> mask{dropout.mask_size(), gpu().stream};
      for_each_engine([&](const cx::Policy& policy) {
        const OnGpu y{layout};
        const cx::Plan plan =
            ran(cx::plan_forward(gpu().handle, dropout, policy, {.alpha = probability > 0 ? 2.0F : 1.0F}),
                {.x = x_gpu.as<T>(), .y = y.as<T>(), .mask = mask, .state = state});
        const HostTensor drawn = y.values();
        const auto masked = [&](HostTensor values) {
          for (std::size_t i = 0; i < values.size(); ++i) values[i] *= drawn[i] == 0 ? 0 : 1 / (1 - probability);
          return values;
        };
        CHECK_THAT(std::ranges::count(drawn.values, 0) / 240.0, WithinAbs(probability, probability / 2));
        y.expect("y by " + plan.engine(), blended(masked(x), x, probability > 0 ? 2 : 1, 0));
        check_blended({{"dx", layout, masked(dy)}},
                      [&](const cx::Policy& its_policy, Blending blend, const Outputs& out) {
                        return ran(cx::plan_backward(gpu().handle, dropout, its_policy, typed<T>(blend)),
                                   {.dy = dy_gpu.as<T>(), .dx = out[0].as<T>(), .mask = mask, .state = state});
                      });
        return plan;
      });
    });
  }
}

TEST_CASE("dropout's masks follow from the seed, and change from run to run", "[gpu][dropout]") {
  NEEDS_GPU();
  const cx::TensorDescriptor<float, cx::NCW> data{{10, 100, 100}};
  const cx::DropoutDescriptor dropout{data, {.probability = 0.3}};
  const auto plan = cx::plan_forward(gpu().handle, dropout);
  cx::DeviceBuffer<std::byte> mask{dropout.mask_size(), gpu().stream};
  cx::DeviceBuffer state = cx::make_dropout_state(gpu().handle, 1);
  const auto draw = [&] {
    const OnGpu data_gpu{layout_of(data), HostTensor{shape_of(data), 1}};
    gpu().run(plan, {.x = data_gpu.as<float>(), .y = data_gpu.as<float>(), .mask = mask, .state = state});
    return data_gpu.values();
  };
  const HostTensor first = draw();
  const std::vector before = state.to_host();
  const OnGpu gradient{layout_of(data), HostTensor{shape_of(data), 1}};
  gpu().run(cx::plan_backward(gpu().handle, dropout), {gradient.as<float>(), gradient.as<float>(), mask, state});
  gradient.expect("dx in place", first);
  CHECK((state.to_host() == before));
  CHECK_THAT(std::ranges::count(first.values, 0) / 1e5, WithinAbs(0.3, 0.006));
  CHECK(relative_error(draw(), first) > 0.5);
  cx::seed_dropout_state(gpu().handle, state, 1);
  CHECK(relative_error(draw(), first) == 0);
  cx::seed_dropout_state(gpu().handle, state, 2);
  CHECK(relative_error(draw(), first) > 0.5);
  CHECK_THROWS_WITH(cx::seed_dropout_state(gpu().handle, state.span().subspan(16), 1), ContainsSubstring("state has"));
}

}  // namespace
}  // namespace testing
