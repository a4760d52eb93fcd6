#include "convolution_case.hpp"
#include "families/convolution/slicer.hpp"
#include "planner/planner.hpp"

using cx::bfloat16, cx::half;
using testing::convolution_case, testing::for_each_direction, testing::gpu;

namespace {

/// A plan with exactly these slices, whatever a search would have picked.
template <cx::Direction D, class Case>
auto divided(const Case& problem, const std::vector<std::pair<int, int>>& slices,
             cx::Blend<typename Case::T> blend = {}) {
  namespace detail = cx::detail;
  const auto whole = detail::describe(D, problem.convolution, problem.input, problem.filter, problem.output, blend);
  const detail::Target target = detail::Target::of(gpu().handle);
  const detail::Slicer slicer{whole};
  std::vector<detail::Slicer::Part> parts;
  for (const auto& [size, count] : slices) {
    const detail::SharedPlan plan = make_plan(target, slicer.slice(size), cx::Policy{});
    parts.push_back({size, count, {plan->engine, plan->numerics, [plan] { return plan->executable; }}});
  }
  const detail::Problem joined{"divided", slots_of(whole),
                               [&](const detail::Target&, cx::Search) { return std::vector{slicer.join(parts)}; }};
  return cx::ConvolutionPlan<D, typename Case::T>{make_plan(target, joined, cx::Policy{})};
}

std::int64_t samples_in(const cx::Plan& plan) {
  std::int64_t samples = 0;
  for (const cx::Slice& slice : plan.slices()) samples += slice.size * slice.count;
  return samples;
}

}  // namespace

TEMPLATE_TEST_CASE("a mix of slices gives the whole batch's result", "[gpu][slices]", half, bfloat16, float, double) {
  NEEDS_GPU();
  const cx::Blend<TestType> blend = GENERATE(cx::Blend<TestType>{}, cx::Blend<TestType>{0.5, 2});
  const auto check = [&](const auto& problem) {
    for_each_direction([&]<cx::Direction D> {
      const auto plan = divided<D>(problem, {{1, 2}, {3, 1}, {8, 1}}, blend);
      INFO(fmt::format("direction {} on {} by {}", static_cast<int>(D), problem.input, plan));
      CHECK(samples_in(plan) == 13);
      CHECK(problem.error(plan, blend) <= testing::tolerance<TestType>());
    });
  };
  check(convolution_case<TestType, cx::NHWC>({13, 8, 6, 6}, {16, 8, 3, 3}, {.padding = {1, 1}}));
  // A sample has an odd number of elements, so most slices start misaligned.
  check(convolution_case<TestType, cx::NCHW>({13, 3, 7, 7}, {5, 3, 3, 3}));
  check(convolution_case<TestType, cx::NWC>({13, 3, 9}, {5, 3, 3}));
}

TEMPLATE_TEST_CASE("weight gradients lose nothing over slices", "[gpu][slices]", half, bfloat16) {
  NEEDS_GPU();
  // The slices' gradients are 4097, -4096, 4097, ...: neither half type holds the first, so any rounding shows.
  auto problem = convolution_case<TestType, cx::NHWC>({64, 8, 1, 2}, {8, 8, 1, 1});
  for (std::size_t i = 0; i < problem.x.size(); ++i) {
    const bool odd_sample = i / 16 % 2 == 1;
    problem.x[i] = i % 2 == 0 ? 64 : 1;
    problem.y[i] = i % 2 == 0 ? (odd_sample ? -64 : 64) : (odd_sample ? 0 : 1);
  }
  const auto plan = divided<cx::Direction::backward_filter>(problem, {{1, 64}});
  CHECK(problem.result(plan).values == std::vector<double>(64, 32));
}

TEST_CASE("a search over slices stays within the limit and is right", "[gpu][slices]") {
  NEEDS_GPU();
  const cx::MicroBatch sizes = GENERATE(cx::MicroBatch::powers_of_two, cx::MicroBatch::all);
  const auto problem = convolution_case<half, cx::NCHW>({6, 32, 28, 28}, {32, 32, 3, 3}, {.padding = {1, 1}});
  for_each_direction([&]<cx::Direction D> {
    const auto plan = problem.plan<D>({.workspace_limit = 300 << 10, .micro_batch = sizes});
    INFO(plan.to_string());
    CHECK(plan.workspace_size() <= 300 << 10);
    CHECK(plan.milliseconds().has_value());
    CHECK((plan.slices().empty() || samples_in(plan) == 6));
    CHECK(problem.error(plan) <= testing::tolerance<half>());
  });
}

TEST_CASE("convolutions share one budget through their Pareto fronts", "[gpu][slices]") {
  NEEDS_GPU();
  const auto problem = convolution_case<half, cx::NCHW>({8, 64, 20, 20}, {64, 64, 3, 3}, {.padding = {1, 1}});
  const cx::Policy policy{.micro_batch = cx::MicroBatch::powers_of_two};
  const auto forward = cx::pareto_plans<cx::Direction::forward>(gpu().handle, problem.convolution, problem.input,
                                                                problem.filter, policy);
  const auto backward = cx::pareto_plans<cx::Direction::backward_data>(gpu().handle, problem.convolution, problem.input,
                                                                       problem.filter, policy);

  const std::vector fronts{cx::costs(forward), cx::costs(backward)};
  for (const std::vector<cx::Cost>& front : fronts) CHECK(cx::pareto_front(front).size() == front.size());
  for (const auto& plan : forward) CHECK(problem.error(plan) <= testing::tolerance<half>());

  constexpr std::size_t budget = 1 << 20;
  const auto choice = cx::share_workspace(fronts, budget);
  REQUIRE(choice);
  CHECK(forward[choice->at(0)].workspace_size() + backward[choice->at(1)].workspace_size() <= budget);
  CHECK(problem.error(backward[choice->at(1)]) <= testing::tolerance<half>());
}
