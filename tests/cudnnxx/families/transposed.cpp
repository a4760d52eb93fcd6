#include "harness.hpp"

namespace testing {
namespace {

using cx::detail::Blending;

/// Each input element adds its filter to the output. From x and w.
template <int N>
reference::Function scatter(const Shape& x, const Shape& w, const Shape& y,
                            const cx::TransposedConvolutionOptions<N>& o) {
  std::vector<std::array<std::size_t, 3>> products;
  const std::size_t filter_size = HostTensor{w}.size() / w[0];
  for (std::size_t i = 0, count = HostTensor{x}.size(); i < count; ++i) {
    const Shape from = reference::unravel(i, x);
    for (std::size_t j = from[1] * filter_size; j < (from[1] + 1) * filter_size; ++j) {
      const Shape tap = reference::unravel(j, w);
      Shape to{from[0], from[1] / (x[1] / o.groups) * w[1] + tap[1]};
      bool inside = true;
      for (int axis = 0; axis < N; ++axis) {
        const std::int64_t offset =
            o.mode == cx::ConvolutionMode::convolution ? w[axis + 2] - 1 - tap[axis + 2] : tap[axis + 2];
        to.push_back(from[axis + 2] * o.stride[axis] + offset * o.dilation[axis] - o.padding[axis]);
        inside &= to.back() >= 0 && to.back() < y[axis + 2];
      }
      if (inside) products.push_back({i, j, reference::ravel(to, y)});
    }
  }
  return [products, size = HostTensor{y}.size()](const std::vector<reference::Values>& inputs) {
    reference::Values sums(size);
    for (const auto& [i, j, k] : products) sums[k] += inputs[0][i] * inputs[1][j];
    return std::vector<reference::Values>{sums};
  };
}

template <class T, class F>
void check_transposed(const cx::TensorShape<F::rank>& x_shape, const cx::FilterShape<F::rank>& w_shape,
                      const cx::TransposedConvolutionOptions<F::rank - 2>& options) {
  const cx::TensorDescriptor<T, F> input{x_shape};
  const cx::FilterDescriptor<T, F> filter{w_shape};
  const cx::TransposedConvolutionDescriptor<cx::Scalar<T>, F::rank - 2> convolution{options};
  const auto output = convolution.output(input, filter);
  INFO(fmt::format("{} of {}", convolution, input));
  const reference::Tensors given{random(input), random(filter)};
  const HostTensor dy = random(output);
  const reference::Function function = scatter(given[0].dims, given[1].dims, dy.dims, options);
  const reference::Tensors gradients = reference::gradients(function, given, {dy});

  const OnGpu x{layout_of(input), given[0]}, w{layout_of(filter), given[1]}, dy_gpu{layout_of(output), dy};
  const OnGpu y{layout_of(output), dy}, dx{layout_of(input)}, dw{layout_of(filter)};
  const auto forward = cx::plan_forward(gpu().handle, convolution, input, filter, {}, {2, 0.5});
  gpu().run(forward, {.x = x.as<T>(), .w = w.as<T>(), .y = y.as<T>()});
  gpu().run(cx::plan_backward_data(gpu().handle, convolution, input, filter),
            {.dy = dy_gpu.as<T>(), .w = w.as<T>(), .dx = dx.as<T>()});
  gpu().run(cx::plan_backward_filter(gpu().handle, convolution, input, filter),
            {.x = x.as<T>(), .dy = dy_gpu.as<T>(), .dw = dw.as<T>()});
  y.expect("y", blended(reference::evaluate(function, given)[0], dy, 2, 0.5));
  dx.expect("dx", gradients[0]);
  dw.expect("dw", gradients[1]);
  CHECK_THROWS_WITH(gpu().run(forward, {.x = x.as<T>().subspan(1), .w = w.as<T>(), .y = y.as<T>()}),
                    ContainsSubstring(": x has"));
}

TEMPLATE_TEST_CASE("a transposed convolution matches its definition", "[gpu][transposed]", FLOATING_TYPES) {
  NEEDS_GPU();
  check_transposed<TestType, cx::NHWC>({2, 4, 3, 4}, {4, 3, 3, 2},
                                       {.padding = {1, 0}, .output_padding = {1, 2}, .stride = {2, 3}, .groups = 2});
  check_transposed<TestType, cx::NCHW>({2, 3, 3, 4}, {3, 2, 2, 3},
                                       {.dilation = {2, 1}, .mode = cx::ConvolutionMode::convolution});
  check_transposed<TestType, cx::NCW>({2, 3, 5}, {3, 2, 4}, {.padding = {1}, .padding_end = {{2}}, .stride = {2}});
  check_transposed<TestType, cx::NDHWC>({1, 2, 2, 3, 2}, {2, 2, 2, 2, 2}, {.stride = {2, 1, 2}});
}

}  // namespace
}  // namespace testing
