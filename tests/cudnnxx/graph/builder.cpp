// What the builder infers and refuses, and how a plan takes its operands.

#include <cmath>
#include <set>

#include <cudnnxx/cudnnxx.hpp>

#include "graph/program.hpp"
#include "reference_convolution.hpp"
#include "trial.hpp"

namespace testing {
namespace {

using Images = cx::TensorDescriptor<float, cx::NHWC>;

struct O {
  cx::In<float> x, w, other, channels;
  cx::Out<float> y, mean, variance, other_output;
  cx::InNumber alpha;
};

struct Fixture {
  const Images images{{2, 8, 6, 5}};
  const Images per_channel{{1, 8, 1, 1}};
  cg::Graph<O> g;
  const cg::Value<float, cx::NHWC> x = g.input<&O::x>(images);
  const cg::Value<float, cx::NHWC> c = g.input<&O::channels>(per_channel);

  auto other(const cx::TensorShape<4>& shape) { return g.input<&O::other>(Images{shape}); }
  [[nodiscard]] cx::detail::Problem problem() const {
    return cx::detail::builder::problem_of(cx::detail::Access::erased(g).program());
  }
};

/// The message of the `InvalidArgument` that the action throws.
std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const cx::InvalidArgument& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define CHECK_REFUSED(expression, text) \
  CHECK_THAT(refusal([&] { static_cast<void>(expression); }), ContainsSubstring(text))

TEST_CASE_METHOD(Fixture, "shapes and strides are inferred") {
  const auto w = g.input<&O::w>(cx::FilterDescriptor<float, cx::NHWC>{{4, 8, 3, 2}});
  const auto y = convolve(cx::ConvolutionDescriptor<float>{{.padding = {1, 0}, .stride = {2, 1}}}, x, w);
  CHECK(y.dims() == cx::Dims<4>{2, 4, 3, 4});
  CHECK(y.strides() == cx::Dims<4>{48, 1, 16, 4});
  CHECK((c * x).dims() == images.dims());
  CHECK(reduce(cg::Reduction::sum, x, {0, 3}).dims() == cx::Dims<4>{1, 8, 6, 1});
  CHECK(max_pool({.size = {2, 2}}, x).y.dims() == cx::Dims<4>{2, 8, 3, 2});
  CHECK(instance_norm(x, {.scale = c, .bias = c}).mean.dims() == cx::Dims<4>{2, 8, 1, 1});
  CHECK(layer_norm(x, {.scale = c, .bias = c}).mean.dims() == cx::Dims<4>{2, 1, 6, 5});
  g.output<&O::y>(y);
  CHECK(g.size<&O::y>() == 96);

  const auto gapped = g.input<&O::other>(cx::TensorDescriptor<float, cx::Strided<3>>{{2, 3, 4}, {100, 1, 10}});
  CHECK(relu(gapped).strides() == cx::Dims<3>{12, 1, 3});
}

TEST_CASE_METHOD(Fixture, "a mismatch throws at the line that makes it, and leaves the graph as it was") {
  const auto z = other({2, 8, 6, 4});
  const std::string before = g.to_string();
  const std::string place = fmt::format("builder.cpp:{}", __LINE__ + 1);
  const std::string message = refusal([&] { static_cast<void>(x + z); });
  CHECK_THAT(message, ContainsSubstring("add: [2, 8, 6, 5] and [2, 8, 6, 4] differ in dimension 3"));
  CHECK_THAT(message, ContainsSubstring(place));
  CHECK(g.to_string() == before);
}

TEST_CASE_METHOD(Fixture, "operations refuse shapes that disagree") {
  const auto z = other({2, 4, 6, 5});
  const cx::ConvolutionDescriptor<float> convolution;
  const cx::FilterDescriptor<float, cx::NHWC> filter{{4, 8, 3, 3}};
  const auto w = g.input<&O::w>(filter);
  CHECK_REFUSED(convolve(convolution, z, w), "has 4 channels");
  CHECK_REFUSED(convolve_backward_data(convolution, z, w, images), "dy must be [2, 4, 4, 3], but it is [2, 4, 6, 5]");
  CHECK_REFUSED(convolve_backward_filter(convolution, x, z, filter), "dy must be [2, 4, 4, 3]");
  CHECK_REFUSED(matmul(x, z), "has 5 columns, but [2, 4, 6, 5] has 6 rows");
  CHECK_REFUSED(matmul(max_pool({.size = {2, 2}, .stride = {4, 3}}, x).y, max_pool({.size = {3, 2}}, z).y),
                "differ in dimension 1");
  CHECK_REFUSED(activate_backward(cg::Activation::relu(), x, {.dy = c}), "dy must be [2, 8, 6, 5]");
  CHECK_REFUSED(average_pool_backward(cg::Average::include_padding, {.size = {2, 2}}, x, images),
                "dy must be [2, 8, 3, 2]");
  CHECK_REFUSED(batch_norm(x, {.scale = c, .bias = x}), "bias must be [1, 8, 1, 1]");
  CHECK_REFUSED(batch_norm(c, {.scale = c, .bias = c}), "more than one value");
  CHECK_REFUSED(instance_norm_backward(x, {x, c, c, c}), "mean must be [2, 8, 1, 1]");
  CHECK_REFUSED(batch_norm_weight_gradients(x, {z, c, c, c}), "dy must be [2, 8, 6, 5]");
  CHECK_REFUSED(batch_norm_finalize(cg::Statistics<cx::NHWC>{x, c}, 60, {c, c}), "sum must be [1, 8, 1, 1]");
  CHECK_REFUSED(rms_norm(x, {.scale = z}), "must be 1 or that of x");
  CHECK_REFUSED(rms_norm(x, {.scale = reduce(cg::Reduction::sum, x, {0, 1, 3})}), "must be the innermost");
  CHECK_REFUSED(g.output<&O::y>(z, images), "y must be [2, 8, 6, 5]");
}

TEST_CASE_METHOD(Fixture, "operations refuse parameters out of range") {
  CHECK_REFUSED(index(x, 4), "has no axis 4");
  CHECK_REFUSED(reduce(cg::Reduction::sum, x, {}), "no axis is given");
  CHECK_REFUSED(reduce(cg::Reduction::sum, x, {-1}), "has no axis -1");
  CHECK_REFUSED(reduce(cg::Reduction::sum, x, {1, 1}), "axis 1 is given twice");
  CHECK_REFUSED(pointwise(static_cast<cg::Unary>(99), x), "99 is not a value of its enum");
  CHECK_REFUSED(activate(cg::Activation::clamp(2, 1), x), "the lower bound is above the upper");
  CHECK_REFUSED(activate(cg::Activation::elu(NAN), x), "must be finite");
  CHECK_REFUSED(activate(cg::Activation::softplus(0), x), "beta cannot be 0");
  CHECK_REFUSED(max_pool({.size = {0, 2}}, x), "sizes and strides must be from 1");
  CHECK_REFUSED(max_pool({.size = {2, 2}, .padding = {2, 0}}, x), "less than the size");
  CHECK_REFUSED(max_pool({.size = {7, 2}}, x), "larger than the padded input");
  CHECK_REFUSED(layer_norm(x, {.scale = c, .bias = c, .epsilon = -1}), "epsilon must be finite and not negative");
  CHECK_REFUSED(batch_norm_finalize(cg::Statistics<cx::NHWC>{c, c}, 1, {c, c}), "the count is 1");
  CHECK_REFUSED((g.running<&O::mean, &O::variance>(per_channel, 1.5)), "from 0 to 1");
}

TEST_CASE_METHOD(Fixture, "fields and values belong to one graph") {
  cg::Graph<O> second;
  const auto stranger = second.input<&O::x>(images);
  CHECK_REFUSED(x + stranger, "belong to different graphs");
  CHECK_REFUSED(g.output<&O::y>(stranger), "belongs to another graph");
  CHECK_REFUSED(g.input<&O::x>(images), "already uses the field x");
  CHECK_REFUSED(g.size<&O::w>(), "does not use the field w");
  g.output<&O::y>(x);
  CHECK_REFUSED(g.output<&O::y>(x), "already uses the field y");
  const cg::Graph<O> moved = std::move(g);
  CHECK_REFUSED(g.input<&O::w>(images), "moved from");
}

TEST_CASE_METHOD(Fixture, "planning refuses work that reaches no output") {
  CHECK_REFUSED(problem(), "the graph has no output");
  g.output<&O::y>(relu(x));
  SECTION("a result") {
    static_cast<void>(x * c);
    CHECK_REFUSED(problem(), "the result of multiply is neither used nor an output");
  }
  SECTION("an input") { CHECK_REFUSED(problem(), "the input channels is never used"); }
  SECTION("a number") {
    g.output<&O::mean>(c);
    static_cast<void>(g.number<&O::alpha>());
    CHECK_REFUSED(problem(), "the input alpha is never used");
  }
  SECTION("indices of too large a window") {
    g.output<&O::mean>(max_pool({.size = {17, 16}}, other({1, 8, 17, 16})).indices);
    CHECK_REFUSED(problem(), "more than 256 places");
  }
  SECTION("running statistics") {
    g.output<&O::other_output>(c);
    static_cast<void>(g.running<&O::mean, &O::variance>(per_channel));
    CHECK_REFUSED(problem(), "mean must be updated by one operation, but 0 do");
  }
}

struct Axpy {
  cx::In<float> x;
  cx::InNumber alpha = 1;
  cx::In<float> z;
  cx::Out<float> y;
};

/// The fields are tied in another order than they are declared in.
cg::Graph<Axpy> axpy(const Images& images) {
  cg::Graph<Axpy> g;
  const auto z = g.input<&Axpy::z>(images);
  const auto x = g.input<&Axpy::x>(images);
  g.output<&Axpy::y>(x * g.number<&Axpy::alpha>() - z);
  return g;
}

TEST_CASE("a plan outlives its graph, reads each field on each run, and checks it", "[gpu]") {
  NEEDS_GPU();
  const Images images{{2, 8, 6, 5}};
  const auto plan = plan_graph(gpu().handle, axpy(images));
  const HostTensor host_x = random(images), host_z = random(images);
  const auto x = gpu().upload(images, host_x), z = gpu().upload(images, host_z);
  auto y = gpu().poisoned(images);
  for (const float alpha : {2.0F, -0.5F}) {
    gpu().run(plan, {.x = x, .alpha = alpha, .z = z, .y = y});
    CHECK(relative_error(gpu().download(images, y), host_x * alpha - host_z) <= tolerance<float>());
  }
  CHECK_REFUSED(gpu().run(plan, {.x = x, .z = z.span().subspan(4), .y = y}), "z has 476 elements");
  CHECK_REFUSED(gpu().run(plan, {.x = x, .z = x, .y = y.span().subspan(4)}), "y has 476 elements");
}

TEST_CASE("a run refuses an averaging factor out of range", "[gpu]") {
  NEEDS_GPU();
  const auto plan =
      plan_graph(gpu().handle, cx::fused::finalize(cx::TensorDescriptor<cx::half, cx::NHWC>{{2, 8, 6, 5}}));
  const cx::DeviceSpan<float> f;
  const cx::DeviceSpan<cx::half> h;
  CHECK_REFUSED(gpu().run(plan, {f, f, f, f, h, h, f, f, f, f, 1.5F}), "from 0 to 1");
}

TEST_CASE("graphs are timed and cached like any other problem", "[gpu]") {
  NEEDS_GPU();
  cx::PlanCache cache;
  const cx::Policy policy{.search = cx::Search::timed, .cache = &cache};
  CHECK(plan_graph(gpu().handle, axpy(Images{{2, 8, 6, 5}}), policy).milliseconds() > 0);
  CHECK(try_plan_graph(gpu().handle, axpy(Images{{2, 8, 6, 5}}), policy).has_value());
  CHECK(cache.statistics().hits == 1);
  CHECK(try_plan_graph(gpu().handle, axpy(Images{{2, 8, 6, 4}}), policy).has_value());
  CHECK(cache.statistics().searches == 2);
}

TEST_CASE("memory that is one element off gives the right values", "[gpu]") {
  NEEDS_GPU();
  using H = Plain<cx::half>;
  const cx::Alignment element{sizeof(cx::half)};
  const cx::TensorDescriptor<cx::half, cx::NHWC> images{{2, 16, 4, 4}, element};
  cg::Graph<H> g;
  const auto a = g.input<&H::a>(images);
  std::function<HostTensor(Trial&)> reference = [](Trial& t) { return relu(t["a"]); };
  SECTION("pointwise") { g.output<&H::y>(relu(a), images); }
  SECTION("pooling") { g.output<&H::y>(relu(max_pool({.size = {1, 1}}, a).y), images); }
  SECTION("convolution") {
    const auto w = g.input<&H::b>(cx::FilterDescriptor<cx::half, cx::NHWC>{{16, 16, 1, 1}, element});
    g.output<&H::y>(relu(convolve(cx::ConvolutionDescriptor<float>{}, a, w)), images);
    reference = [](Trial& t) {
      return relu(convolve(cx::Direction::forward, cx::ConvolutionDescriptor<float>{}, t["a"], t["b"], t["a"]));
    };
  }
  Trial t{g};
  t.expect("y", reference(t));
  t.check();
}

TEST_CASE_METHOD(Fixture, "a graph that cuDNN has no engine for runs in steps, unless the policy forbids them",
                 "[gpu]") {
  NEEDS_GPU();
  g.output<&O::y>(batch_norm(max_pool({.size = {2, 2}}, other({2, 8, 40, 40})).y, {.scale = c, .bias = c}).y);
  g.output<&O::other_output>(relu(x));
  const auto plan = plan_graph(gpu().handle, g);
  CHECK(plan.engine() == "steps");
  CHECK(plan.steps() > 1);
  CHECK_THAT(plan.to_string(), ContainsSubstring(fmt::format("{} steps", plan.steps())));
  CHECK_FALSE(try_plan_graph(gpu().handle, g, {.exclude = {"steps"}}).has_value());
  CHECK_THROWS_WITH(plan_graph(gpu().handle, g, {.workspace_limit = 0}), ContainsSubstring("over the limit"));
}

TEST_CASE("a residual may be the output, but a convolution's input may not", "[gpu]") {
  NEEDS_GPU();
  const cx::TensorDescriptor<cx::half, cx::NHWC> images{{2, 16, 6, 5}}, channels{{1, 16, 1, 1}};
  const cx::FilterDescriptor<cx::half, cx::NHWC> filter{{16, 16, 3, 3}};
  const cx::ConvolutionDescriptor<float> convolution{{.padding = {1, 1}}};
  const auto graph = cx::fused::bias_activation<cx::fused::Residual::add>(convolution, images, filter);
  const HostTensor host_x = random(images), host_w = random(filter), host_bias = random(channels),
                   host_z = random(images);
  const auto x = gpu().upload(images, host_x), w = gpu().upload(filter, host_w),
             bias = gpu().upload(channels, host_bias);
  auto y = gpu().upload(images, host_z);
  const auto plan = plan_graph(gpu().handle, graph);
  CHECK(plan.steps() == 1);
  gpu().run(plan, {.x = x, .w = w, .bias = bias, .z = y, .y = y});
  const HostTensor product = convolve(cx::Direction::forward, convolution, host_x, host_w, host_z);
  CHECK(relative_error(gpu().download(images, y), relu(product + host_z + host_bias)) <= tolerance<cx::half>());
  CHECK_REFUSED(gpu().run(plan, {.x = y, .w = w, .bias = bias, .z = x, .y = y}), "y is written, but it overlaps x");
}

TEST_CASE("a deterministic reduction gives one result", "[gpu]") {
  NEEDS_GPU();
  using P = Plain<float>;
  const Images images{{16, 64, 28, 28}};
  cg::Graph<P> g;
  g.output<&P::y>(reduce(cg::Reduction::sum, g.input<&P::a>(images), {0, 2, 3}));
  const HostTensor host = random(images, 0, 1);
  const auto x = gpu().upload(images, host);
  const Images sums{{1, 64, 1, 1}};
  auto y = gpu().poisoned(sums);
  const auto plan = plan_graph(gpu().handle, g, {.deterministic = true});
  std::set<std::vector<float>> results;
  for (int run = 0; run < 20; ++run) gpu().run(plan, {x, x, x, y}), results.insert(y.to_host());
  CHECK(results.size() == 1);
  CHECK(relative_error(gpu().download(sums, y), sum(host, shape_of(sums))) <= tolerance<float>());
}

}  // namespace
}  // namespace testing
