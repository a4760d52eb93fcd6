// Convolutions and matrix products with operations around them.

#include "reference_convolution.hpp"
#include "trial.hpp"

namespace testing {
namespace {

using enum cx::Direction;
using H = Plain<cx::half>;

template <class T, class F, int N>
void check_three_directions(const cx::ConvolutionDescriptor<float, N>& convolution,
                            const cx::TensorShape<N + 2>& x_shape, const cx::FilterShape<N + 2>& w_shape) {
  using O = Plain<T>;
  const cx::TensorDescriptor<T, F> x{x_shape};
  const cx::FilterDescriptor<T, F> w{w_shape};
  const auto y = convolution.output(x, w);
  cg::Graph<O> fprop, dgrad, wgrad;
  fprop.template output<&O::y>(
      relu(convolve(convolution, fprop.template input<&O::a>(x), fprop.template input<&O::b>(w))));
  dgrad.template output<&O::y>(
      relu(convolve_backward_data(convolution, dgrad.template input<&O::a>(y), dgrad.template input<&O::b>(w), x)));
  wgrad.template output<&O::y>(
      convolve_backward_filter(convolution, wgrad.template input<&O::a>(x), wgrad.template input<&O::b>(y), w));

  Trial f{fprop}, d{dgrad}, g{wgrad};
  f.expect("y", relu(convolve(forward, convolution, f["a"], f["b"], d["a"])));
  d.expect("y", relu(convolve(backward_data, convolution, f["a"], d["b"], d["a"])));
  g.expect("y", convolve(backward_filter, convolution, g["a"], f["b"], g["b"]));
  for (Trial* trial : {&f, &d, &g}) trial->check();
}

TEST_CASE("2-D convolution in three directions", "[gpu]") {
  NEEDS_GPU();
  check_three_directions<cx::half, cx::NHWC>(
      cx::ConvolutionDescriptor<float>{{.padding = {1, 0}, .padding_end = {{0, 1}}, .dilation = {1, 2}}}, {2, 16, 7, 9},
      {32, 16, 3, 2});
}

TEST_CASE("1-D convolution in three directions", "[gpu]") {
  NEEDS_GPU();
  check_three_directions<cx::bfloat16, cx::NWC>(cx::ConvolutionDescriptor<float, 1>{{.padding = {1}}}, {2, 16, 19},
                                                {32, 16, 3});
}

TEST_CASE("3-D convolution in three directions", "[gpu]") {
  NEEDS_GPU();
  check_three_directions<cx::half, cx::NDHWC>(cx::ConvolutionDescriptor<float, 3>{{.padding = {0, 1, 1}}},
                                              {2, 16, 3, 4, 5}, {16, 16, 2, 3, 3});
}

TEST_CASE("a convolution with scale, bias, its own input and ReLU", "[gpu]") {
  NEEDS_GPU();
  const cx::ConvolutionDescriptor<float> convolution{{.padding = {1, 1}}};
  cg::Graph<H> g;
  const auto x = g.input<&H::a>(cx::TensorDescriptor<cx::half, cx::NHWC>{{2, 16, 6, 6}});
  const auto w = g.input<&H::b>(cx::FilterDescriptor<cx::half, cx::NHWC>{{16, 16, 3, 3}});
  const auto bias = g.input<&H::c>(cx::TensorDescriptor<cx::half, cx::NHWC>{{1, 16, 1, 1}});
  g.output<&H::y>(relu(bias + 0.5 * convolve(convolution, x, w) + x));
  Trial t{g};
  t.expect("y", relu(t["c"] + convolve(forward, convolution, t["a"], t["b"], t["a"]) * 0.5 + t["a"]));
  t.check();
}

TEMPLATE_TEST_CASE("matmul with bias and ReLU, in batches against one transposed matrix", "[gpu]", cx::half,
                   cx::bfloat16) {
  NEEDS_GPU();
  using O = Plain<TestType>;
  cg::Graph<O> g;
  const auto a = g.template input<&O::a>(rows<TestType, 3>({3, 24, 32}));
  const auto b = g.template input<&O::b>(cx::TensorDescriptor<TestType, cx::Strided<3>>{{1, 32, 40}, {1280, 1, 32}});
  g.template output<&O::y>(relu(matmul(a, b) + g.template input<&O::c>(rows<TestType, 3>({1, 1, 40}))));
  Trial t{g};
  t.expect("y", relu(matmul(t["a"], t["b"]) + t["c"]));
  t.check();
}

TEST_CASE("matmul of rank 2 with an operation on a factor", "[gpu]") {
  NEEDS_GPU();
  cg::Graph<H> g;
  const auto a = cast<cx::half>(relu(g.input<&H::a>(rows<cx::half, 2>({24, 32}))));
  g.output<&H::y>(matmul(a, g.input<&H::b>(rows<cx::half, 2>({32, 40}))));
  Trial t{g};
  t.expect("y", matmul(relu(t["a"]), t["b"]));
  t.check();
}

TEST_CASE("a factor and an output can have gaps", "[gpu]") {
  NEEDS_GPU();
  using Gapped = cx::TensorDescriptor<cx::half, cx::Strided<3>>;
  cg::Graph<H> g;
  const auto a = g.input<&H::a>(Gapped{{2, 24, 32}, {1536, 64, 1}});
  g.output<&H::y>(matmul(a, g.input<&H::b>(rows<cx::half, 3>({2, 32, 40}))), Gapped{{2, 24, 40}, {1152, 48, 1}});
  Trial t{g};
  t.expect("y", matmul(t["a"], t["b"]));
  t.check();
}

TEST_CASE("a misaligned bias, and operands that are every other element, are staged for a fused engine", "[gpu]") {
  NEEDS_GPU();
  using Strided = cx::TensorDescriptor<cx::half, cx::Strided<3>>;
  cg::Graph<H> g;
  const auto a = g.input<&H::a>(Strided{{2, 24, 32}, {1536, 64, 2}});
  const auto bias = g.input<&H::c>(Strided{{1, 1, 40}, {40, 40, 1}, cx::Alignment{2}});
  g.output<&H::y>(relu(matmul(a, g.input<&H::b>(rows<cx::half, 3>({2, 32, 40}))) + bias),
                  Strided{{2, 24, 40}, {1920, 80, 2}});
  Trial t{g};
  t.expect("y", relu(matmul(t["a"], t["b"]) + t["c"]));
  t.check({.exclude = {"steps"}});
}

TEST_CASE("matmul followed by a reduction", "[gpu]") {
  NEEDS_GPU();
  using O = Plain<cx::half, float>;
  cg::Graph<O> g;
  const auto a = g.input<&O::a>(rows<cx::half, 3>({2, 24, 32}));
  g.output<&O::y>(reduce(cg::Reduction::sum, matmul(a, g.input<&O::b>(rows<cx::half, 3>({2, 32, 40}))), {2}));
  Trial t{g};
  t.expect("y", sum(matmul(t["a"], t["b"]), {2, 24, 1}));
  t.check();
}

TEST_CASE("int8 matmul is exact", "[gpu]") {
  NEEDS_GPU();
  using O = Plain<std::int8_t, std::int32_t>;
  cg::Graph<O> g;
  const auto a = g.input<&O::a>(rows<std::int8_t, 3>({2, 32, 64}));
  g.output<&O::y>(
      matmul(a, g.input<&O::b>(cx::TensorDescriptor<std::int8_t, cx::Strided<3>>{{2, 64, 48}, {3072, 1, 64}})));
  Trial t{g};
  t.expect("y", matmul(t["a"], t["b"]));
  t.check();
}

TEST_CASE("float matmul uses TF32 only if asked", "[gpu]") {
  NEEDS_GPU();
  using O = Plain<float>;
  cg::Graph<O> g;
  const auto a = g.input<&O::a>(rows<float, 3>({2, 24, 32}));
  g.output<&O::y>(matmul(a, g.input<&O::b>(rows<float, 3>({2, 32, 40}))));
  Trial t{g};
  t.expect("y", matmul(t["a"], t["b"]), tolerance<cx::half>());
  t.check({.allow_tf32 = true});
  CHECK_FALSE(plan_graph(gpu().handle, g).numerics().tf32);
  t.expect("y", matmul(t["a"], t["b"]));
  t.check();
}

}  // namespace
}  // namespace testing
