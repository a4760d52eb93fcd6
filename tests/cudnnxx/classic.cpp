#include <algorithm>
#include <cmath>

#include "convolution_case.hpp"

using cx::bfloat16, cx::half;
using testing::convolution_case, testing::for_each_direction, testing::gpu;

namespace {

template <cx::Direction D, class Case>
auto classic_of(const Case& problem) {
  return cx::classic::Convolution<D, typename Case::T>{problem.convolution, problem.input, problem.filter};
}

template <cx::Direction D, class Case>
double error_of(const Case& problem, const cx::classic::Result<D>& result, cx::Blend<typename Case::T> blend = {}) {
  const auto run = [&](const auto& operands) {
    cx::Workspace workspace{result.workspace_size, gpu().stream};
    classic_of<D>(problem)(gpu().handle, result.algorithm, operands, workspace, blend);
  };
  return relative_error(problem.template result_of<D>(run, blend), problem.expected(D, blend));
}

bool runs(const auto& result) { return result.status == CUDNN_STATUS_SUCCESS; }

}  // namespace

TEST_CASE("classic algorithms have names, and refuse what the classic API lacks") {
  using cx::Direction, cx::classic::Algorithm;
  CHECK(fmt::format("{}", Algorithm<Direction::forward>{CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING}) ==
        "classic:fft_tiling:fma");
  CHECK(Algorithm<Direction::backward_data>{CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, CUDNN_DEFAULT_MATH}
            .to_string() == "classic:winograd_nonfused:default");
  CHECK(Algorithm<Direction::backward_filter>{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, CUDNN_TENSOR_OP_MATH}.to_string() ==
        "classic:algo_3:tensor_op");

  const auto uneven = convolution_case<float, cx::NCHW>({1, 1, 4, 4}, {1, 1, 2, 2}, {.padding_end = {{1, 1}}});
  CHECK_THROWS_AS(classic_of<Direction::forward>(uneven), cx::NotSupported);
}

TEMPLATE_TEST_CASE("every classic algorithm that the default policy lists is right", "[gpu][classic]", half, bfloat16,
                   float, double) {
  NEEDS_GPU();
  const bool timed = GENERATE(false, true);
  const auto check = [&](const auto& problem) {
    for_each_direction([&]<cx::Direction D> {
      const auto classic = classic_of<D>(problem);
      const auto results = timed ? classic.find(gpu().handle) : classic.heuristics(gpu().handle);
      CHECK(runs(results.at(0)));
      CHECK(std::ranges::is_partitioned(results, [](const auto& result) { return runs(result); }));
      for (const auto& result : results) {
        if (!runs(result)) continue;
        INFO(fmt::format("direction {} on {} by {} ({})", static_cast<int>(D), problem.input, result.algorithm,
                         result.numerics));
        CHECK_FALSE((result.numerics.tf32 || result.numerics.winograd_nonfused));
        CHECK(result.milliseconds.has_value() == timed);
        CHECK(result.milliseconds >= results[0].milliseconds);
        CHECK(result.workspace_size == classic.workspace_size(gpu().handle, result.algorithm));
        CHECK(error_of(problem, result, {0.5, 2}) <= testing::tolerance<TestType>());
      }
    });
  };
  check(convolution_case<TestType, cx::NCHW>({4, 16, 10, 10}, {16, 16, 3, 3}, {.padding = {1, 1}}));
  check(convolution_case<TestType, cx::NCW>({4, 16, 20}, {8, 16, 3}, {.stride = {2}}));
}

TEST_CASE("the policy filters classic algorithms", "[gpu][classic]") {
  NEEDS_GPU();
  const auto problem = convolution_case<float, cx::NCHW>({8, 32, 14, 14}, {32, 32, 3, 3}, {.padding = {1, 1}});
  for_each_direction([&]<cx::Direction D> {
    const auto classic = classic_of<D>(problem);
    const auto any = [&](const cx::Policy& policy, auto has) {
      return std::ranges::any_of(classic.find(gpu().handle, policy), [&](const auto& r) { return runs(r) && has(r); });
    };
    const auto nonfused = [](const auto& r) { return r.numerics.winograd_nonfused; };
    CHECK(any({.allow_winograd_nonfused = true}, nonfused));
    CHECK_FALSE(any({}, nonfused));
    CHECK_FALSE(any({.allow_fft = false}, [](const auto& r) { return r.numerics.fft; }));
    CHECK_FALSE(any({.workspace_limit = 4096}, [](const auto& r) { return r.workspace_size > 4096; }));
    CHECK_FALSE(any({.deterministic = true}, [](const auto& r) { return !r.deterministic; }));
    CHECK(classic.find(gpu().handle, {.deterministic = true})[0].algorithm ==
          classic.heuristics(gpu().handle, {.deterministic = true})[0].algorithm);
    CHECK_THROWS_WITH(classic.heuristics(gpu().handle, {.exclude = {"classic"}}),
                      ContainsSubstring("excluded by name"));
  });
}

TEST_CASE("a classic algorithm runs under its own math type", "[gpu][classic]") {
  NEEDS_GPU();
  const auto problem = convolution_case<float, cx::NHWC>({16, 64, 14, 14}, {64, 64, 3, 3}, {.padding = {1, 1}});
  const auto classic = classic_of<cx::Direction::forward>(problem);
  const auto tf32 = classic.heuristics(gpu().handle, {.allow_tf32 = true})[0];
  const auto exact = classic.heuristics(gpu().handle)[0];
  INFO(fmt::format("{} and {}", tf32.algorithm, exact.algorithm));
  CHECK(tf32.numerics.tf32);
  CHECK(error_of(problem, tf32) > 1e-4);
  CHECK(error_of(problem, tf32) <= testing::tolerance<half>());
  CHECK(error_of(problem, exact) <= testing::tolerance<float>());
}

TEST_CASE("a classic run refuses a short workspace", "[gpu][classic]") {
  NEEDS_GPU();
  const auto problem = convolution_case<float, cx::NCHW>({4, 8, 10, 10}, {8, 8, 3, 3});
  cx::classic::Result<cx::Direction::forward> fft{{}, {CUDNN_CONVOLUTION_FWD_ALGO_FFT}};
  fft.workspace_size = classic_of<cx::Direction::forward>(problem).workspace_size(gpu().handle, fft.algorithm) / 2;
  REQUIRE(fft.workspace_size > 0);
  CHECK_THROWS_WITH(error_of(problem, fft), ContainsSubstring("are needed"));
  CHECK_THROWS_AS(
      classic_of<cx::Direction::forward>(problem).workspace_size(gpu().handle, {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT}),
      cx::NotSupported);
}

TEST_CASE("every classic algorithm that is listed overflows half to minus infinity", "[gpu][classic]") {
  NEEDS_GPU();
  constexpr auto forward = cx::Direction::forward;
  const std::int64_t channels = GENERATE(3, 16, 64);
  auto problem = convolution_case<half, cx::NHWC>({8, channels, 8, 8}, {24, channels, 3, 3});
  problem.x = testing::random(problem.input, 60, 80);
  problem.w = testing::random(problem.filter, -80, -60);
  const auto classic = classic_of<forward>(problem);
  for (const auto& result : classic.heuristics(gpu().handle, {.allow_fft = false, .allow_winograd = false})) {
    if (!runs(result)) continue;
    INFO(result.algorithm.to_string());
    cx::Workspace workspace{result.workspace_size, gpu().stream};
    const auto run = [&](const auto& operands) { classic(gpu().handle, result.algorithm, operands, workspace); };
    CHECK(problem.result_of<forward>(run).values == std::vector<double>(problem.y.size(), -INFINITY));
  }
}
