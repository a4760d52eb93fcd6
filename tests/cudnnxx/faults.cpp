// The table of cuDNN's known faults, with no GPU: on made-up engines, and on recorded cards.

#include "planner/faults.hpp"

#include <cudnnxx/cudnnxx.hpp>

#include "base/layouts.hpp"
#include "families/attention/passes.hpp"
#include "families/convolution/plan.hpp"
#include "planner/cache.hpp"
#include "planner/planner.hpp"
#include "profile.hpp"
#include "support/test.hpp"

namespace cx = cudnnxx;
namespace detail = cudnnxx::detail;
using cx::Direction;
using detail::AttentionPass;
using Names = std::vector<std::string>;

namespace {

detail::ConvolutionProblem convolution(Direction direction, const std::vector<std::int64_t>& input,
                                       const std::vector<std::int64_t>& filter) {
  const auto layout = [](const auto& dims) {
    return detail::packed(CUDNN_DATA_BFLOAT16, cx::Order::channels_first, dims);
  };
  std::vector output{input[0], filter[0]};
  for (std::size_t axis = 2; axis < input.size(); ++axis) output.push_back(input[axis] - filter[axis] + 1);
  const detail::Convolution plain{.compute = CUDNN_DATA_FLOAT,
                                  .rank = static_cast<int>(input.size()) - 2,
                                  .stride = {1, 1, 1},
                                  .dilation = {1, 1, 1},
                                  .groups = 1};
  return {direction, plain, layout(input), layout(filter), layout(output)};
}

detail::ConvolutionProblem volume(Direction direction) {
  return convolution(direction, {1, 16, 124, 1282, 722}, {16, 16, 1, 3, 3});
}

detail::ConvolutionProblem image(Direction direction) {
  return convolution(direction, {8, 16, 32, 32}, {16, 16, 3, 3});
}

Names barred(const detail::Subject& subject, int architecture, cx::Version cudnn) {
  const auto list = [] {
    return std::vector<detail::Candidate>{{"eng2"}, {"eng4"}, {"eng5"}, {"eng23:k2=1"}, {"eng230"}, {"eng58"}};
  };
  Names names;
  for (const auto& engine : vetted(subject, {.architecture = architecture, .cudnn = cudnn}, list)) {
    if (engine.fault) names.push_back(engine.name);
  }
  return names;
}

/// Why the card has no engine for this pass, or nothing if it has one.
std::string refusal_of(AttentionPass pass, int architecture, std::int64_t qk_size, std::int64_t v_size,
                       cx::Version cudnn = {9, 19}) {
  const auto qk = cx::heads_first<cx::half>({2, 4, 256, qk_size});
  const cx::AttentionDescriptor attention{qk, qk, cx::heads_first<cx::half>({2, 4, 256, v_size})};
  detail::Target target = testing::recorded_gpu(architecture);
  target.cudnn = cudnn;
  const detail::Problem problem = detail::attention::problem_for(pass, detail::Access::erased(attention));
  return problem.candidates(target, cx::Search::heuristics).at(0).fault.value_or("");
}

}  // namespace

TEST_CASE("a known fault bars its engine only for its operation, versions and cards") {
  CHECK(barred(volume(Direction::forward), 90, {9, 14}) == Names{"eng23:k2=1"});
  CHECK(barred(volume(Direction::forward), 90, {9, 7, 1}).empty());
  CHECK(barred(volume(Direction::forward), 90, {9, 15}).empty());
  CHECK(barred(volume(Direction::backward_data), 90, {9, 19}) == Names{"eng23:k2=1"});
  CHECK(barred(volume(Direction::backward_filter), 90, {9, 14}).empty());
  detail::ConvolutionProblem line = convolution(Direction::forward, {3, 16, 280}, {8, 16, 2});
  CHECK(barred(line, 90, {9, 19}).empty());
  line.input = detail::packed(CUDNN_DATA_FP8_E4M3, cx::Order::channels_last, {3, 16, 280});
  line.filter = detail::packed(CUDNN_DATA_FP8_E4M3, cx::Order::channels_last, {8, 16, 2});
  CHECK(barred(line, 90, {9, 19}).empty());
  line.input = detail::packed(CUDNN_DATA_FP8_E4M3, cx::Order::channels_first, {3, 16, 280});
  CHECK(barred(line, 90, {9, 19}) == Names{"eng4"});
  CHECK(barred(image(Direction::forward), 90, {9, 14}).empty());
  CHECK(barred(image(Direction::forward), 86, {9, 23, 1}) == Names{"eng5"});
  CHECK(barred(image(Direction::forward), 89, {9, 23, 1}).empty());
  CHECK(barred(image(Direction::forward), 120, {9, 19}) == Names{"eng58"});
}

TEST_CASE("a fault can depend on an engine's knobs, and can leave the engine to the policy or the check") {
  const auto marked = [](const detail::Subject& subject, const std::string& name) {
    const auto list = [&] { return std::vector<detail::Candidate>{{name}}; };
    return vetted(subject, {.architecture = 90, .cudnn = {9, 19}}, list).at(0);
  };
  detail::ConvolutionProblem forward = image(Direction::forward);
  CHECK_FALSE(marked(forward, "eng47:k2=15,k22=0").fault);
  forward.input = detail::packed(CUDNN_DATA_HALF, cx::Order::channels_first, {8, 16, 32, 32});
  CHECK(marked(forward, "eng47:k2=15,k22=0").fault);
  CHECK_FALSE(marked(forward, "eng47:k2=22").fault);

  const detail::ConvolutionProblem filter = image(Direction::backward_filter);
  CHECK_FALSE(marked(filter, "eng47:k0=1,k2=5").numerics.reduced_precision_reduction);
  CHECK(marked(filter, "eng47:k0=35,k2=5").numerics.reduced_precision_reduction);
  CHECK_FALSE(marked(filter, "eng47:k0=35,k2=5").fault);
  CHECK(marked(filter, "eng61:k2=1").numerics.reduced_precision_reduction);
  CHECK(marked(filter, "eng17:k25=1").numerics.winograd_nonfused);
  for (const std::int64_t channels : {3, 8}) {
    const auto product = convolution(Direction::backward_filter, {8, channels, 28, 28}, {96, channels, 1, 1});
    CHECK(marked(product, "eng62:k25=1").numerics.reduced_precision_reduction == (channels == 3));
  }

  const auto after = [](cudnnDataType_t type, std::int64_t channels, Names kinds) {
    return detail::Epilogue{detail::packed(type, cx::Order::channels_last, {8, channels, 1, 1}), std::move(kinds)};
  };
  detail::Epilogue usual = after(CUDNN_DATA_HALF, 16, {"add", "relu"});
  CHECK_FALSE((marked(usual, "eng39:k25=1").fault || marked(usual, "eng39:k25=1").is_unproven));
  CHECK(marked(after(CUDNN_DATA_HALF, 5, {"add", "relu"}), "eng39:k25=1").fault);
  CHECK(marked(after(CUDNN_DATA_FLOAT, 16, {"add", "relu"}), "eng39:k25=1").fault);
  CHECK(marked(after(CUDNN_DATA_HALF, 16, {"add", "clamp"}), "eng39:k25=1").is_unproven);
  CHECK(marked(after(CUDNN_DATA_HALF, 16, {"add", "add"}), "eng39:k25=1").numerics.reduced_precision_reduction);
  CHECK_FALSE(marked(usual, "eng10").fault);
  usual.has_numbers = true;
  CHECK(marked(usual, "eng10").fault);
}

TEST_CASE("a barred engine is not planned, even if it is the only one left or a cache names it") {
  detail::Target target = testing::recorded_h100();
  target.cudnn = {9, 14};
  struct Idle final : detail::Executable {
    void run(cudnnHandle_t /*handle*/, detail::Pointers /*operands*/, void* /*workspace*/) const override {}
  };
  const auto list = [] {
    const auto build = [] { return std::make_shared<Idle>(); };
    return std::vector<detail::Candidate>{{.name = "eng23", .build = build}, {.name = "eng1", .build = build}};
  };
  const detail::Problem problem{"a volume", {}, [&](const detail::Target& on, cx::Search) {
                                  return vetted(volume(Direction::forward), on, list);
                                }};
  CHECK(make_plan(target, problem, cx::Policy{})->engine == "eng1");
  CHECK_THROWS_WITH(make_plan(target, problem, cx::Policy{.exclude = {"eng1"}}),
                    ContainsSubstring("wrong values for large 3-D convolutions") && ContainsSubstring("pytorch"));

  cx::PlanCache cache;
  const cx::Policy timed{.search = cx::Search::timed, .cache = &cache};
  detail::CacheState& state = detail::CacheState::of(cache);
  state.store_measurements(state.key(target, problem.description, timed), {{"eng23", 0, {1}}, {"eng1", 0, {2}}});
  CHECK(make_plan(target, problem, timed)->engine == "eng1");
}

TEST_CASE("on a recorded H100, a large volume is planned without the faulty engine") {
  const Direction direction = GENERATE(Direction::forward, Direction::backward_data);
  detail::Target target = testing::recorded_h100();
  target.cudnn = {9, 14};
  for (const auto& engine : undivided(volume(direction)).candidates(target, cx::Search::timed)) {
    CHECK(engine.fault.has_value() == (engine.name == "eng23" || engine.name.starts_with("eng23:")));
  }
  CHECK_FALSE(plan_convolution(target, volume(direction), {})->engine.starts_with("eng23"));
}

TEST_CASE("what a card cannot do in attention is refused in the user's terms") {
  using enum AttentionPass;
  for (const AttentionPass pass : {inference, training, backward}) {
    CHECK_THAT(refusal_of(pass, 75, 64, 64), ContainsSubstring("attention needs Ampere or later"));
    CHECK_THAT(refusal_of(pass, 90, 64, 64, {9, 10, 1}), ContainsSubstring("faulty in cuDNN 9.10.0 and 9.10.1"));
    CHECK_THAT(refusal_of(pass, 120, 64, 64, {9, 14}), ContainsSubstring("needs cuDNN 9.18.1"));
    for (const int architecture : {80, 86, 89, 90}) CHECK(refusal_of(pass, architecture, 128, 128).empty());
  }
  CHECK(refusal_of(training, 80, 256, 256).empty());
  CHECK_THAT(refusal_of(training, 80, 256, 256, {9, 9}), ContainsSubstring("needs Hopper, or cuDNN 9.10.2"));
  CHECK_THAT(refusal_of(backward, 80, 256, 256), ContainsSubstring("head size of at most 128"));
  CHECK_THAT(refusal_of(backward, 100, 256, 256), ContainsSubstring("head size of at most 128, or 192"));
  CHECK(refusal_of(backward, 90, 256, 256).empty());
  CHECK(refusal_of(backward, 90, 192, 128).empty());
  CHECK_THAT(refusal_of(backward, 90, 256, 128), ContainsSubstring("unequal head sizes"));
}

TEST_CASE("a card without bfloat16 says so") {
  const Direction direction = GENERATE(Direction::forward, Direction::backward_data, Direction::backward_filter);
  CHECK_THROWS_WITH(plan_convolution(testing::recorded_gpu(75), image(direction), {}),
                    ContainsSubstring("bfloat16 convolution needs Ampere or later"));
  CHECK(plan_convolution(testing::recorded_gpu(80), image(direction), {})->engine.starts_with("eng"));
}
