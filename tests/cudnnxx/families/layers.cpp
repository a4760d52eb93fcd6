// Activation, softmax, LRN and pooling.

#include "harness.hpp"

namespace testing {
namespace {

using cx::detail::Blending;

template <class T, class F>
void check_activation(const cx::TensorDescriptor<T, F>& data, const cx::ActivationOptions& options) {
  const Layout& layout = layout_of(data);
  check_passes(cx::ActivationDescriptor{data, options}, layout, layout, reference::activation(options),
               distinct_for(layout));
}

TEMPLATE_TEST_CASE("each activation matches its definition", "[gpu][activation]", FLOATING_TYPES) {
  NEEDS_GPU();
  using enum cx::ActivationMode;
  for (const auto mode : {relu, clipped_relu, elu, sigmoid, tanh, swish}) {
    for_each_layout<TestType>([&](const auto& data) { check_activation(data, {mode, 321.0 / 512}); });
  }
  check_activation(cx::TensorDescriptor<TestType, cx::Strided<1>>{{7}, {3}}, {.mode = elu});
  check_activation(cx::TensorDescriptor<TestType, cx::Strided<6>>{{2, 2, 3, 2, 2, 2}, {99, 49, 16, 8, 4, 2}}, {});
}

template <class T, class F>
void check_softmax(const cx::TensorDescriptor<T, F>& data, const cx::SoftmaxOptions& options) {
  const Layout& layout = layout_of(data);
  check_passes(cx::SoftmaxDescriptor{data, options}, layout, layout, reference::softmax(shape_of(data), options),
               random_for(layout));
}

TEMPLATE_TEST_CASE("softmax matches its definition over any axes", "[gpu][softmax]", FLOATING_TYPES) {
  NEEDS_GPU();
  using enum cx::SoftmaxMode;
  for (const cx::SoftmaxOptions options :
       {cx::SoftmaxOptions{}, {fast}, {log}, {accurate, 0}, {log, 3}, {accurate, 1, 3}, {log, 1, 2}}) {
    for_each_layout<TestType>([&](const auto& data) { check_softmax(data, options); });
  }
  check_softmax(cx::TensorDescriptor<TestType, cx::Strided<2>>{{3, 40}, {40, 1}}, {});
  check_softmax(cx::TensorDescriptor<TestType, cx::Strided<2>>{{3, 1}, {1, 77}}, {});
}

TEST_CASE("softmax takes inputs whose exponentials overflow", "[gpu][softmax]") {
  NEEDS_GPU();
  const cx::TensorDescriptor<float, cx::NCW> data{{1, 4, 1}};
  const OnGpu x{layout_of(data), HostTensor{{4}, 1000}};
  const OnGpu y{layout_of(data)};
  gpu().run(cx::plan_forward(gpu().handle, cx::SoftmaxDescriptor{data}), {x.as<float>(), y.as<float>()});
  y.expect("y", HostTensor{{4}, 0.25});
}

template <class T, class F>
void check_lrn(const cx::TensorDescriptor<T, F>& data, int size) {
  const Layout& layout = layout_of(data);
  const cx::LrnOptions options{.size = size, .alpha = 1.3, .beta = 0.6, .k = 1.1};
  check_passes(cx::LrnDescriptor{data, options}, layout, layout, reference::lrn(shape_of(data), options),
               random_for(layout));
}

TEMPLATE_TEST_CASE("LRN matches its definition", "[gpu][lrn]", FLOATING_TYPES) {
  NEEDS_GPU();
  for (const int size : {1, 4, 5, 16}) for_each_layout<TestType>([&](const auto& data) { check_lrn(data, size); });
  check_lrn(cx::TensorDescriptor<TestType, cx::NWC>{{2, 7, 5}}, 3);
  check_lrn(cx::TensorDescriptor<TestType, cx::NCDHW>{{2, 4, 3, 2, 3}}, 3);
  check_lrn(cx::TensorDescriptor<TestType, cx::NDHWC>{{2, 4, 3, 2, 3}}, 3);
}

template <class T, class F>
void check_pooling(const cx::TensorDescriptor<T, F>& input, const cx::PoolingOptions<F::rank - 2>& options) {
  const cx::PoolingDescriptor pooling{input, options};
  const auto output = pooling.output();
  check_passes(pooling, layout_of(input), layout_of(output),
               reference::pooling(shape_of(input), shape_of(output), cx::detail::Access::erased(pooling)),
               distinct_for(layout_of(input)));
}

TEMPLATE_TEST_CASE("pooling matches its definition", "[gpu][pooling]", FLOATING_TYPES, std::int8_t) {
  NEEDS_GPU();
  using enum cx::PoolingMode;
  for (const auto mode : {max, average, average_excluding_padding}) {
    for_each_layout<TestType>([&](const auto& input) {
      check_pooling(input, {.mode = mode, .window = {3, 2}, .stride = {2, 1}, .padding = {1, 0}});
      check_pooling(input, {.mode = mode, .window = {2, 3}, .padding = {0, 2}});
      check_pooling(input, {.mode = mode, .window = {3, 3}, .stride = {3, 4}, .ceil_mode = true});
      if (mode != average) check_pooling(input, {mode, {3, 3}, {3, 2}, {1, 1}, true});
    });
    check_pooling(cx::TensorDescriptor<TestType, cx::NHWC>{{2, 8, 4, 5}}, {.mode = mode, .window = {2, 2}});
    check_pooling(cx::TensorDescriptor<TestType, cx::NHWC>{{2, 1, 4, 5}}, {.mode = mode, .window = {4, 5}});
    check_pooling(cx::TensorDescriptor<TestType, cx::NWC>{{2, 3, 9}},
                  {.mode = mode, .window = {3}, .stride = {2}, .padding = {1}});
    const cx::PoolingOptions<3> volume{.mode = mode, .window = {2, 3, 2}, .stride = {1, 2, 2}, .padding = {1, 1, 0}};
    check_pooling(cx::TensorDescriptor<TestType, cx::NCDHW>{{2, 2, 3, 4, 5}}, volume);
    check_pooling(cx::TensorDescriptor<TestType, cx::NDHWC>{{2, 2, 3, 4, 5}}, volume);
  }
}

TEMPLATE_TEST_CASE("max pooling gives a tie's gradient to one input", "[gpu][pooling]", cx::NCHW, cx::NHWC) {
  NEEDS_GPU();
  const cx::TensorDescriptor<float, TestType> input{{1, 8, 4, 4}};
  const cx::PoolingDescriptor pooling{input, {.window = {2, 2}}};
  const OnGpu x{layout_of(input), HostTensor{shape_of(input), 1}};
  const OnGpu ones{layout_of(pooling.output()), HostTensor{{32}, 1}};
  for_each_engine([&](const cx::Policy& policy) {
    const OnGpu dx{layout_of(input)};
    const cx::Plan plan =
        ran(cx::plan_backward(gpu().handle, pooling, policy),
            {.x = x.as<float>(), .y = ones.as<float>(), .dy = ones.as<float>(), .dx = dx.as<float>()});
    const std::vector gradient = dx.values().values;
    CHECK(std::ranges::count(gradient, 1) == 32);
    CHECK(std::ranges::count(gradient, 0) == 96);
    return plan;
  });
  CHECK(cx::plan_backward(gpu().handle, pooling, {.deterministic = true}).engine() == "deterministic:direct");
}

}  // namespace
}  // namespace testing
