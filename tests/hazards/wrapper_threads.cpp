// cudnnxx from many threads at once.

#include <array>
#include <future>
#include <latch>
#include <string>
#include <vector>

#include "../cudnnxx/batch_norm_case.hpp"
#include "../cudnnxx/convolution_case.hpp"

namespace {

using testing::Gpu, testing::HostTensor;

/// Catch2's macros serve one thread, so the others only report.
struct Finding {
  std::string what;
  double error = 0;
  double tolerance = 0;
};

/// One thread's stream and handle, and how far each of its results is from the reference.
struct Worker {
  static constexpr int runs = 30;

  Gpu own;
  std::vector<Finding> findings;

  void repeat(const auto& plan, const typename std::remove_cvref_t<decltype(plan)>::Operands& operands) const {
    for (int i = 0; i < runs; ++i) own.run(plan, operands);
  }

  template <class T>
  void compare(const char* name, const auto& descriptor, const cx::DeviceBuffer<T>& buffer,
               const HostTensor& expected) {
    findings.push_back({fmt::format("{}, {}", name, descriptor),
                        relative_error(own.download(descriptor, buffer), expected), testing::tolerance<T>()});
  }

  void convolve(const auto& problem, const cx::Policy& policy) {
    const auto& [convolution, input, filter, output, x_values, w_values, dy_values] = problem;
    const auto x = own.upload(input, x_values), w = own.upload(filter, w_values), dy = own.upload(output, dy_values);
    auto y = own.poisoned(output), dx = own.poisoned(input), dw = own.poisoned(filter);
    repeat(cx::plan_forward(own.handle, convolution, input, filter, policy), {.x = x, .w = w, .y = y});
    repeat(cx::plan_backward_data(own.handle, convolution, input, filter, policy), {.dy = dy, .w = w, .dx = dx});
    repeat(cx::plan_backward_filter(own.handle, convolution, input, filter, policy), {.x = x, .dy = dy, .dw = dw});
    compare("convolution's y", output, y, problem.expected(cx::Direction::forward));
    compare("convolution's dx", input, dx, problem.expected(cx::Direction::backward_data));
    compare("convolution's dw", filter, dw, problem.expected(cx::Direction::backward_filter));
  }

  void normalise(const auto& problem, const cx::Policy& policy) {
    const auto& parameters = problem.norm.parameters();
    const auto x = own.upload(problem.data, problem.x), dy = own.upload(problem.data, problem.dy);
    const auto scale = own.upload(parameters, problem.scale), bias = own.upload(parameters, problem.bias);
    auto y = own.poisoned(problem.data), dx = own.poisoned(problem.data);
    auto dscale = own.poisoned(parameters), dbias = own.poisoned(parameters);
    repeat(cx::plan_training(own.handle, problem.norm, policy), {.x = x, .y = y, .scale = scale, .bias = bias});
    repeat(cx::plan_backward(own.handle, problem.norm, policy),
           {.x = x, .dy = dy, .dx = dx, .scale = scale, .dscale = dscale, .dbias = dbias});

    const testing::Moments batch = moments(problem.x, problem.scale.dims, problem.options.epsilon);
    const testing::NormGradients d = norm_gradients(problem.x, problem.dy, problem.scale, problem.options.epsilon);
    compare("batch norm's y", problem.data, y, problem.forward(batch.mean, batch.variance));
    compare("batch norm's dx", problem.data, dx, d.dx);
    compare("batch norm's dscale", parameters, dscale, d.dscale);
    compare("batch norm's dbias", parameters, dbias, d.dbias);
  }
};

template <class T, class F>
auto convolution_of(int batch) {
  return testing::convolution_case<T, F>({batch, 16, 8, 8}, {16, 16, 3, 3}, {.padding = {1, 1}});
}

template <class T, class F>
auto norm_of(int batch) {
  return testing::BatchNormCase<T, F>{cx::TensorDescriptor<T, F>{cx::TensorShape<4>{batch, 16, 5, 5}}, {}};
}

}  // namespace

TEST_CASE("eight threads with their own handles and streams plan and run at once", "[gpu]") {
  NEEDS_GPU();
  constexpr int threads = 8;
  constexpr int rounds = 3;
  constexpr std::size_t plans_of_a_round = 10;
  cx::PlanCache cache;
  std::latch start{threads};

  // Each thread has data of its own, for two problems that all threads have and two that no other has.
  const auto work = [&](const auto& common, const auto& common_norm, const auto& single, const auto& single_norm) {
    start.arrive_and_wait();
    Worker worker;
    for (int round = 0; round < rounds; ++round) {
      worker.convolve(common, {.search = cx::Search::timed, .cache = &cache});
      worker.normalise(common_norm, {.cache = &cache});
      worker.convolve(single, {.cache = &cache});
      worker.normalise(single_norm, {.cache = &cache});
    }
    return worker.findings;
  };
  std::array<std::future<std::vector<Finding>>, threads> results;
  for (int thread = 0; thread < threads; ++thread) {
    results[thread] =
        std::async(std::launch::async, work, convolution_of<float, cx::NCHW>(4), norm_of<cx::half, cx::NHWC>(6),
                   convolution_of<cx::half, cx::NHWC>(2 + thread), norm_of<float, cx::NCHW>(6 + thread));
  }

  for (int thread = 0; thread < threads; ++thread) {
    for (const Finding& finding : results[thread].get()) {
      CAPTURE(thread, finding.what);
      CHECK(finding.error <= finding.tolerance);
    }
  }
  CHECK(cache.statistics().plans == plans_of_a_round / 2 * (1 + threads));
  CHECK(cache.statistics().hits >= plans_of_a_round * threads * (rounds - 1));
}
