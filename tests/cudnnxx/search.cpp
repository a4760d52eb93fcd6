// What a policy promises, on the GPU, under the heuristics and under a timed search.

#include <cuda.h>
#include <dlfcn.h>

#include "batch_norm_case.hpp"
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

TEST_CASE("a policy gets the engine and the knobs that it names", "[gpu][search]") {
  NEEDS_GPU();
  const auto problem = convolution_case<half, cx::NHWC>({4, 32, 14, 14}, {32, 32, 3, 3});
  cx::PlanCache cache;
  const auto plan_by = [&](const std::string& engine) {
    return problem.plan<cx::Direction::forward>({.cache = &cache, .engine = engine});
  };
  const auto any = [&](const cx::Policy& policy) { return problem.plan<cx::Direction::forward>(policy); };
  testing::for_each_engine({.cache = &cache}, any, [&](const auto& listed) {
    const auto plan = plan_by(listed.engine());
    CHECK(plan.engine() == listed.engine());
    CHECK(problem.error(plan) <= testing::tolerance<half>());
  });
  CHECK_THROWS_WITH(plan_by("eng999"), ContainsSubstring("not eng999, which the policy asks for"));

  // Knobs that the heuristics do not suggest are checked.
  for (const char* name : {"eng1:k2=1", "eng1:k2=2"}) {
    const auto plan = plan_by(name);
    CHECK(plan.engine() == name);
    CHECK(problem.error(plan) <= testing::tolerance<half>());
  }
  CHECK(cache.statistics().checks >= 2);
}

TEST_CASE("batch norm is right on fewer multiprocessors", "[gpu][search]") {
  NEEDS_GPU();
  const testing::BatchNormCase<half, cx::NHWC> problem{cx::TensorDescriptor<half, cx::NHWC>{{8, 32, 16, 16}}};
  problem.check(cx::plan_training(gpu().handle, problem.norm, {.multiprocessors = 8}));
  problem.check(cx::plan_backward(gpu().handle, problem.norm, {.multiprocessors = 8}));
}

TEST_CASE("a plan keeps to the policy's multiprocessors", "[gpu][search]") {
  NEEDS_GPU();
  const auto problem = convolution_case<half, cx::NHWC>({8, 64, 28, 28}, {64, 64, 3, 3});
  cx::PlanCache cache;
  // CUDA's runtime cannot read the launches of cuDNN's kernels.
  const auto read_launch = reinterpret_cast<decltype(&cuGraphKernelNodeGetParams)>(
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGraphKernelNodeGetParams_v2"));
  REQUIRE(read_launch != nullptr);
  const auto blocks_on = [&](int multiprocessors) {
    const auto plan = problem.plan<cx::Direction::forward>({.cache = &cache, .multiprocessors = multiprocessors});
    INFO(plan.to_string());
    CHECK(problem.error(plan) <= testing::tolerance<half>());
    cx::Workspace workspace{plan.workspace_size(), gpu().stream};
    cudaGraph_t graph = nullptr;
    problem.result_of<cx::Direction::forward>([&](const auto& operands) {
      cx::check(cudaStreamBeginCapture(gpu().stream.native(), cudaStreamCaptureModeThreadLocal), "capturing");
      plan(gpu().handle, operands, workspace);
      cx::check(cudaStreamEndCapture(gpu().stream.native(), &graph), "capturing");
    });
    std::array<cudaGraphNode_t, 8> nodes{};
    std::size_t count = nodes.size();
    cx::check(cudaGraphGetNodes(graph, nodes.data(), &count), "listing the launches");
    unsigned most = 0;
    for (cudaGraphNode_t node : std::span{nodes}.first(count)) {
      CUDA_KERNEL_NODE_PARAMS launch{};
      if (read_launch(node, &launch) == CUDA_SUCCESS)
        most = std::max(most, launch.gridDimX * launch.gridDimY * launch.gridDimZ);
    }
    cudaGraphDestroy(graph);
    return most;
  };
  CHECK(blocks_on(0) > 16);
  for (const unsigned limit : {8, 16}) {
    const unsigned blocks = blocks_on(static_cast<int>(limit));
    CHECK(blocks > 0);
    CHECK(blocks <= limit);
  }
  CHECK_THROWS_WITH(blocks_on(100000), ContainsSubstring("but the GPU has"));
  CHECK_THROWS_WITH(cx::plan_set(gpu().handle, problem.input, {.multiprocessors = 8}),
                    ContainsSubstring("cannot be kept to 8 multiprocessors"));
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
