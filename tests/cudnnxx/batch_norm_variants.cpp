// Batch norm's fusions, blending and engines, and the data that has tripped other wrappers.

#include <cmath>
#include <numeric>

#include "batch_norm_case.hpp"
#include "engines.hpp"

using cx::bfloat16, cx::half;
using Fusion = cx::BatchNormFusion;
using testing::gpu, testing::HostTensor;

namespace {

template <class T, class F, Fusion Fuse = Fusion::none>
auto case_of(const cx::TensorShape<F::rank>& shape, const cx::BatchNormOptions& options = {}) {
  return testing::BatchNormCase<T, F, Fuse>{cx::TensorDescriptor<T, F>{shape}, options};
}

void check_every_engine(const auto& problem) {
  const auto check = [&](const auto& plan) { problem.check(plan); };
  testing::for_each_engine(
      {}, [&](const cx::Policy& p) { return cx::plan_training(gpu().handle, problem.norm, p); }, check);
  testing::for_each_engine(
      {}, [&](const cx::Policy& p) { return cx::plan_inference(gpu().handle, problem.norm, p); }, check);
  testing::for_each_engine(
      {}, [&](const cx::Policy& p) { return cx::plan_backward(gpu().handle, problem.norm, p); }, check);
}

}  // namespace

TEMPLATE_TEST_CASE("batch norm fuses ReLU and add + ReLU, and blends", "[gpu][batch_norm_fusion]", half, bfloat16,
                   float, double) {
  NEEDS_GPU();
  const cx::BatchNormBackwardBlend<TestType> blend{.data = {0.5, 2}, .parameters = {3, -1}};
  case_of<TestType, cx::NHWC, Fusion::relu>({6, 16, 5, 5}).check_all_passes();
  case_of<TestType, cx::NHWC, Fusion::add_relu>({6, 16, 5, 5}).check_all_passes();
  case_of<TestType, cx::NHWC, Fusion::add_relu>({6, 16, 5, 5}).check_all_passes({}, blend);
  case_of<TestType, cx::NCHW, Fusion::relu>({6, 3, 5, 5}).check_all_passes({}, blend);
  case_of<TestType, cx::NCHW, Fusion::add_relu>({9, 3, 5, 5}, {.mode = cx::BatchNormMode::per_activation})
      .check_all_passes();
  case_of<TestType, cx::NCHW>({6, 3, 5, 5}).check_all_passes({}, {.parameters = {1, 1}});
  case_of<TestType, cx::NCHW>({6, 3, 5, 5}).check_all_passes({}, {.data = {2, 0}});
}

TEST_CASE("every batch norm engine matches the reference", "[gpu][batch_norm_engines]") {
  NEEDS_GPU();
  check_every_engine(case_of<half, cx::NHWC>({6, 16, 5, 5}));
  check_every_engine(case_of<bfloat16, cx::NHWC, Fusion::relu>({6, 16, 5, 5}));
  check_every_engine(case_of<half, cx::NHWC, Fusion::add_relu>({6, 32, 5, 5}));
  check_every_engine(case_of<float, cx::NCHW>({6, 16, 5, 5}));
}

TEST_CASE("a timed search finds a right batch norm", "[gpu][batch_norm_search]") {
  NEEDS_GPU();
  const auto problem = case_of<half, cx::NHWC, Fusion::relu>({8, 32, 8, 8});
  const auto plan = cx::plan_training(gpu().handle, problem.norm, {.search = cx::Search::timed});
  CHECK(plan.milliseconds().has_value());
  problem.check(plan);
}

TEST_CASE("the default batch norm is accurate on large values and far from 0", "[gpu][batch_norm_data]") {
  NEEDS_GPU();
  const auto check = [](auto problem, double low, double high) {
    problem.x = testing::random(problem.data, low, high);
    problem.old_mean = testing::random(problem.norm.parameters(), low, high);
    problem.old_variance =
        testing::random(problem.norm.parameters(), std::pow(high - low, 2) / 20, std::pow(high - low, 2) / 10);
    // A float holds the mean only to 2^-24 of its size, and that error is relative to the spread from there on.
    const double conditioning = 0x1p-22 * std::abs(high) / (high - low) * 12;
    problem.parameter_tolerance += conditioning;
    problem.tolerance += conditioning;
    problem.check_all_passes();
  };
  check(case_of<half, cx::NHWC>({32, 16, 28, 28}), 996, 1004);
  check(case_of<half, cx::NHWC>({32, 16, 28, 28}), -30000, 60000);
  check(case_of<half, cx::NCHW>({32, 16, 28, 28}), 996, 1004);
  check(case_of<bfloat16, cx::NHWC>({32, 16, 28, 28}), 1e12, 3e12);
  check(case_of<float, cx::NHWC>({32, 16, 28, 28}), 999, 1001);
  check(case_of<float, cx::NCHW>({32, 16, 28, 28}), 999, 1001);
  check(case_of<float, cx::NCHW>({32, 16, 28, 28}), 1e12, 3e12);
}

TEST_CASE("batch norm takes very large batches", "[gpu][batch_norm_data]") {
  NEEDS_GPU();
  const auto check_one_channel = [](auto problem) {
    // Each parameter gradient is one sum of random terms, and an error relative to it means nothing if they happen to
    // cancel. This keeps both sums a few standard deviations from zero, where one lost term still shows.
    const double lean = 2 / std::sqrt(static_cast<double>(problem.x.size()));
    for (std::size_t i = 0; i < problem.x.size(); ++i) {
      problem.dy[i] = static_cast<float>(problem.dy[i] + (lean * problem.x[i]));
    }
    problem.check_all_passes();
  };
  check_one_channel(case_of<float, cx::NCHW>({65536, 1, 1, 1}));
  check_one_channel(case_of<float, cx::NCHW>({140000, 1, 1, 1}, {.mode = cx::BatchNormMode::per_activation}));
  case_of<half, cx::NHWC>({140000, 4, 1, 1}).check_all_passes();
  case_of<double, cx::NCW>({70000, 2, 3}).check_all_passes();
}

TEST_CASE("epsilon reaches every pass unchanged", "[gpu][batch_norm_data]") {
  NEEDS_GPU();
  const double epsilon = GENERATE(0.0, 1e-6);
  const auto check = [](auto problem) {
    // With variances near 1e-6, a clamp to cuDNN's old minimum of 1e-5 would change the result threefold.
    problem.x = testing::random(problem.data, -1e-3, 3e-3);
    problem.old_mean = testing::random(problem.norm.parameters(), 0, 1e-3);
    problem.old_variance = testing::random(problem.norm.parameters(), 1e-6, 2e-6);
    problem.check_all_passes();
  };
  check(case_of<float, cx::NCHW>({8, 8, 4, 4}, {.epsilon = epsilon}));
  check(case_of<bfloat16, cx::NHWC>({8, 8, 4, 4}, {.epsilon = epsilon}));
}

TEST_CASE("cumulative averaging weighs all batches alike", "[gpu][batch_norm_data]") {
  NEEDS_GPU();
  const auto problem = case_of<half, cx::NHWC>({4, 8, 3, 3});
  const auto plan = cx::plan_training(gpu().handle, problem.norm);
  const auto scale = problem.up_parameter(problem.scale), bias = problem.up_parameter(problem.bias);
  auto mean = problem.up_parameter(problem.old_mean), variance = problem.up_parameter(problem.old_variance);
  auto y = gpu().poisoned(problem.data);
  const auto train = [&](const HostTensor& batch, double factor) {
    const auto x = problem.up(batch);
    gpu().run(plan, {.x = x,
                     .y = y,
                     .scale = scale,
                     .bias = bias,
                     .running = {{.mean = mean, .variance = variance}},
                     .averaging_factor = factor});
  };

  HostTensor average{problem.scale.dims};
  for (int batch = 0; batch < 3; ++batch) {
    const HostTensor x = testing::random(problem.data, batch, batch + 1);
    average = blended(testing::moments(x, average.dims, 0).mean, average, 1.0 / 3, 1);
    train(x, cx::cumulative_average(batch));
  }
  CHECK(problem.parameter_error(mean, average) <= testing::tolerance<float>());
  CHECK_THROWS_WITH(train(problem.x, 1.5), ContainsSubstring("from 0 to 1"));
  CHECK_THROWS_WITH(train(problem.x, std::nan("")), ContainsSubstring("from 0 to 1"));
}

TEMPLATE_TEST_CASE("batch norm takes misaligned operands that its descriptor declares", "[gpu][batch_norm_misaligned]",
                   cx::NHWC, cx::NCHW) {
  NEEDS_GPU();
  using Image = cx::TensorDescriptor<half, TestType>;
  const testing::BatchNormCase<half, TestType, Fusion::relu> problem{Image{{6, 8, 4, 4}, cx::Alignment{2}}};
  // Every operand starts one element into its buffer, with the rest of its values shifted along.
  const auto shifted = [&]<class T>(const cx::DeviceBuffer<T>& buffer) {
    std::vector<T> values = buffer.to_host();
    values.insert(values.begin(), T{});
    return cx::DeviceBuffer<T>::from_host(values, gpu().stream);
  };
  const auto at = [](auto& buffer) { return buffer.span().subspan(1); };
  const auto error = [&]<class T>(const cx::DeviceBuffer<T>& buffer, const HostTensor& expected) {
    const std::vector<T> values = buffer.to_host();
    return problem.error(cx::DeviceBuffer<T>::from_host(std::span{values}.subspan(1), gpu().stream), expected);
  };
  const auto parameter = [&](const HostTensor& values) { return shifted(problem.up_parameter(values)); };
  auto x = shifted(problem.up(problem.x)), dy = shifted(problem.up(problem.dy));
  auto y = shifted(gpu().poisoned(problem.data)), dx = shifted(gpu().poisoned(problem.data));
  auto scale = parameter(problem.scale), bias = parameter(problem.bias);
  auto first = parameter(problem.old_mean), second = parameter(problem.old_variance);

  gpu().run(cx::plan_inference(gpu().handle, problem.norm),
            {.x = at(x), .y = at(y), .scale = at(scale), .bias = at(bias), .running = {at(first), at(second)}});
  CHECK(error(y, problem.forward(problem.old_mean, problem.old_variance)) <= problem.tolerance);

  gpu().run(cx::plan_training(gpu().handle, problem.norm),
            {.x = at(x), .y = at(y), .scale = at(scale), .bias = at(bias), .running = {{at(first), at(second)}}});
  const testing::Moments m = moments(problem.x, problem.scale.dims, 1e-5);
  const HostTensor expected = problem.forward(m.mean, m.variance);
  CHECK(error(y, expected) <= problem.tolerance);

  gpu().run(cx::plan_backward(gpu().handle, problem.norm), {.x = at(x),
                                                            .y = at(y),
                                                            .dy = at(dy),
                                                            .dx = at(dx),
                                                            .scale = at(scale),
                                                            .bias = at(bias),
                                                            .dscale = at(first),
                                                            .dbias = at(second)});
  CHECK(error(dx, norm_gradients(problem.x, problem.through_fusion(expected), problem.scale, 1e-5).dx) <=
        problem.tolerance);
}

TEST_CASE("the reference's gradients match finite differences") {
  const testing::Shape parameters = GENERATE(testing::Shape{1, 2, 1}, testing::Shape{1, 2, 3});
  HostTensor x = testing::random({4, 2, 3}, CUDNN_DATA_DOUBLE), scale = testing::random(parameters, CUDNN_DATA_DOUBLE);
  HostTensor bias{parameters};
  const HostTensor dy = testing::random(x.dims, CUDNN_DATA_DOUBLE);
  const auto loss = [&] {
    const testing::Moments m = moments(x, parameters, 1e-3);
    const HostTensor y = normalise(x, m.mean, m.variance, scale, bias, 1e-3);
    return std::inner_product(y.values.begin(), y.values.end(), dy.values.begin(), 0.0);
  };
  const auto slope = [&](HostTensor& input) {
    HostTensor gradient{input.dims};
    for (std::size_t i = 0; i < input.size(); ++i) {
      const double value = input[i];
      input[i] = value + 1e-6;
      const double above = loss();
      input[i] = value - 1e-6;
      gradient[i] = (above - loss()) / 2e-6;
      input[i] = value;
    }
    return gradient;
  };
  const testing::NormGradients d = norm_gradients(x, dy, scale, 1e-3);
  CHECK(relative_error(d.dx, slope(x)) < 1e-7);
  CHECK(relative_error(d.dscale, slope(scale)) < 1e-7);
  CHECK(relative_error(d.dbias, slope(bias)) < 1e-7);
}
