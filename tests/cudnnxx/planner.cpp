// The planner and the engine filters, with no GPU: on made-up candidates, and on a recorded H100.

#include "planner/planner.hpp"

#include <cudnnxx/cudnnxx.hpp>

#include "base/layouts.hpp"
#include "families/batch_norm/passes.hpp"
#include "families/convolution/plan.hpp"
#include "profile.hpp"
#include "support/test.hpp"

namespace cx = cudnnxx;
namespace detail = cudnnxx::detail;

namespace {

struct Idle final : detail::Executable {
  explicit Idle(std::size_t workspace) : bytes{workspace} {}
  void run(cudnnHandle_t /*handle*/, detail::Pointers /*operands*/, void* /*workspace*/) const override {}
  [[nodiscard]] std::size_t workspace_size() const override { return bytes; }
  std::size_t bytes;
};

detail::Candidate engine(std::string name, cx::Numerics numerics = {}, std::size_t workspace = 0) {
  return {std::move(name), numerics, [workspace] { return std::make_shared<Idle>(workspace); }};
}

std::string pick(const std::vector<detail::Candidate>& candidates, const cx::Policy& policy = {}) {
  return make_plan(detail::Target{}, {"a problem", {}, [&](const detail::Target&, cx::Search) { return candidates; }},
                   policy)
      ->engine;
}

template <class T, class F>
cx::Plan plan_offline(cx::Direction direction, const cx::TensorShape<4>& x, const cx::Policy& policy = {}) {
  const cx::TensorDescriptor<T, F> input{x};
  const cx::FilterDescriptor<T, F> filter{{x.c, x.c, 3, 3}};
  const cx::ConvolutionDescriptor<float> convolution{{.padding = {1, 1}}};
  const auto problem = describe(direction, convolution, input, filter, input, detail::Blending{});
  return cx::Plan{plan_convolution(testing::recorded_h100(), problem, policy)};
}

}  // namespace

TEST_CASE("each numerical note needs its own field") {
  const auto allowed = [](cx::Numerics numerics, const cx::Policy& policy) {
    return pick({engine("special", numerics), engine("plain")}, policy) == "special";
  };
  CHECK_FALSE(allowed({.tf32 = true}, {}));
  CHECK(allowed({.tf32 = true}, {.allow_tf32 = true}));
  CHECK(allowed({.fft = true}, {}));
  CHECK_FALSE(allowed({.fft = true}, {.allow_fft = false}));
  CHECK(allowed({.winograd = true}, {}));
  CHECK_FALSE(allowed({.winograd = true}, {.allow_winograd = false}));
  CHECK_FALSE(allowed({.winograd = true, .winograd_nonfused = true}, {}));
  CHECK(allowed({.winograd = true, .winograd_nonfused = true}, {.allow_winograd_nonfused = true}));
  CHECK_FALSE(allowed({.reduced_precision_reduction = true}, {}));
  CHECK(allowed({.reduced_precision_reduction = true}, {.allow_reduced_precision_reduction = true}));
  CHECK(allowed({.nondeterministic = true}, {}));
  CHECK_FALSE(allowed({.nondeterministic = true}, {.deterministic = true}));
  CHECK_FALSE(allowed({.narrows_inputs = true}, {.allow_tf32 = true, .allow_reduced_precision_reduction = true}));
}

TEST_CASE("a name excludes an engine, or all its configurations") {
  const std::vector candidates{engine("eng2:k1=1"), engine("eng2:k1=10"), engine("eng28")};
  CHECK(pick(candidates, {.exclude = {"eng2:k1=1"}}) == "eng2:k1=10");
  CHECK(pick(candidates, {.exclude = {"eng2"}}) == "eng28");
}

TEST_CASE("a name that no engine can have is an error in a policy") {
  const auto excluding = [](const char* name) { return pick({engine("eng1")}, {.exclude = {name}}); };
  for (const char* name : {"", "eng", "28", "Eng28", "eng028", "eng28 ", "eng28:", "eng28:k2", "eng2,eng3", "fft",
                           "classic:ftt", "classic:fft:unfused", "cudnn:direct:fma", "step", "2 x 8 by engine"}) {
    CHECK_THROWS_AS(excluding(name), cx::InvalidArgument);
    CHECK_THROWS_WITH(excluding(name), ContainsSubstring(fmt::format("excludes \"{}\"", name)));
  }
  // One policy serves many operations, so a name need not be one of this problem's.
  for (const char* name : {"eng0", "eng28:k2=3,k14=-1:padded", "steps", "steps:2", "classic", "classic:fft:fma",
                           "classic:spatial:unfused", "tf32:packed", "2 x 8 by eng5:k2=1 + 1 x 3 by eng7"}) {
    CHECK(excluding(name) == "eng1");
  }
}

TEST_CASE("a policy can ask for one engine, and for fewer multiprocessors") {
  std::vector candidates{engine("eng28"), engine("eng2:k1=1"), engine("eng2:k1=10"), engine("eng3", {.tf32 = true})};
  CHECK(pick(candidates, {.engine = "eng2"}) == "eng2:k1=1");
  CHECK(pick(candidates, {.engine = "eng2:k1=10"}) == "eng2:k1=10");
  CHECK_THROWS_WITH(pick(candidates, {.engine = "eng3"}), ContainsSubstring("needs allow_tf32: eng3"));
  CHECK_THROWS_WITH(pick(candidates, {.engine = "eng4"}),
                    ContainsSubstring("not eng4, which the policy asks for: eng28"));
  for (const char* name : {"28", "2 x 8 by eng5", "eng99999999999", "eng2:k99999=1"}) {
    CHECK_THROWS_AS(pick(candidates, {.engine = name}), cx::InvalidArgument);
  }

  CHECK_THROWS_AS(pick(candidates, {.multiprocessors = -1}), cx::InvalidArgument);
  CHECK_THROWS_WITH(pick(candidates, {.multiprocessors = 8}), ContainsSubstring("cannot be kept to 8 multiprocessors"));
  candidates[2].is_confined = true;
  CHECK(pick(candidates, {.multiprocessors = 8}) == "eng2:k1=10");

  // These are cache keys, and the first is in files already.
  CHECK(cx::Policy{}.to_string() == "heuristics, allow_fft, allow_winograd");
  CHECK(cx::Policy{.engine = "eng2", .multiprocessors = 8}.to_string() ==
        "heuristics, allow_fft, allow_winograd, by eng2, on 8 multiprocessors");
}

TEST_CASE("the next engine that fits the workspace limit is used") {
  const std::vector candidates{engine("greedy", {}, std::size_t{48} << 30), engine("exact", {}, 1024), engine("none")};
  CHECK(pick(candidates, {.workspace_limit = 1024}) == "exact");
  CHECK(pick(candidates, {.workspace_limit = 1023}) == "none");
}

TEST_CASE("when nothing fits, the error says what each candidate failed on") {
  detail::Candidate broken = engine("broken");
  broken.build = []() -> detail::SharedExecutable { throw cx::NotSupported{"odd channels"}; };
  const std::vector candidates{engine("a", {.tf32 = true}), engine("big", {}, 3 << 20), engine("b", {.tf32 = true}),
                               broken, engine("eng9")};
  const cx::Policy policy{.workspace_limit = 1 << 20, .exclude = {"eng9"}};
  CHECK_THROWS_AS(pick(candidates, policy), cx::NotSupported);
  CHECK_THROWS_WITH(pick(candidates, policy),
                    ContainsSubstring("no engine fits a problem\n"
                                      "  uses TF32, which needs allow_tf32: a b\n"
                                      "  needs 3 MiB of workspace, over the limit of 1 MiB: big\n"
                                      "  odd channels: broken\n"
                                      "  excluded by name: eng9"));
  CHECK_THROWS_WITH(pick({}), ContainsSubstring("cuDNN offers none"));
}

TEST_CASE("on a recorded H100, the policy filters cuDNN's engines") {
  const auto direction = GENERATE(cx::Direction::forward, cx::Direction::backward_data, cx::Direction::backward_filter);
  const cx::TensorShape<4> shape{32, 64, 28, 28};
  CHECK_FALSE(plan_offline<float, cx::NCHW>(direction, shape).numerics().tensor_cores);
  CHECK_FALSE(plan_offline<float, cx::NCHW>(direction, shape, {.deterministic = true}).numerics().nondeterministic);
  CHECK(plan_offline<float, cx::NCHW>(direction, shape, {.workspace_limit = 0, .allow_tf32 = true}).workspace_size() ==
        0);
  CHECK(plan_offline<float, cx::NCHW>(direction, shape, {.allow_tf32 = true}).numerics().tf32);

  const cx::Plan first = plan_offline<cx::half, cx::NHWC>(direction, shape);
  CHECK(first.numerics() == cx::Numerics{.tensor_cores = true});
  CHECK(plan_offline<cx::half, cx::NHWC>(direction, shape, {.exclude = {first.engine()}}).engine() != first.engine());
}

TEST_CASE("on a recorded H100, a batch past 2^31 elements is divided") {
  const cx::Plan plan = plan_offline<cx::half, cx::NHWC>(cx::Direction::forward, {4097, 64, 128, 128});
  REQUIRE(plan.slices().size() == 2);
  CHECK(plan.slices()[0].size * plan.slices()[0].count + plan.slices()[1].size * plan.slices()[1].count == 4097);
  for (const cx::Slice& slice : plan.slices()) CHECK(slice.size < 2048);
  CHECK(plan_offline<cx::half, cx::NHWC>(cx::Direction::forward, {2047, 64, 128, 128}).slices().empty());
}

TEST_CASE("the default batch norm keeps off the slow channels-last kernel") {
  const auto pass = GENERATE(detail::batch_norm::Pass::training, detail::batch_norm::Pass::backward);
  const auto type = GENERATE(CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE);
  const std::int64_t channels = GENERATE(256, 3);
  const detail::BatchNorm norm{detail::packed(type, cx::Order::channels_last, {256, channels, 56, 56})};
  CHECK(problem_for(pass, norm).candidates(testing::recorded_h100(), cx::Search::heuristics).at(0).name !=
        "classic:spatial");
}

TEST_CASE("batch norm training refuses statistics of one value") {
  const detail::BatchNorm norm{detail::packed(CUDNN_DATA_FLOAT, cx::Order::channels_first, {1, 8, 1, 1})};
  CHECK_THROWS_WITH(problem_for(detail::batch_norm::Pass::training, norm), ContainsSubstring("at least two"));
  CHECK_NOTHROW(problem_for(detail::batch_norm::Pass::inference, norm));
}
