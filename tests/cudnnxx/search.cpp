// What a policy promises, on the GPU, under the heuristics and under a timed search.

#include "convolution_case.hpp"

using cx::half;
using testing::convolution_case, testing::for_each_direction, testing::gpu;

TEST_CASE("float means float unless TF32 is allowed", "[gpu][search]") {
  NEEDS_GPU();
  const cx::Search search = GENERATE(cx::Search::heuristics, cx::Search::timed);
  const auto problem = convolution_case<float, cx::NHWC>({8, 64, 14, 14}, {64, 64, 3, 3}, {.padding = {1, 1}});
  for_each_direction([&]<cx::Direction D> {
    const auto exact = problem.plan<D>({.search = search});
    INFO(exact.to_string());
    CHECK_FALSE(exact.numerics().tf32);
    CHECK_FALSE(exact.numerics().winograd_nonfused);
    CHECK(problem.error(exact) <= testing::tolerance<float>());
    CHECK(exact.milliseconds().has_value() == (search == cx::Search::timed));

    const auto loose = problem.plan<D>({.allow_tf32 = true, .search = search});
    INFO(loose.to_string());
    const double error = problem.error(loose);
    CHECK(error <= testing::tolerance<half>());
    CHECK((error > 1e-4) == loose.numerics().tf32);
  });
}

TEST_CASE("without FFT and Winograd, one huge pixel stays within the filter's reach", "[gpu][search]") {
  NEEDS_GPU();
  auto problem = convolution_case<float, cx::NCHW>({4, 16, 16, 16}, {16, 16, 3, 3}, {.padding = {1, 1}});
  problem.x = testing::HostTensor{problem.x.dims};
  problem.x[7 * 16 + 7] = 1e10;
  const testing::HostTensor expected = problem.expected(cx::Direction::forward);
  const auto leaks = [&](const cx::ForwardPlan<float>& plan) {
    const testing::HostTensor y = problem.result(plan);
    for (std::size_t i = 0; i < y.size(); ++i) {
      if (expected[i] == 0 && y[i] != 0) return true;
    }
    return false;
  };

  CHECK_FALSE(leaks(problem.plan<cx::Direction::forward>(
      {.allow_fft = false, .allow_winograd = false, .search = cx::Search::timed})));
  testing::for_each_engine(
      {.allow_winograd_nonfused = true},
      [&](const cx::Policy& policy) { return problem.plan<cx::Direction::forward>(policy); },
      [&](const auto& plan) {
        INFO(plan.to_string());
        CHECK((!leaks(plan) || plan.numerics().fft || plan.numerics().winograd));
      });
}

TEST_CASE("a deterministic policy gives the same bits with a search, slices or a cache", "[gpu][search]") {
  NEEDS_GPU();
  const auto problem = convolution_case<float, cx::NCHW>({32, 8, 20, 20}, {8, 8, 3, 3});
  for_each_direction([&]<cx::Direction D> {
    const auto first = problem.plan<D>({.deterministic = true});
    CHECK_FALSE(first.numerics().nondeterministic);
    const std::vector<double> bits = problem.result(first).values;

    cx::PlanCache cache;
    static_cast<void>(problem.plan<D>({.search = cx::Search::timed, .cache = &cache}));
    for (const cx::MicroBatch slices : {cx::MicroBatch::undivided, cx::MicroBatch::powers_of_two}) {
      const auto again =
          problem.plan<D>({.deterministic = true, .search = cx::Search::timed, .micro_batch = slices, .cache = &cache});
      CHECK(again.engine() == first.engine());
      CHECK((problem.result(again).values == bits));
    }
  });
}

TEST_CASE("a search with beta leaves no trace in the result", "[gpu][search]") {
  NEEDS_GPU();
  convolution_case<half, cx::NHWC>({4, 16, 10, 10}, {16, 16, 3, 3})
      .check_all_directions({.search = cx::Search::timed}, {2, 1});
}

TEST_CASE("a search respects the workspace limit", "[gpu][search]") {
  NEEDS_GPU();
  const std::size_t limit = GENERATE(0, 64 << 10);
  const auto problem = convolution_case<half, cx::NCHW>({16, 32, 14, 14}, {32, 32, 3, 3});
  const auto plan = problem.plan<cx::Direction::forward>({.workspace_limit = limit, .search = cx::Search::timed});
  CHECK(plan.workspace_size() <= limit);
  CHECK(problem.error(plan) <= testing::tolerance<half>());
}

TEST_CASE("a search refuses a stream that is being captured", "[gpu][search]") {
  NEEDS_GPU();
  const auto problem = convolution_case<float, cx::NCHW>({2, 4, 6, 6}, {4, 4, 3, 3});
  cx::check(cudaStreamBeginCapture(gpu().stream.native(), cudaStreamCaptureModeThreadLocal), "capturing");
  CHECK_THROWS_WITH(problem.plan<cx::Direction::forward>({.search = cx::Search::timed}),
                    ContainsSubstring("plan before the capture"));
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(gpu().stream.native(), &graph) == cudaSuccess);
  cudaGraphDestroy(graph);
}
