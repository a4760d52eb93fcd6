#include "harness.hpp"

namespace testing {
namespace {

using cx::detail::Blending;

const std::vector<std::vector<int>> some_axes{{1}, {3}, {0, 2}, {3, 1}, {}};

template <class T, class F>
void check_reduction(const cx::TensorDescriptor<T, F>& input, const cx::ReductionOptions& options) {
  using enum cx::ReductionOp;
  const cx::ReductionDescriptor reduction{input, options};
  INFO(reduction.to_string());
  const auto output = reduction.output();
  const bool multiplies = options.op == product || options.op == product_of_nonzeros;
  HostTensor x = multiplies ? random(input, 0.8, 1.2) : distinct_for(layout_of(input));
  if (multiplies) x[1] = 0;
  const OnGpu x_gpu{layout_of(input), x};
  const auto expected = reference::reduce(x, shape_of(output), options.op);
  check_blended(
      {{"y", layout_of(output), expected.first}}, [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
        return ran(cx::plan_reduce(gpu().handle, reduction, policy, typed<T>(blend)), {x_gpu.as<T>(), out[0].as<T>()});
      });

  if (options.op != min && options.op != max && options.op != abs_max) return;
  for_each_engine([&](const cx::Policy& policy) {
    const OnGpu y{layout_of(output)};
    const OnGpu indices{plain<std::int32_t>(shape_of(output))};
    const cx::Plan plan = ran(cx::plan_reduce_with_indices(gpu().handle, reduction, policy),
                              {.x = x_gpu.as<T>(), .y = y.as<T>(), .indices = indices.as<std::int32_t>()});
    y.expect("indexed y by " + plan.engine(), expected.first);
    indices.expect("indices by " + plan.engine(), expected.second);
    return plan;
  });
}

TEMPLATE_TEST_CASE("each reduction matches its definition", "[gpu][reduction]", FLOATING_TYPES) {
  NEEDS_GPU();
  using enum cx::ReductionOp;
  for (const auto op : {sum, mean, product, product_of_nonzeros, min, max, abs_max, norm1, norm2}) {
    for (const std::vector<int>& axes : some_axes) {
      for_each_layout<TestType>([&](const auto& input) { check_reduction(input, {op, axes}); });
    }
    check_reduction(cx::TensorDescriptor<TestType, cx::Strided<2>>{{5, 7}, {1, 5}}, {op, {1}});
    check_reduction(cx::TensorDescriptor<TestType, cx::NWC>{{1, 7, 5}}, {op, {op == product_of_nonzeros ? 2 : 0}});
    check_reduction(cx::TensorDescriptor<TestType, cx::Strided<6>>{{2, 2, 3, 2, 2, 2}, {48, 24, 8, 4, 2, 1}},
                    {op, {2, 5}});
  }
}

template <class T, class F>
void check_bias_gradient(const cx::TensorDescriptor<T, F>& output, double low) {
  INFO(output.to_string());
  const HostTensor dy = random(output, low);
  const OnGpu dy_gpu{layout_of(output), dy};
  Shape channels(F::rank, 1);
  channels[1] = dy.dims[1];
  check_blended({{"dbias", plain<T>(channels), reference::reduce(dy, channels, cx::ReductionOp::sum).first}},
                [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
                  return ran(cx::plan_backward_bias(gpu().handle, output, policy, typed<T>(blend)),
                             {.dy = dy_gpu.as<T>(), .dbias = out[0].as<T>()});
                });
}

TEMPLATE_TEST_CASE("a bias gradient sums each channel, in float at least", "[gpu][bias]", FLOATING_TYPES) {
  NEEDS_GPU();
  for_each_layout<TestType>([](const auto& output) { check_bias_gradient(output, -1); });
  check_bias_gradient(cx::TensorDescriptor<TestType, cx::NWC>{{3, 5, 7}}, -1);
  check_bias_gradient(cx::TensorDescriptor<TestType, cx::NCHW>{{1, 5, 1, 1}}, -1);
  // Long enough that a sum kept in a half type would stall.
  check_bias_gradient(cx::TensorDescriptor<TestType, cx::NDHWC>{{4, 3, 20, 20, 20}}, 0);
}

}  // namespace
}  // namespace testing
