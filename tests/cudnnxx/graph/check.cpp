// The check that an engine must pass while it is planned, with faults planted in engines of the test's own.

#include <unistd.h>

#include <filesystem>

#include <cudnnxx/cudnnxx.hpp>

#include "graph/program.hpp"
#include "planner/cache.hpp"
#include "planner/planner.hpp"
#include "profile.hpp"
#include "trial.hpp"

namespace testing {
namespace {

namespace detail = cx::detail;
using Images = cx::TensorDescriptor<float, cx::NHWC>;
using Value = cg::Value<float, cx::NHWC>;
using F = Plain<float>;
using Body = std::function<Value(const Value&, const Value&)>;

const Images images{{3, 8, 5, 7}};

template <class Operands>
detail::Problem problem_of(const cg::Graph<Operands>& graph) {
  return detail::builder::problem_of(detail::Access::erased(graph).program());
}

detail::Problem problem_of(const Body& body, const cx::TensorShape<4>& second = {3, 8, 1, 1}) {
  cg::Graph<F> g;
  const Value a = g.input<&F::a>(images);
  g.output<&F::y>(body(a, g.input<&F::b>(Images{second})));
  return problem_of(g);
}

detail::SharedExecutable steps_of(const detail::Problem& problem) {
  return problem.candidates(detail::Target::of(gpu().handle), cx::Search::timed).back().build();
}

/// Another engine, with something done to the memory before and after.
struct Tampered : detail::Executable {
  using Action = std::function<void(detail::Pointers, cudaStream_t)>;
  Tampered(detail::SharedExecutable given, Action first, Action last)
      : engine{std::move(given)}, before{std::move(first)}, after{std::move(last)} {}

  void run(cudnnHandle_t handle, detail::Pointers operands, void* workspace) const override {
    cudaStream_t stream = cx::HandleView{handle}.stream().native();
    if (before) before(operands, stream);
    engine->run(handle, operands, workspace);
    if (after) after(operands, stream);
  }
  [[nodiscard]] std::size_t workspace_size() const override { return engine->workspace_size(); }

  detail::SharedExecutable engine;
  Action before, after;
};

Tampered::Action zeroing(std::ptrdiff_t element, std::size_t count) {
  return [=](detail::Pointers operands, cudaStream_t stream) {
    cx::check(cudaMemsetAsync(static_cast<float*>(operands[2]) + element, 0, count * sizeof(float), stream), "zeroing");
  };
}

/// With "eng0" in place of its engines.
detail::Problem offering(detail::Problem problem, const detail::SharedExecutable& engine, bool keeps_steps = false) {
  std::vector<detail::Candidate> all{{.name = "eng0", .build = [=] { return engine; }, .is_unproven = true}};
  if (keeps_steps) all.push_back({.name = "steps", .build = [steps = steps_of(problem)] { return steps; }});
  problem.candidates = [=](const detail::Target&, cx::Search) { return all; };
  return problem;
}

std::string verdict(const detail::Problem& problem, const detail::SharedExecutable& engine) try {
  return make_plan(gpu().handle, offering(problem, engine), cx::Policy{})->engine + " passes";
} catch (const cx::NotSupported& error) {
  return error.what();
}

Value biased(const Value& a, const Value& b) { return relu(a + b); }
Value unsafe(const Value& a, const Value& b) {
  const Value sum = a + b;
  return select(compare(cg::Comparison::greater, sum, 0), sum, 0);
}

TEST_CASE("the check passes a right engine, and finds wrong values", "[gpu]") {
  NEEDS_GPU();
  const detail::Problem problem = problem_of(biased);
  const auto with = [&](const Body& body) { return verdict(problem, steps_of(problem_of(body))); };
  CHECK(with(biased) == "eng0 passes");
  CHECK_THAT(with([](auto a, auto b) { return biased(a, b) * 1.001; }), ContainsSubstring("in y when it was checked"));
  CHECK_THAT(with(unsafe), ContainsSubstring("gave 0 for nan"));
  CHECK_THAT(with([](auto a, auto b) { return activate(cg::Activation::clamp(0, 20), a + b); }),
             ContainsSubstring("gave 20 for"));
  // One sample's bias for all.
  CHECK_THAT(verdict(problem, steps_of(problem_of(biased, {1, 8, 1, 1}))), ContainsSubstring("when it was checked"));
}

TEST_CASE("the check knows the maximum of a computed value", "[gpu]") {
  NEEDS_GPU();
  const detail::Problem problem = problem_of([](auto a, auto b) { return pointwise(cg::Binary::max, a + b, b); });
  CHECK(verdict(problem, steps_of(problem)) == "eng0 passes");
  const auto nearly = [](auto a, auto b) { return pointwise(cg::Binary::max, a + b, b + a * 0.25); };
  CHECK_THAT(verdict(problem, steps_of(problem_of(nearly))), ContainsSubstring("when it was checked"));
}

TEST_CASE("an engine is trusted only if each condition on the operands has come out both ways", "[gpu]") {
  NEEDS_GPU();
  using enum cg::Comparison;
  const auto of_right_engine = [](const Body& body) { return verdict(problem_of(body), steps_of(problem_of(body))); };
  const auto undecided = ContainsSubstring("does not decide each of its conditions both ways");
  CHECK(of_right_engine([](auto a, auto b) { return select(compare(equal, a, b), a + 1, b); }) == "eng0 passes");
  CHECK(of_right_engine([](auto a, auto b) { return select(compare(less, a * b, 1000), a, b); }) == "eng0 passes");
  CHECK_THAT(of_right_engine([](auto a, auto b) { return select(compare(equal, a, -100), b, a); }), undecided);
  CHECK_THAT(of_right_engine([](auto a, auto b) { return select(compare(not_equal, a, -100), a, b); }), undecided);

  // Within its rounding error, a long sum may or may not equal anything.
  const auto tied = [](auto a, auto b) {
    return select(compare(equal, reduce(cg::Reduction::sum, a, {1, 2, 3}), b), b, 0);
  };
  CHECK_THAT(of_right_engine(tied), undecided);

  // Each part comes out both ways, but the whole is never true.
  const auto narrow = [](auto a, auto b) {
    return select(logical_and(compare(greater, a, 1000), compare(less, a, 2000)), b, a);
  };
  CHECK_THAT(of_right_engine(narrow), undecided);

  const auto many = [](auto a, auto b) {
    auto y = select(compare(less, a, 0), a, b);
    for (int i = 1; i <= 64; ++i) y = select(compare(less, a, i / 64.0), y, b);
    return y;
  };
  CHECK_THAT(of_right_engine(many), ContainsSubstring("more than 64 conditions"));

  // One on positions alone is the same in every run.
  CHECK(of_right_engine([](auto a, auto b) { return select(compare(less, index(a, 3), 100), a + b, 0); }) ==
        "eng0 passes");
}

TEST_CASE("the check finds a fault that shows in one element, and only now and then", "[gpu]") {
  NEEDS_GPU();
  using cg::Comparison;
  const auto below = [](int column, double factor) {
    return problem_of([=](auto a, auto b) {
      auto chosen = compare(Comparison::equal, index(a, 3), column);
      for (const int axis : {0, 1, 2}) chosen = logical_and(chosen, compare(Comparison::equal, index(a, axis), 1));
      return select(logical_and(chosen, compare(Comparison::less, a * 4, b * factor)), a, 100);
    });
  };
  const int column = GENERATE(range(0, 4));
  CHECK_THAT(verdict(below(column, 1), steps_of(below(column, -1))), ContainsSubstring("when it was checked"));
}

TEST_CASE("the check finds one wrong element, a stray write, and a fault that shows only in place", "[gpu]") {
  NEEDS_GPU();
  const detail::Problem problem = problem_of([](auto a, auto b) { return a + b; });
  const auto size = static_cast<std::ptrdiff_t>(images.size());
  const auto with = [&](const Tampered::Action& before, const Tampered::Action& after) {
    return verdict(problem, std::make_shared<Tampered>(steps_of(problem), before, after));
  };
  CHECK(with({}, {}) == "eng0 passes");
  CHECK_THAT(with({}, zeroing(size - 1, 1)), ContainsSubstring("gave 0 for"));
  CHECK_THAT(with({}, zeroing(size, 1)), ContainsSubstring("wrote outside its outputs"));
  CHECK_THAT(with({}, zeroing(-1, 1)), ContainsSubstring("wrote outside its outputs"));
  CHECK_THAT(with(zeroing(0, size), {}), ContainsSubstring("when it was checked"));
}

TEST_CASE("the check finds integers that pass through float", "[gpu]") {
  NEEDS_GPU();
  using I = Plain<std::int32_t, std::int64_t>;
  cg::Graph<I> exact, rounding;
  exact.output<&I::y>(exact.input<&I::a>(rows<std::int32_t, 2>({4, 16})));
  rounding.output<&I::y>(rounding.input<&I::a>(rows<std::int32_t, 2>({4, 16})) * 1);
  CHECK(verdict(problem_of(exact), steps_of(problem_of(exact))) == "eng0 passes");
  CHECK_THAT(verdict(problem_of(exact), steps_of(problem_of(rounding))), ContainsSubstring("when it was checked"));
}

TEST_CASE("an engine is not trusted on data that could not show a fault", "[gpu]") {
  NEEDS_GPU();
  const auto never_a_number = [](auto a, auto b) { return pointwise(cg::Unary::sqrt, -1 - a * a - b * b); };
  const detail::Problem problem = problem_of(never_a_number);
  CHECK_THAT(verdict(problem, steps_of(problem)), ContainsSubstring("cannot be checked"));
}

TEST_CASE("a graph whose engines cannot be checked runs in steps, also where the policy verifies", "[gpu]") {
  NEEDS_GPU();
  const auto ignoring = [](auto a, auto b) { return select(compare(cg::Comparison::equal, a, -100), b, a); };
  const cx::Policy policy{.verify = GENERATE(false, true)};
  CHECK(make_plan(gpu().handle, problem_of(ignoring), policy)->engine == "steps");
}

TEST_CASE("a wrong engine is passed over, and verdicts are kept for other processes", "[gpu]") {
  NEEDS_GPU();
  const std::string file = std::filesystem::temp_directory_path() / fmt::format("cudnnxx-verdicts-{}", getpid());
  const cx::Search search = GENERATE(cx::Search::heuristics, cx::Search::timed);
  const detail::Problem wrong = offering(problem_of(biased), steps_of(problem_of(unsafe)), true);
  const detail::Problem right = offering(problem_of(unsafe), steps_of(problem_of(unsafe)));
  for (const std::size_t checks : {2, 0}) {
    cx::PlanCache cache{{.file = file}};
    CHECK(make_plan(gpu().handle, wrong, {.search = search, .cache = &cache})->engine == "steps");
    CHECK(make_plan(gpu().handle, right, {.search = search, .cache = &cache})->engine == "eng0");
    CHECK(cache.statistics().checks == checks);
  }
  std::filesystem::remove(file);
  std::filesystem::remove(file + ".lock");
}

TEST_CASE("a timing from before engines were checked does not make one trusted", "[gpu]") {
  NEEDS_GPU();
  cx::PlanCache cache;
  const cx::Policy policy{.search = cx::Search::timed, .cache = &cache};
  const detail::Problem wrong = offering(problem_of(biased), steps_of(problem_of(unsafe)), true);
  const detail::Target target = detail::Target::of(gpu().handle);
  detail::CacheState& state = detail::CacheState::of(cache);
  state.store_measurements(state.key(target, wrong.description, policy), {{"eng0", 0, {0.001, 0.001}}});
  CHECK(make_plan(target, wrong, policy)->engine == "steps");
}

TEST_CASE("a graph can be planned, checked and captured while its stream is being captured", "[gpu]") {
  NEEDS_GPU();
  cg::Graph<F> g;
  const Value a = g.input<&F::a>(images);
  g.output<&F::y>(a - reduce(cg::Reduction::max, a, {1}));
  cg::Graph<F> checked;
  checked.output<&F::y>(relu(checked.input<&F::a>(images)));
  const HostTensor host = random(images);
  const auto x = gpu().upload(images, host);
  auto y = gpu().poisoned(images), z = gpu().poisoned(images);
  cx::Workspace workspace{1 << 20, gpu().stream};

  cx::check(cudaStreamBeginCapture(gpu().stream.native(), cudaStreamCaptureModeGlobal), "capturing");
  const auto first = plan_graph(gpu().handle, checked);
  const auto second = plan_graph(gpu().handle, g);
  first(gpu().handle, {x, x, x, y}, workspace);
  second(gpu().handle, {y, y, y, z}, workspace);
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t replay = nullptr;
  cx::check(cudaStreamEndCapture(gpu().stream.native(), &captured), "ending the capture");
  cx::check(cudaGraphInstantiate(&replay, captured), "instantiating");
  cx::check(cudaGraphLaunch(replay, gpu().stream.native()), "replaying");
  const HostTensor most = fold(relu(host), {3, 1, 5, 7}, 0, [](double p, double q) { return std::max(p, q); });
  CHECK(relative_error(gpu().download(images, z), relu(host) - most) <= tolerance<float>());
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(captured);
}

TEST_CASE("a policy can have a plain convolution verified", "[gpu]") {
  NEEDS_GPU();
  const cx::ConvolutionDescriptor<float> convolution{
      {.padding = {1, 0}, .stride = {2, 1}, .dilation = {1, 2}, .groups = 2}};
  const cx::TensorDescriptor<cx::half, cx::NHWC> x{{3, 16, 9, 11}};
  const cx::FilterDescriptor<cx::half, cx::NHWC> w{{32, 8, 3, 2}};
  cx::PlanCache cache;
  const cx::Policy plain{.cache = &cache}, verified{.cache = &cache, .verify = true};
  const std::string engine = plan_forward(gpu().handle, convolution, x, w, plain).engine();
  CHECK(cache.statistics().checks == 0);
  CHECK(plan_forward(gpu().handle, convolution, x, w, verified).engine() == engine);
  CHECK(plan_backward_data(gpu().handle, convolution, x, w, verified, {.alpha = 2, .beta = 0.5}).engine() ==
        plan_backward_data(gpu().handle, convolution, x, w, plain, {.alpha = 2, .beta = 0.5}).engine());
  CHECK(plan_backward_filter(gpu().handle, convolution, x, w, verified).engine() ==
        plan_backward_filter(gpu().handle, convolution, x, w, plain).engine());
  CHECK(cache.statistics().checks == 3);
}

TEST_CASE("a policy cannot have an operation verified that only cuDNN computes") {
  const detail::Problem problem{
      "a test's operation", {}, [](const detail::Target&, cx::Search) { return std::vector<detail::Candidate>{}; }};
  CHECK_THROWS_WITH(make_plan(recorded_h100(), problem, {.verify = true}),
                    ContainsSubstring("only cuDNN can compute it"));
}

}  // namespace
}  // namespace testing
