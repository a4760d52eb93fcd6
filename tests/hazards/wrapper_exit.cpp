// Objects that outlive the main function. These tests pass only if the program then ends with status 0.

#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "../cudnnxx/convolution_case.hpp"
#include "families/convolution/plan.hpp"
#include "profile.hpp"

namespace {

/// Made before CUDA and cuDNN start, and so destroyed after they have shut down.
std::vector<std::shared_ptr<void>> globals;
thread_local std::vector<std::shared_ptr<void>> thread_locals;

template <class T, class... Arguments>
T& keep(std::vector<std::shared_ptr<void>>& list, Arguments&&... arguments) {
  const auto object = std::make_shared<T>(std::forward<Arguments>(arguments)...);
  list.insert(list.begin(), object);
  return *object;
}

auto small_convolution() { return testing::convolution_case<cx::half, cx::NHWC>({4, 16, 12, 12}, {16, 16, 3, 3}); }

/// Runs a convolution with nothing but objects that `list` keeps, and returns its error.
double convolve_with(std::vector<std::shared_ptr<void>>& list) {
  auto& problem = keep<decltype(small_convolution())>(list, small_convolution());
  const auto& own = keep<testing::Gpu>(list);
  auto& cache = keep<cx::PlanCache>(list);
  auto& plan = keep<cx::ForwardPlan<cx::half>>(
      list, cx::plan_forward(own.handle, problem.convolution, problem.input, problem.filter, {.cache = &cache}));
  const auto x = own.upload(problem.input, problem.x), w = own.upload(problem.filter, problem.w);
  auto& y = keep<cx::DeviceBuffer<cx::half>>(list, own.poisoned(problem.output));
  own.run(plan, {.x = x, .w = w, .y = y});
  return relative_error(own.download(problem.output, y), problem.expected(cx::Direction::forward));
}

}  // namespace

TEST_CASE("global descriptors and plans allow a clean exit") {
  auto& problem = keep<decltype(small_convolution())>(globals, small_convolution());
  CHECK(problem.input.native() != nullptr);
  CHECK(problem.filter.native() != nullptr);
  CHECK(problem.convolution.native() != nullptr);
  const auto described = describe(cx::Direction::forward, problem.convolution, problem.input, problem.filter,
                                  problem.output, cx::detail::Blending{});
  CHECK(keep<cx::Plan>(globals, plan_convolution(testing::recorded_h100(), described, {})).engine().starts_with("eng"));
}

TEST_CASE("global and thread-local handles, plans and buffers allow a clean exit", "[gpu][api_errors]") {
  NEEDS_GPU();
  CHECK(convolve_with(globals) <= testing::tolerance<cx::half>());
  CHECK(convolve_with(thread_locals) <= testing::tolerance<cx::half>());
  double elsewhere = 1;
  std::thread{[&] { elsewhere = convolve_with(thread_locals); }}.join();
  CHECK(elsewhere <= testing::tolerance<cx::half>());
}
