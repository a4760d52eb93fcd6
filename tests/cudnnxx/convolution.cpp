// Convolution plans against the reference, in every type, format and direction.

#include <cmath>

#include "convolution_case.hpp"

using cx::bfloat16, cx::half;
using testing::convolution_case, testing::gpu;

namespace {

template <class T, class F>
void check_1d() {
  convolution_case<T, F>({3, 8, 19}, {16, 8, 3}, {.padding = {1}}).check_all_directions();
  convolution_case<T, F>({2, 6, 20}, {4, 3, 4},
                         {.padding = {3}, .padding_end = 0, .stride = {2}, .dilation = {2}, .groups = 2})
      .check_all_directions();
}

template <class T, class F>
void check_2d() {
  convolution_case<T, F>({3, 16, 9, 10}, {24, 16, 3, 3}, {.padding = {1, 1}}).check_all_directions();
  convolution_case<T, F>({2, 3, 12, 11}, {5, 3, 3, 2}, {.padding = {2, 0}, .stride = {2, 3}, .dilation = {1, 2}})
      .check_all_directions();
  convolution_case<T, F>({2, 16, 8, 8}, {16, 8, 3, 3},
                         {.padding = {0, 2}, .padding_end = {{1, 0}}, .stride = {2, 1}, .groups = 2})
      .check_all_directions();
  convolution_case<T, F>({2, 8, 7, 7}, {8, 1, 3, 3}, {.padding = {1, 1}, .groups = 8}).check_all_directions();
  convolution_case<T, F>({2, 8, 6, 7}, {8, 8, 2, 3}, {.mode = cx::ConvolutionMode::convolution}).check_all_directions();
  for (const cx::Blend<T> blend : {cx::Blend<T>{0.5, 0}, cx::Blend<T>{1, 1}, cx::Blend<T>{-0.25, 3}}) {
    convolution_case<T, F>({2, 8, 6, 6}, {8, 8, 3, 3}, {.padding = {1, 1}}).check_all_directions({}, blend);
  }
}

template <class T, class F>
void check_3d() {
  convolution_case<T, F>({2, 8, 4, 5, 6}, {8, 8, 3, 3, 3}, {.padding = {1, 1, 1}}).check_all_directions();
  convolution_case<T, F>(
      {2, 4, 6, 5, 7}, {6, 2, 2, 1, 3},
      {.padding = {1, 0, 0}, .padding_end = {{0, 1, 2}}, .stride = {2, 1, 1}, .dilation = {1, 1, 2}, .groups = 2})
      .check_all_directions();
}

}  // namespace

TEMPLATE_TEST_CASE("convolution matches the reference in every packed format", "[gpu][convolution]", half, bfloat16,
                   float, double) {
  NEEDS_GPU();
  check_1d<TestType, cx::NCW>();
  check_1d<TestType, cx::NWC>();
  check_2d<TestType, cx::NCHW>();
  check_2d<TestType, cx::NHWC>();
  check_3d<TestType, cx::NCDHW>();
  check_3d<TestType, cx::NDHWC>();
}

TEMPLATE_TEST_CASE("convolution matches the reference on strided tensors", "[gpu][convolution]", half, bfloat16, float,
                   double) {
  NEEDS_GPU();
  using T = TestType;
  using Image = cx::TensorDescriptor<T, cx::Strided<4>>;
  const auto convolution = [] { return cx::ConvolutionDescriptor<cx::Scalar<T>>{{.padding = {1, 1}}}; };
  const auto check = [&]<class F>(F, const cx::Dims<4>& in, const cx::Dims<4>& out) {
    convolution_case(convolution(), Image{{2, 8, 5, 6}, in}, cx::FilterDescriptor<T, F>{{8, 8, 3, 3}},
                     Image{{2, 8, 5, 6}, out})
        .check_all_directions();
  };
  check(cx::NHWC{}, {480, 1, 96, 16}, {720, 1, 144, 24});  // channel slices of wider tensors
  check(cx::NCHW{}, {600, 70, 8, 1}, {240, 30, 6, 1});     // padded rows
  check(cx::NCHW{}, {480, 60, 12, 2}, {1, 2, 16, 80});     // every other pixel, and the batch innermost
  check(cx::NHWC{}, {240, 30, 6, 1}, {240, 30, 1, 5});     // orders that differ from the filter's

  using Line = cx::TensorDescriptor<T, cx::Strided<3>>;
  convolution_case(cx::ConvolutionDescriptor<cx::Scalar<T>, 1>{}, Line{{2, 4, 9}, {100, 20, 2}},
                   cx::FilterDescriptor<T, cx::NCW>{{3, 4, 3}}, Line{{2, 3, 7}, {40, 1, 4}})
      .check_all_directions();
  using Volume = cx::TensorDescriptor<T, cx::Strided<5>>;
  convolution_case(cx::ConvolutionDescriptor<cx::Scalar<T>, 3>{}, Volume{{2, 4, 3, 4, 5}, {500, 1, 160, 40, 8}},
                   cx::FilterDescriptor<T, cx::NDHWC>{{3, 4, 2, 2, 2}}, Volume{{2, 3, 2, 3, 4}, {120, 40, 18, 5, 1}})
      .check_all_directions();
}

TEMPLATE_TEST_CASE("every engine honours alpha, beta and asymmetric padding", "[gpu][engines]", half, bfloat16, float) {
  NEEDS_GPU();
  const auto check = [](const auto& problem, cx::Blend<TestType> blend) {
    testing::for_each_direction([&]<cx::Direction D> {
      const testing::HostTensor expected = problem.expected(D, blend);
      testing::for_each_engine(
          {}, [&](const cx::Policy& policy) { return problem.template plan<D>(policy, blend); },
          [&](const auto& plan) {
            INFO(fmt::format("direction {} of {} on {} by {}", static_cast<int>(D), problem.convolution, problem.input,
                             plan));
            CHECK(relative_error(problem.result(plan, blend), expected) <= testing::tolerance<TestType>());
          });
    });
  };
  check(convolution_case<TestType, cx::NHWC>({4, 16, 8, 8}, {16, 16, 3, 3}, {.padding = {1, 1}}), {0.5, 2});
  check(convolution_case<TestType, cx::NCHW>({4, 16, 8, 8}, {16, 16, 3, 3}, {.padding = {1, 1}}), {0.5, 2});
  check(
      convolution_case<TestType, cx::NHWC>({4, 16, 8, 8}, {16, 16, 3, 3}, {.padding = {2, 0}, .padding_end = {{0, 1}}}),
      {});
  check(
      convolution_case<TestType, cx::NCHW>({4, 16, 8, 9}, {16, 16, 3, 3}, {.padding_end = {{1, 1}}, .stride = {2, 2}}),
      {});
}

TEST_CASE("strides of size-1 dimensions do not decide the layout", "[gpu][convolution]") {
  NEEDS_GPU();
  convolution_case<half, cx::NHWC>({4, 1, 8, 8}, {8, 1, 3, 3}).check_all_directions();
  convolution_case<half, cx::NCHW>({4, 8, 1, 1}, {16, 8, 1, 1}).check_all_directions();
  convolution_case<float, cx::NHWC>({4, 8, 5, 5}, {1, 8, 1, 1}).check_all_directions();
  convolution_case<float, cx::NHWC>({1, 1, 1, 1}, {1, 1, 1, 1}).check_all_directions();

  using Image = cx::TensorDescriptor<half, cx::Strided<4>>;
  const auto odd =
      convolution_case(cx::ConvolutionDescriptor<float>{}, Image{{4, 16, 1, 1}, {16, 1, 7, 1000}},
                       cx::FilterDescriptor<half, cx::NHWC>{{8, 16, 1, 1}}, Image{{4, 8, 1, 1}, {8, 1, 1, 3}});
  odd.check_all_directions();
  CHECK(odd.plan<cx::Direction::forward>().engine() ==
        convolution_case<half, cx::NHWC>({4, 16, 1, 1}, {8, 16, 1, 1}).plan<cx::Direction::forward>().engine());
}

TEST_CASE("half data accumulates in float unless asked", "[gpu][convolution]") {
  NEEDS_GPU();
  // Adding 1 to a half stops changing it at 2048.
  auto sum = convolution_case<half, cx::NHWC>({1, 8192, 1, 1}, {8, 8192, 1, 1});
  sum.x = testing::HostTensor{sum.x.dims, 1};
  sum.w = testing::HostTensor{sum.w.dims, 1};
  CHECK(sum.result(sum.plan<cx::Direction::forward>()).values == std::vector<double>(8, 8192));

  using Image = cx::TensorDescriptor<half, cx::NHWC>;
  const auto asked = convolution_case(cx::ConvolutionDescriptor<half>{}, Image{{2, 8, 4, 4}},
                                      cx::FilterDescriptor<half, cx::NHWC>{{8, 8, 1, 1}}, Image{{2, 8, 4, 4}});
  // Each of the eight additions may round.
  CHECK(asked.error(asked.plan<cx::Direction::forward>()) <= 4 * testing::tolerance<half>());
}

TEMPLATE_TEST_CASE("every engine overflows half to an infinity of the right sign", "[gpu][engines]", cx::NHWC,
                   cx::NCHW) {
  NEEDS_GPU();
  constexpr auto forward = cx::Direction::forward;
  auto problem = convolution_case<half, TestType>({2, 16, 6, 6}, {16, 16, 3, 3});
  const double sign = GENERATE(-1, 1);
  problem.x = testing::random(problem.input, 40, 60);
  problem.w = testing::random(problem.filter, 50 * sign - 10, 50 * sign + 10);
  testing::for_each_engine(
      {.allow_fft = false, .allow_winograd = false},
      [&](const cx::Policy& policy) { return problem.template plan<forward>(policy); },
      [&](const auto& plan) {
        INFO(plan.engine());
        CHECK(problem.result(plan).values == std::vector<double>(problem.y.size(), sign * INFINITY));
      });
}

TEST_CASE("every engine takes a misaligned float gradient", "[gpu][engines]") {
  NEEDS_GPU();
  constexpr auto backward_filter = cx::Direction::backward_filter;
  using Image = cx::TensorDescriptor<float, cx::NHWC>;
  const auto problem =
      convolution_case(cx::ConvolutionDescriptor<float>{}, Image{{1, 40, 7, 10}},
                       cx::FilterDescriptor<float, cx::NHWC>{{8, 40, 1, 1}}, Image{{1, 8, 7, 10}, cx::Alignment{4}});
  // The check gives an operand no more alignment than it was promised.
  testing::for_each_engine(
      {.allow_tf32 = true, .verify = true},
      [&](const cx::Policy& policy) { return problem.plan<backward_filter>(policy); },
      [&](const auto& plan) { CHECK(problem.error(plan) <= testing::tolerance<half>()); });
}

TEST_CASE("a misaligned pointer gets an engine that accepts it, or an error", "[gpu][convolution]") {
  NEEDS_GPU();
  const std::size_t offset = GENERATE(1, 2, 3);
  const auto problem = convolution_case<half, cx::NHWC>({2, 16, 6, 6}, {16, 16, 3, 3});
  const auto aligned = gpu().upload(problem.input, problem.x);
  const auto w = gpu().upload(problem.filter, problem.w);
  auto y = gpu().poisoned(problem.output);
  cx::DeviceBuffer<half> padded{aligned.size() + offset, gpu().stream};
  const cx::DeviceSpan<half> x = padded.span().subspan(offset);
  cx::check(cudaMemcpyAsync(x.data(), aligned.data(), aligned.size_bytes(), cudaMemcpyDefault, gpu().stream.native()),
            "copying");

  CHECK_THROWS_WITH(gpu().run(problem.plan<cx::Direction::forward>(), {.x = x, .w = w, .y = y}),
                    ContainsSubstring(fmt::format("x is aligned to {} bytes", x.alignment().bytes)));

  const cx::TensorDescriptor<half, cx::NHWC> loose{problem.input.shape(), x.alignment()};
  gpu().run(cx::plan_forward(gpu().handle, problem.convolution, loose, problem.filter), {.x = x, .w = w, .y = y});
  CHECK(relative_error(gpu().download(problem.output, y), problem.expected(cx::Direction::forward)) <=
        testing::tolerance<half>());
}

TEST_CASE("an output of the wrong shape is refused", "[gpu][convolution]") {
  NEEDS_GPU();
  using Image = cx::TensorDescriptor<float, cx::Strided<4>>;
  const auto with_output = [](Image output) {
    return cx::plan_convolution<cx::Direction::forward>(gpu().handle, cx::ConvolutionDescriptor<float>{},
                                                        cx::TensorDescriptor<float, cx::NCHW>{{1, 1, 4, 4}},
                                                        cx::FilterDescriptor<float, cx::NCHW>{{1, 1, 3, 3}}, output);
  };
  CHECK_THROWS_WITH(with_output({{1, 1, 3, 2}, {6, 6, 2, 1}}), ContainsSubstring("give [1, 1, 2, 2]"));
  CHECK_THROWS_WITH(with_output({{1, 1, 2, 2}, {4, 4, 1, 1}}), ContainsSubstring("let its elements overlap"));
}
