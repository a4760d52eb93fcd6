// The ready-made graphs.

#include <algorithm>
#include <cmath>

#include <cudnnxx/fused/batch_norm.hpp>

#include "reference_convolution.hpp"
#include "trial.hpp"

namespace testing {
namespace {

namespace fused = cx::fused;
using enum cx::Direction;
using fused::Residual;

constexpr cx::TensorShape<4> input_shape{2, 32, 8, 6};
constexpr cx::FilterShape<4> filter_shape{64, 32, 3, 3};
constexpr cx::ConvolutionOptions<2> same_size{.padding = {1, 1}};

HostTensor product_of(const HostTensor& x, Trial& t, const cx::ConvolutionOptions<2>& options = same_size) {
  return convolve(forward, cx::ConvolutionDescriptor<float>{options}, x, t["w"], HostTensor{t.dims("y")});
}

template <class T, class F, Residual R>
void check_bias_activation(const ActivationCase& c, const cx::ConvolutionOptions<2>& options = same_size) {
  const auto g = fused::bias_activation<R>(
      cx::ConvolutionDescriptor<float>{options}, cx::TensorDescriptor<T, F>{input_shape},
      cx::FilterDescriptor<T, F>{{filter_shape.k, filter_shape.c / options.groups, 3, 3}}, c.activation);
  Trial t{g};
  t.randomize("w", -0.25, 0.25);
  const HostTensor biased = product_of(t["x"], t, options) + t["bias"];
  t.expect("y", each(R == Residual::add ? biased + t["z"] : biased, c.function));
  t.check();
}

/// Most take an engine that is compiled for them, so the activations are shared out among cases that run in parallel.
void check_every_third_activation(std::size_t first) {
  for (std::size_t i = first; i < activations().size(); i += 3) {
    check_bias_activation<cx::half, cx::NHWC, Residual::add>(activations()[i]);
  }
}

TEST_CASE("bias_activation with every activation, part 1", "[gpu][epilogues1]") {
  NEEDS_GPU();
  check_every_third_activation(0);
}

TEST_CASE("bias_activation with every activation, part 2", "[gpu][epilogues2]") {
  NEEDS_GPU();
  check_every_third_activation(1);
}

TEST_CASE("bias_activation with every activation, part 3", "[gpu][epilogues3]") {
  NEEDS_GPU();
  check_every_third_activation(2);
}

TEST_CASE("bias_activation in float, without TF32", "[gpu]") {
  NEEDS_GPU();
  check_bias_activation<float, cx::NCHW, Residual::none>(activations()[1]);
  check_bias_activation<float, cx::NCHW, Residual::add>(activations()[0]);
  check_bias_activation<float, cx::NHWC, Residual::add>(activations()[1]);
  check_bias_activation<float, cx::NCHW, Residual::none>(activations()[1],
                                                         {.padding = {1, 0}, .padding_end = {{0, 1}}});
}

TEST_CASE("bias_activation in bfloat16, and with groups and a stride", "[gpu]") {
  NEEDS_GPU();
  check_bias_activation<cx::bfloat16, cx::NHWC, Residual::none>(activations()[1]);
  check_bias_activation<cx::half, cx::NHWC, Residual::none>(activations()[1], {.stride = {2, 1}, .groups = 2});
}

template <class Y, Residual R>
void check_quantized(const ActivationCase& c) {
  const auto g = fused::quantized<Y, R>(cx::ConvolutionDescriptor<std::int32_t>{same_size},
                                        cx::TensorDescriptor<std::int8_t, cx::NHWC>{input_shape},
                                        cx::FilterDescriptor<std::int8_t, cx::NHWC>{filter_shape}, c.activation);
  // With few bits in the factors, float arithmetic is exact, and so int8 results must be.
  Trial t{g};
  t["scale"] = each(t["scale"], [](double x) { return std::ceil(4 * std::abs(x)) / 2048; });
  t["bias"] = each(t["bias"], [](double x) { return std::round(64 * x) / 4; });
  HostTensor y = product_of(t["x"], t) * t["scale"] + t["bias"];
  if (R == Residual::add) y = y + t["z"] * (t["z_scale"][0] = 0.25);
  y = each(y, c.function);
  t.expect("y", std::integral<Y> ? each(y, [](double x) { return std::clamp(std::nearbyint(x), -128.0, 127.0); }) : y);
  t.check();
}

TEST_CASE("quantized rounds and saturates", "[gpu]") {
  NEEDS_GPU();
  check_quantized<std::int8_t, Residual::none>(activations()[0]);
  check_quantized<std::int8_t, Residual::add>(activations()[1]);
}

TEST_CASE("quantized with a floating output", "[gpu]") {
  NEEDS_GPU();
  check_quantized<float, Residual::none>(activations()[1]);
  check_quantized<cx::half, Residual::add>(activations()[1]);
}

struct Layer {
  cx::ConvolutionDescriptor<float> convolution{same_size};
  cx::TensorDescriptor<cx::half, cx::NHWC> input{input_shape};
  cx::FilterDescriptor<cx::half, cx::NHWC> filter{filter_shape};
};

/// An engine may take the sums before or after it rounds y.
void expect_statistics(Trial& t, const HostTensor& y, double allowed = tolerance<cx::half>()) {
  t.expect("y", y);
  t.expect("sum", sum(y, t.dims("sum")), allowed);
  t.expect("square_sum", sum(y * y, t.dims("sum")), allowed);
}

HostTensor normalized_input(Trial& t) { return rounded<cx::half>(relu(t["x"] * t["scale"] + t["bias"])); }

TEST_CASE_METHOD(Layer, "forward_statistics", "[gpu]") {
  NEEDS_GPU();
  const auto g = fused::forward_statistics(convolution, input, filter);
  Trial t{g};
  expect_statistics(t, product_of(t["x"], t));
  t.check();
}

TEST_CASE_METHOD(Layer, "normalized_forward_statistics", "[gpu]") {
  NEEDS_GPU();
  const auto g = fused::normalized_forward_statistics(convolution, input, filter);
  Trial t{g};
  expect_statistics(t, product_of(normalized_input(t), t));
  t.check();
}

TEST_CASE_METHOD(Layer, "forward_statistics in bfloat16", "[gpu]") {
  NEEDS_GPU();
  const auto g = fused::forward_statistics(convolution, cx::TensorDescriptor<cx::bfloat16, cx::NHWC>{input_shape},
                                           cx::FilterDescriptor<cx::bfloat16, cx::NHWC>{filter_shape});
  Trial t{g};
  expect_statistics(t, product_of(t["x"], t), tolerance<cx::bfloat16>());
  t.check();
}

TEST_CASE_METHOD(Layer, "normalized_forward_statistics in bfloat16", "[gpu]") {
  NEEDS_GPU();
  const auto g =
      fused::normalized_forward_statistics(convolution, cx::TensorDescriptor<cx::bfloat16, cx::NHWC>{input_shape},
                                           cx::FilterDescriptor<cx::bfloat16, cx::NHWC>{filter_shape});
  Trial t{g};
  expect_statistics(t, product_of(rounded<cx::bfloat16>(relu(t["x"] * t["scale"] + t["bias"])), t),
                    tolerance<cx::bfloat16>());
  t.check();
}

TEST_CASE_METHOD(Layer, "normalized_backward_filter", "[gpu]") {
  NEEDS_GPU();
  const auto g = fused::normalized_backward_filter(convolution, input, filter);
  Trial t{g};
  t.expect("dw", convolve(backward_filter, convolution, normalized_input(t), HostTensor{t.dims("dw")}, t["dy"]));
  t.check();
}

TEST_CASE_METHOD(Layer, "normalized_backward_data", "[gpu]") {
  NEEDS_GPU();
  const auto g = fused::normalized_backward_data(convolution, input, filter);
  Trial t{g};
  t.randomize("x", -1, 2);
  const Shape channels = t.dims("scale");
  const Standardized standard{t["x"], channels, 1e-5};
  t["mean"] = standard.mean;
  t["inv_std"] = standard.inv_std;
  const HostTensor dnorm =
      each(convolve(backward_data, convolution, t["x"], t["w"], t["dy"]), standard.y * t["scale"] + t["bias"],
           [](double dy, double x) { return x > 0 ? dy : 0; });
  t.expect("dnorm", dnorm);
  t.expect("dscale", sum(dnorm * standard.y, channels), tolerance<cx::half>());
  t.expect("dbias", sum(dnorm, channels), tolerance<cx::half>());
  t.check();
  const HostTensor dx =
      t.output("dnorm") * t.output("dnorm_factor") + t["x"] * t.output("x_factor") + t.output("offset");
  CHECK(relative_error(dx, standard.backward(dnorm * t["scale"])) <= tolerance<cx::half>());
}

TEST_CASE_METHOD(Layer, "finalize", "[gpu]") {
  NEEDS_GPU();
  constexpr double epsilon = 0.03125;
  const auto g = fused::finalize(input, epsilon);
  Trial t{g};
  const HostTensor x = random(input, -1, 2);
  const Standardized standard{x, t.dims("sum"), epsilon};
  t["sum"] = sum(x, t.dims("sum"));
  t["square_sum"] = sum(x * x, t.dims("sum"));
  t["averaging_factor"][0] = 0.25;
  t.randomize("running_mean", -1, 1);
  t.randomize("running_variance", 0.5, 1);
  t.expect("folded_scale", t["scale"] * standard.inv_std);
  t.expect("folded_bias", t["bias"] - standard.mean * t["scale"] * standard.inv_std);
  t.expect("mean", standard.mean);
  t.expect("inv_std", standard.inv_std);
  t.expect("running_mean", t["running_mean"] * 0.75 + standard.mean * 0.25);
  t.expect("running_variance", t["running_variance"] * 0.75 + standard.variance * (0.25 * 96 / 95));
  t.check();
}

}  // namespace
}  // namespace testing
