// Lowering, cache keys and engine filters, for a recorded H100.

#include <algorithm>
#include <set>

#include <cudnnxx/fp8.hpp>
#include <cudnnxx/fused/batch_norm.hpp>

#include "graph/fused.hpp"
#include "graph/lowering.hpp"
#include "graph/program.hpp"
#include "planner/planner.hpp"
#include "profile.hpp"
#include "trial.hpp"

namespace testing {
namespace {

namespace fused = cx::fused;
using cx::detail::Problem;
using F = Plain<float>;
template <class T>
using Images = cx::TensorDescriptor<T, cx::NHWC>;
template <class T>
using Filter = cx::FilterDescriptor<T, cx::NHWC>;

template <class Operands>
Problem problem_of(const cg::Graph<Operands>& graph) {
  return cx::detail::builder::problem_of(cx::detail::Access::erased(graph).program());
}

template <class Operands>
bool has_engine(const cg::Graph<Operands>& graph) {
  return std::ranges::any_of(
      problem_of(graph).candidates(recorded_h100(), cx::Search::heuristics),
      [](const cx::detail::Candidate& candidate) { return candidate.name.starts_with("eng") && !candidate.fault; });
}

const cx::Policy fused_only{.exclude = {"steps"}};
constexpr cx::TensorShape<4> input{8, 64, 14, 14};
constexpr cx::FilterShape<4> filter{64, 64, 3, 3};
constexpr cx::ConvolutionOptions<2> same_size{.padding = {1, 1}};

TEMPLATE_TEST_CASE("the batch norm fusions have engines, the backward ones only in half", "", cx::half, cx::bfloat16) {
  const cx::ConvolutionDescriptor<float> convolution{same_size};
  const Images<TestType> x{input};
  const Filter<TestType> w{filter};
  const bool expected = std::same_as<TestType, cx::half>;
  CHECK(has_engine(fused::forward_statistics(convolution, x, w)));
  CHECK(has_engine(fused::normalized_forward_statistics(convolution, x, w)));
  CHECK(has_engine(fused::normalized_backward_filter(convolution, x, w)) == expected);
  CHECK(has_engine(fused::normalized_backward_data(convolution, x, w)) == expected);
}

TEST_CASE("quantized lowers to a pattern that has engines") {
  CHECK(has_engine(fused::quantized<std::int8_t, fused::Residual::add>(
      cx::ConvolutionDescriptor<std::int32_t>{same_size}, Images<std::int8_t>{input}, Filter<std::int8_t>{filter})));
}

TEST_CASE("the policy filters a graph's engines") {
  const Problem problem = problem_of(
      fused::bias_activation(cx::ConvolutionDescriptor<float>{same_size}, Images<float>{input}, Filter<float>{filter}));
  const auto plan = [&](const cx::Policy& policy) { return cx::Plan{make_plan(recorded_h100(), problem, policy)}; };
  CHECK_FALSE(plan({}).numerics().tf32);
  CHECK(plan({.allow_tf32 = true}).numerics().tf32);
  CHECK(plan({.exclude = {plan({}).engine()}}).engine() != plan({}).engine());
  CHECK(plan({.workspace_limit = 1024, .allow_tf32 = true}).workspace_size() <= 1024);
}

TEST_CASE("a graph that cuDNN has no engine for is planned in steps") {
  cg::Graph<F> g;
  g.output<&F::y>(statistics(g.input<&F::a>(Images<float>{input})).sum);
  CHECK_FALSE(has_engine(g));
  CHECK(make_plan(recorded_h100(), problem_of(g), cx::Policy{})->engine == "steps");
  CHECK_THROWS_AS(make_plan(recorded_h100(), problem_of(g), fused_only), cx::NotSupported);
}

TEST_CASE("instance norm's gradient avoids the engine that miscomputes dscale") {
  cg::Graph<F> g;
  const auto x = g.input<&F::a>(Images<float>{input});
  const auto scale = g.input<&F::b>(Images<float>{{1, input.c, 1, 1}});
  const auto statistic = g.input<&F::c>(Images<float>{{input.n, input.c, 1, 1}});
  g.output<&F::y>(instance_norm_backward(x, {x, scale, statistic, statistic}).dscale);
  CHECK(has_engine(g));
  for (const auto& candidate : problem_of(g).candidates(recorded_h100(), cx::Search::heuristics)) {
    CHECK(candidate.fault.has_value() == candidate.name.starts_with("eng0"));
  }
}

TEST_CASE("a tensor of 2^31 elements is not given to cuDNN") {
  cg::Graph<F> g;
  g.output<&F::y>(relu(g.input<&F::a>(Images<float>{{32, 256, 512, 512}})));
  CHECK_THROWS_WITH(make_plan(recorded_h100(), problem_of(g), fused_only), ContainsSubstring("2^31 elements or more"));
  CHECK(make_plan(recorded_h100(), problem_of(g), cx::Policy{})->engine == "steps");
}

TEST_CASE("misaligned memory is not given to cuDNN's norms, which would fault") {
  cg::Graph<F> g;
  const auto a = g.input<&F::a>(cx::TensorDescriptor<float, cx::Strided<2>>{{8, 64}, {64, 1}, cx::Alignment{4}});
  g.output<&F::y>(rms_norm(a, {.scale = g.input<&F::b>(rows<float, 2>({1, 64}))}).y);
  CHECK_THROWS_WITH(make_plan(recorded_h100(), problem_of(g), fused_only), ContainsSubstring("aligned to 16 bytes"));
}

TEST_CASE("a convolution and a matrix product, which crash cuDNN's heuristics, are not given to it together") {
  cg::Graph<F> g;
  const auto x = g.input<&F::a>(cx::TensorDescriptor<float, cx::NCHW>{{1, 4, 5, 8}});
  const auto w = g.input<&F::b>(cx::FilterDescriptor<float, cx::NCHW>{{2, 4, 3, 1}});
  g.output<&F::y>(
      matmul(g.input<&F::c>(rows<float, 4>({1, 2, 8, 3})), convolve(cx::ConvolutionDescriptor<float>{}, x, w)));
  CHECK_THROWS_WITH(make_plan(recorded_h100(), problem_of(g), fused_only),
                    ContainsSubstring("does not fuse convolve with matmul"));
  CHECK(make_plan(recorded_h100(), problem_of(g), cx::Policy{})->executable->steps() == 2);
}

TEST_CASE("a cast to FP8 and a convolution, which hang together, are not fused") {
  using Fp8 = cx::float8_e4m3;
  cg::Graph<F> g;
  const auto x = g.input<&F::a>(cx::TensorDescriptor<float, cx::NHWC>{{3, 16, 1, 280}});
  const auto w = g.input<&F::b>(cx::FilterDescriptor<float, cx::NHWC>{{8, 16, 1, 2}});
  g.output<&F::y>(convolve(cx::ConvolutionDescriptor<float>{}, cg::cast<Fp8>(x), cg::cast<Fp8>(w)));
  CHECK_THROWS_WITH(make_plan(recorded_h100(), problem_of(g), fused_only),
                    ContainsSubstring("is not given float8_e4m3"));
}

TEST_CASE("the ready-made graphs are planned with no check, and a scale for each channel is not") {
  const cx::ConvolutionDescriptor<float> convolution{same_size};
  const Images<cx::half> x{input};
  const Filter<cx::half> w{filter};
  const auto is_checked = [](const auto& graph) {
    return problem_of(graph).candidates(recorded_h100(), cx::Search::heuristics).at(0).is_unproven;
  };
  CHECK_FALSE(is_checked(fused::bias_activation(convolution, x, w)));
  CHECK_FALSE(is_checked(fused::bias_activation<fused::Residual::add>(convolution, x, w)));
  CHECK_FALSE(is_checked(fused::forward_statistics(convolution, x, w)));
  CHECK_FALSE(is_checked(fused::normalized_forward_statistics(convolution, x, w)));
  CHECK_FALSE(is_checked(fused::normalized_backward_filter(convolution, x, w)));
  CHECK_FALSE(is_checked(fused::normalized_backward_data(convolution, x, w)));
  CHECK_FALSE(is_checked(fused::finalize(x)));
  using H = Plain<cx::half>;
  cg::Graph<H> g;
  const auto a = g.input<&H::a>(x);
  const auto product = convolve(convolution, a, g.input<&H::b>(w));
  g.output<&H::y>(product * g.input<&H::c>(Images<cx::half>{{1, filter.k, 1, 1}}));
  CHECK(is_checked(g));
}

TEST_CASE("irregular graphs, which fault in cuDNN's fused engines, are not given to them") {
  using H = Plain<cx::half>;
  cg::Graph<H> g;
  std::string reason;
  SECTION("a bias for each sample") {
    const auto a = g.input<&H::a>(Images<cx::half>{input});
    const auto product =
        convolve(cx::ConvolutionDescriptor<float>{same_size}, a, g.input<&H::b>(Filter<cx::half>{filter}));
    g.output<&H::y>(product + g.input<&H::c>(Images<cx::half>{{input.n, filter.k, 1, 1}}));
    reason = "over all of N and space";
  }
  SECTION("a product that is broadcast") {
    const auto b = g.input<&H::b>(rows<cx::half, 2>({96, 16}));
    g.output<&H::y>(matmul(g.input<&H::a>(rows<cx::half, 2>({1, 96})), b) + b);
    reason = "comes from a product";
  }
  SECTION("every other element") {
    g.output<&H::y>(relu(g.input<&H::a>(cx::TensorDescriptor<cx::half, cx::Strided<2>>{{3, 40}, {96, 2}})));
    reason = "no stride of 1";
  }
  SECTION("a computed factor with its channels first") {
    const auto a = cast<cx::half>(relu(g.input<&H::a>(cx::TensorDescriptor<cx::half, cx::NCHW>{input})));
    const auto w = g.input<&H::b>(cx::FilterDescriptor<cx::half, cx::NCHW>{filter});
    g.output<&H::y>(convolve(cx::ConvolutionDescriptor<float>{same_size}, a, w));
    reason = "with channels last";
  }
  SECTION("groups of a factor that was bytes") {
    const auto a = cast<cx::half>(cast<std::uint8_t>(g.input<&H::a>(Images<cx::half>{input})));
    const auto w = g.input<&H::b>(Filter<cx::half>{{64, 8, 1, 1}});
    g.output<&H::y>(convolve(cx::ConvolutionDescriptor<float>{{.groups = 8}}, a, w));
    reason = "with no 8-bit type";
  }
  SECTION("statistics in a half type") {
    const auto a = g.input<&H::a>(Images<cx::half>{input});
    const auto w = g.input<&H::b>(Filter<cx::half>{filter});
    g.output<&H::y>(statistics(cast<cx::half>(convolve(cx::ConvolutionDescriptor<float>{same_size}, a, w))).sum);
    reason = "must be in float";
  }
  const std::vector candidates = problem_of(g).candidates(recorded_h100(), cx::Search::heuristics);
  CHECK_THAT(candidates.at(0).fault.value_or(""), ContainsSubstring(reason));
  CHECK(candidates.at(1).name == "steps");
}

TEST_CASE("a row norm's gradient, whose engines fault with an epilogue, is not given one") {
  cg::Graph<F> g;
  const auto x = g.input<&F::a>(rows<float, 2>({3, 32}));
  const auto scale = g.input<&F::b>(rows<float, 2>({1, 32}));
  g.output<&F::y>(relu(rms_norm_backward(x, {x, scale, g.input<&F::c>(rows<float, 2>({3, 1}))}).dx));
  CHECK_THAT(problem_of(g).candidates(recorded_h100(), cx::Search::heuristics).at(0).fault.value_or(""),
             ContainsSubstring("with no gradient"));
}

TEST_CASE("an instance norm of one row is given no epilogue") {
  using Images1d = cx::TensorDescriptor<float, cx::NCW>;
  cg::Graph<F> g;
  const auto x = g.input<&F::a>(Images1d{{1, 1, 32}});
  const auto scale = g.input<&F::b>(Images1d{{1, 1, 1}});
  g.output<&F::y>(relu(instance_norm(x, {.scale = scale, .bias = g.input<&F::c>(Images1d{{1, 1, 1}})}).y));
  CHECK_THAT(problem_of(g).candidates(recorded_h100(), cx::Search::heuristics).at(0).fault.value_or(""),
             ContainsSubstring("of one row is fused with nothing"));
}

TEST_CASE("after a convolution, only the engines that fault on a misaligned operand are barred") {
  using H = Plain<cx::half>;
  const bool is_bias = GENERATE(false, true);
  const cx::Alignment odd{2}, full{};
  cg::Graph<H> g;
  const auto a = g.input<&H::a>(Images<cx::half>{input, is_bias ? full : odd});
  const auto product =
      convolve(cx::ConvolutionDescriptor<float>{same_size}, a, g.input<&H::b>(Filter<cx::half>{filter}));
  g.output<&H::y>(relu(product + g.input<&H::c>(Images<cx::half>{{1, filter.k, 1, 1}, is_bias ? odd : full})));
  int allowed = 0, barred = 0;
  for (const auto& engine : problem_of(g).candidates(recorded_h100(), cx::Search::timed)) {
    if (!engine.name.starts_with("eng") || engine.name.ends_with(":staged")) continue;
    ++(engine.fault ? barred : allowed);
    if (!engine.fault) CHECK(engine.compiles == is_bias);
  }
  CHECK((is_bias ? barred : allowed) > 0);
}

TEST_CASE("a product with an irregular input keeps its epilogue") {
  using H = Plain<cx::half>;
  cg::Graph<H> g;
  SECTION("every other element of a factor") {
    const auto a = g.input<&H::a>(cx::TensorDescriptor<cx::half, cx::Strided<3>>{{2, 64, 32}, {4096, 64, 2}});
    g.output<&H::y>(relu(matmul(a, g.input<&H::b>(rows<cx::half, 3>({2, 32, 48})))));
  }
  SECTION("a misaligned bias after three channels") {
    const auto a = g.input<&H::a>(Images<cx::half>{{8, 3, 14, 14}});
    const auto product =
        convolve(cx::ConvolutionDescriptor<float>{same_size}, a, g.input<&H::b>(Filter<cx::half>{{64, 3, 3, 3}}));
    g.output<&H::y>(relu(product + g.input<&H::c>(Images<cx::half>{{1, 64, 1, 1}, cx::Alignment{2}})));
  }
  const std::vector candidates = problem_of(g).candidates(recorded_h100(), cx::Search::timed);
  CHECK(std::ranges::any_of(candidates, [](const auto& engine) { return engine.name.ends_with(":staged"); }));
}

TEST_CASE("small steps share one launch") {
  const auto [width, is_small] = GENERATE(std::pair{8192, true}, std::pair{1 << 16, false});
  cg::Graph<F> g;
  const auto row = rows<float, 2>({1, width});
  const auto a = g.input<&F::a>(row), b = g.input<&F::b>(row);
  g.output<&F::y>(relu(layer_norm(a, {.scale = b, .bias = g.input<&F::c>(row)}).y));
  const auto plan = make_plan(recorded_h100(), problem_of(g), cx::Policy{});
  CHECK(plan->engine == "steps");
  CHECK((plan->executable->steps() == 1) == is_small);
}

TEST_CASE("precompiled engines get no factor that a batch shares before cuDNN 9.19, and no odd rows to round") {
  const auto is_barred = []<class Y>(Y, int minor, std::int64_t matrices, std::int64_t terms) {
    using O = Plain<cx::half, Y>;
    cg::Graph<O> g;
    const auto a = g.template input<&O::a>(rows<cx::half, 3>({3, 96, terms}));
    g.template output<&O::y>(matmul(a, g.template input<&O::b>(rows<cx::half, 3>({matrices, terms, 8}))));
    const auto program = without_casts(cx::detail::Access::erased(g).program());
    const cx::detail::Subject product = subject_of(program, program.nodes.at(0)).value();
    cx::detail::Target target = recorded_h100();
    target.cudnn = {9, minor};
    const std::vector engines = vetted(product, target, [] {
      return std::vector<cx::detail::Candidate>{{.name = "eng0"}, {.name = "eng7", .compiles = true}};
    });
    CHECK_FALSE(engines[1].fault);
    return engines[0].fault.has_value();
  };
  CHECK(is_barred(cx::half{}, 14, 1, 24));
  CHECK_FALSE(is_barred(cx::half{}, 19, 1, 24));
  CHECK_FALSE(is_barred(cx::half{}, 14, 3, 24));
  CHECK(is_barred(cx::half{}, 19, 3, 12));
  CHECK_FALSE(is_barred(float{}, 19, 3, 12));
}

TEST_CASE("other ranks are tried before a graph is split") {
  using H = Plain<cx::half>;
  cg::Graph<H> g;
  SECTION("a product of rank 4") {
    const auto a = g.input<&H::a>(rows<cx::half, 4>({2, 3, 24, 32}));
    g.output<&H::y>(relu(matmul(a, g.input<&H::b>(rows<cx::half, 4>({2, 3, 32, 40})))));
  }
  SECTION("layer norm and ReLU at rank 2") {
    const auto a = g.input<&H::a>(rows<cx::half, 2>({12, 128}));
    const auto scale = g.input<&H::b>(rows<cx::half, 2>({1, 128}));
    g.output<&H::y>(relu(layer_norm(a, {scale, g.input<&H::c>(rows<cx::half, 2>({1, 128}))}).y));
  }
  CHECK(has_engine(g));
}

TEST_CASE("max and min, which are composed so as to keep NaN, have engines") {
  cg::Graph<F> g;
  const auto a = g.input<&F::a>(Images<float>{input});
  g.output<&F::y>(
      pointwise(cg::Binary::min, 6, pointwise(cg::Binary::max, g.input<&F::b>(Images<float>{{1, input.c, 1, 1}}), a)));
  CHECK(has_engine(g));
}

TEST_CASE("a matrix product's bias has an engine, and a float product needs TF32") {
  cg::Graph<F> g;
  const auto a = g.input<&F::a>(rows<float, 3>({2, 24, 32}));
  const auto product = matmul(a, g.input<&F::b>(rows<float, 3>({2, 32, 40})));
  g.output<&F::y>(product + g.input<&F::c>(rows<float, 3>({1, 1, 40})));
  CHECK(has_engine(g));
  CHECK_THROWS_WITH(make_plan(recorded_h100(), problem_of(g), fused_only), ContainsSubstring("needs allow_tf32"));
}

TEST_CASE("pointwise graphs have an engine in every packed layout") {
  const auto relu_has_engine = [](const auto& descriptor) {
    cg::Graph<F> g;
    g.output<&F::y>(relu(g.input<&F::a>(descriptor)));
    return has_engine(g);
  };
  CHECK(relu_has_engine(rows<float, 1>({5})));
  CHECK(relu_has_engine(rows<float, 2>({3, 8})));
  CHECK(relu_has_engine(cx::TensorDescriptor<float, cx::NCW>{{2, 8, 4}}));
  CHECK(relu_has_engine(cx::TensorDescriptor<float, cx::NWC>{{2, 8, 4}}));
  CHECK(relu_has_engine(cx::TensorDescriptor<float, cx::NCHW>{input}));
  CHECK(relu_has_engine(cx::TensorDescriptor<float, cx::NCDHW>{{2, 8, 3, 4, 4}}));
  CHECK(relu_has_engine(cx::TensorDescriptor<float, cx::Strided<4>>{{2, 3, 5, 8}, {120, 8, 24, 1}}));
}

TEST_CASE("a cast is folded into the operation before it only where no value changes") {
  using O = Plain<float, cx::half>;
  cg::Graph<O> g;
  const auto positive = relu(g.input<&O::a>(Images<float>{input}));
  const auto description = [&] { return problem_of(g).description; };
  SECTION("one use") {
    g.output<&O::y>(positive);
    CHECK(description() == "graph(a: float NHWC [8, 64, 14, 14], y: half NHWC [8, 64, 14, 14]); y = relu(a)");
  }
  SECTION("a second rounding") {
    g.output<&O::y>(cast<std::int8_t>(positive));
    CHECK_THAT(description(), ContainsSubstring("int8 NHWC [8, 64, 14, 14] = relu(a); y = cast("));
  }
  SECTION("another use") {
    g.output<&O::y>(positive - cast<cx::half>(positive));
    CHECK_THAT(description(), ContainsSubstring("float NHWC [8, 64, 14, 14] = relu(a)"));
  }
}

TEST_CASE("graphs that differ in anything have different cache keys") {
  using Value = cg::Value<float, cx::NHWC>;
  std::set<std::string> keys;
  const auto is_new = [&](const std::function<Value(const Value&, const Value&, cg::Graph<F>&)>& body,
                          cx::Alignment alignment = cx::Alignment{}) {
    cg::Graph<F> g;
    const Value x = g.input<&F::a>(Images<float>{{4, 4, 4, 4}, alignment});
    const Value c = g.input<&F::b>(Images<float>{{1, 4, 1, 1}});
    g.output<&F::y>(body(x, c, g) + reduce(cg::Reduction::sum, x * c, {0, 1, 2, 3}));
    return keys.insert(problem_of(g).description).second;
  };
#define BODY(expression)                                                                                    \
  [&]([[maybe_unused]] const Value& x, [[maybe_unused]] const Value& c, [[maybe_unused]] cg::Graph<F>& g) { \
    return expression;                                                                                      \
  }
  CHECK(is_new(BODY(x - c)));
  CHECK_FALSE(is_new(BODY(x - c)));
  CHECK(is_new(BODY(x - c), cx::Alignment{4}));
  CHECK(is_new(BODY(c - x)));
  CHECK(is_new(BODY(x + c)));
  CHECK(is_new(BODY(cast<cx::half>(x - c) * 1)));
  CHECK(is_new(BODY(cast<cx::bfloat16>(x - c) * 1)));
  CHECK(is_new(BODY(select(compare(cg::Comparison::less, x, c), x, 0))));
  CHECK(is_new(BODY(select(compare(cg::Comparison::less, c, x), x, 0))));
  for (const double value : {0.5, 0.5000001}) {
    CHECK(is_new(BODY(x * value)));
    CHECK(is_new(BODY(layer_norm(x, {.scale = c, .bias = c, .epsilon = value}).y)));
    CHECK(is_new(BODY(rms_norm(x, {.scale = c, .epsilon = value}).y)));
    CHECK(is_new(BODY(rms_norm(x, {.scale = c, .bias = c, .epsilon = value}).y)));
    using cg::Activation;
    for (const Activation& activation :
         {Activation::leaky_relu(value), Activation::clamp(0, value), Activation::clamp(value, 1),
          Activation::elu(value), Activation::softplus(value), Activation::swish(value)}) {
      CHECK(is_new(BODY(activate(activation, x))));
      CHECK(is_new(BODY(activate_backward(activation, x, {.dy = x}))));
    }
  }
  for (const int n : {2, 3}) {
    CHECK(is_new(BODY(x + index(x, n))));
    CHECK(is_new(BODY(reduce(cg::Reduction::sum, x, {n}))));
    CHECK(is_new(BODY(batch_norm_finalize(cg::Statistics<cx::NHWC>{c, c}, n, {c, c}).scale)));
    CHECK(is_new(BODY(max_pool({.size = {3, 3}, .stride = {n, 2}}, x).y)));
    CHECK(is_new(BODY(average_pool(static_cast<cg::Average>(n - 2), {.size = {2, 2}}, x))));
    CHECK(is_new(BODY(convolve(cx::ConvolutionDescriptor<float>{{.stride = {n, 2}}}, x,
                               g.input<&F::c>(Filter<float>{{4, 4, 3, 3}})))));
  }
#undef BODY
}

}  // namespace
}  // namespace testing
