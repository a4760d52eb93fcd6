// Pointwise operations and reductions.

#include <algorithm>
#include <cmath>

#include "trial.hpp"

namespace testing {
namespace {

using F = Plain<float>;
const cx::TensorShape<4> shape{.n = 2, .c = 16, .h = 5, .w = 8};
using Images = cx::TensorDescriptor<float, cx::NHWC>;

/// One graph with many outputs, since each graph takes a second to compile.
class Batch {
 public:
  struct Operands {
    cx::In<float> a, b, positive;
    cx::Out<float> y0, y1, y2, y3, y4, y5, y6, y7, y8, y9, y10, y11, y12, rest;
  };
  using O = Operands;
  using Value = cg::Value<float, cx::NHWC>;

  cg::Graph<O> graph;
  /// From -3 to 3, and the last from 0.1 to 1.2.
  const Value a = graph.input<&O::a>(Images{shape});
  const Value b = graph.input<&O::b>(Images{shape});
  const Value positive = graph.input<&O::positive>(Images{{1, 16, 1, 1}});
  HostTensor host_a = random(Images{shape}, -3, 3);
  HostTensor host_b = random(Images{shape}, -3, 3);
  HostTensor host_positive = random(Images{{1, 16, 1, 1}}, 0.1, 1.2);

  void expect(const Value& value, const HostTensor& values, std::optional<double> tolerance = {}) {
    output<&O::y0, &O::y1, &O::y2, &O::y3, &O::y4, &O::y5, &O::y6, &O::y7, &O::y8, &O::y9, &O::y10, &O::y11, &O::y12>(
        value);
    expected_.emplace_back(values, tolerance);
  }

  void check() {
    // A graph must use every input.
    graph.output<&O::rest>(a + b + positive);
    Trial t{graph};
    t["a"] = host_a;
    t["b"] = host_b;
    t["positive"] = host_positive;
    for (int i = 0; const auto& [values, tolerance] : expected_) t.expect(fmt::format("y{}", i++), values, tolerance);
    t.check();
  }

 private:
  /// To the first of the fields that is free.
  template <auto... Fields>
  void output(const Value& value) {
    std::size_t i = 0;
    ((i++ == expected_.size() ? static_cast<void>(graph.output<Fields>(value)) : void()), ...);
  }

  std::vector<std::pair<HostTensor, std::optional<double>>> expected_;
};

TEST_CASE_METHOD(Batch, "every unary function", "[gpu][functions]") {
  NEEDS_GPU();
  using U = cg::Unary;
  using Cases = std::vector<std::pair<U, double (*)(double)>>;
  for (const auto& [function, reference] : Cases{{U::abs, std::fabs},
                                                 {U::ceil, std::ceil},
                                                 {U::cos, std::cos},
                                                 {U::erf, std::erf},
                                                 {U::exp, std::exp},
                                                 {U::floor, std::floor},
                                                 {U::negate, [](double x) { return -x; }},
                                                 {U::reciprocal, [](double x) { return 1 / x; }},
                                                 {U::sin, std::sin}}) {
    expect(pointwise(function, a), each(host_a, reference));
  }
  host_b = random(Images{shape}, 0.1, 1.2);
  for (const auto& [function, reference] : Cases{{U::log, std::log},
                                                 {U::rsqrt, [](double x) { return 1 / std::sqrt(x); }},
                                                 {U::sqrt, std::sqrt},
                                                 {U::tan, std::tan}}) {
    expect(pointwise(function, b), each(host_b, reference));
  }
  check();
}

TEST_CASE_METHOD(Batch, "every binary function", "[gpu][functions]") {
  NEEDS_GPU();
  using B = cg::Binary;
  for (const auto& [function, reference] :
       std::vector<std::pair<B, BinaryFunction>>{{B::add, std::plus{}},
                                                 {B::add_square, [](double x, double y) { return x + y * y; }},
                                                 {B::atan2, [](double x, double y) { return std::atan2(x, y); }},
                                                 {B::divide, std::divides{}},
                                                 {B::max, [](double x, double y) { return std::max(x, y); }},
                                                 {B::min, [](double x, double y) { return std::min(x, y); }},
                                                 {B::mod, [](double x, double y) { return std::fmod(x, y); }},
                                                 {B::multiply, std::multiplies{}},
                                                 {B::subtract, std::minus{}}}) {
    expect(pointwise(function, a, b), each(host_a, host_b, reference));
  }
  expect(pointwise(B::pow, positive, a),
         each(host_positive, host_a, [](double x, double y) { return std::pow(x, y); }));
  check();
}

TEST_CASE_METHOD(Batch, "every comparison, with the repeated operand on either side", "[gpu][conditions]") {
  NEEDS_GPU();
  for (HostTensor* x : {&host_a, &host_positive}) *x = each(*x, [](double value) { return std::round(value); });
  using enum cg::Comparison;
  for (const auto& [comparison, reference] :
       std::vector<std::pair<cg::Comparison, BinaryFunction>>{{equal, std::equal_to{}},
                                                              {not_equal, std::not_equal_to{}},
                                                              {less, std::less{}},
                                                              {less_equal, std::less_equal{}},
                                                              {greater, std::greater{}},
                                                              {greater_equal, std::greater_equal{}}}) {
    expect(cast<float>(compare(comparison, a, positive)), each(host_a, host_positive, reference));
    expect(cast<float>(compare(comparison, positive, a)), each(host_positive, host_a, reference));
  }
  check();
}

TEST_CASE_METHOD(Batch, "logic and selection", "[gpu][conditions]") {
  NEEDS_GPU();
  const auto p = compare(cg::Comparison::greater, a, 0);
  const auto q = compare(cg::Comparison::greater, b, 0);
  expect(select(logical_and(p, q), a, b),
         each(host_a, host_b, [](double x, double y) { return x > 0 && y > 0 ? x : y; }));
  expect(select(logical_or(p, q), a, 7),
         each(host_a, host_b, [](double x, double y) { return x > 0 || y > 0 ? x : 7; }));
  expect(select(logical_not(p), 7, b), each(host_a, host_b, [](double x, double y) { return x > 0 ? y : 7; }));
  check();
}

TEST_CASE_METHOD(Batch, "every activation", "[gpu][activations]") {
  NEEDS_GPU();
  for (const ActivationCase& c : activations()) expect(activate(c.activation, a), each(host_a, c.function));
  check();
}

TEST_CASE_METHOD(Batch, "every activation's gradient", "[gpu][activations]") {
  NEEDS_GPU();
  constexpr double step = 1e-6;
  for (const ActivationCase& c : activations()) {
    const auto slope = [&](double x) { return (c.function(x + step) - c.function(x - step)) / (2 * step); };
    expect(activate_backward(c.activation, a, {.dy = b}), host_b * each(host_a, slope));
  }
  check();
}

TEST_CASE("a causal mask from indices", "[gpu][conditions]") {
  NEEDS_GPU();
  cg::Graph<F> g;
  const auto a = g.input<&F::a>(rows<float, 4>({2, 3, 16, 32}));
  g.output<&F::y>(select(compare(cg::Comparison::greater_equal, index(a, 2), index(a, 3)), a, -1));
  Trial t{g};
  HostTensor masked = t["a"];
  for (std::size_t i = 0; i < masked.size(); ++i) {
    if (i / 32 % 16 < i % 32) masked[i] = -1;
  }
  t.expect("y", masked, 0);
  t.check();
}

TEST_CASE("axes keep their meaning in layouts that cuDNN does not take as they are", "[gpu]") {
  NEEDS_GPU();
  cg::Graph<F> g;
  HostTensor position{{1}};
  SECTION("rank 1") {
    const auto a = g.input<&F::a>(rows<float, 1>({37}));
    g.output<&F::y>(a + index(a, 0));
    position = HostTensor{{37}};
  }
  SECTION("rank 2") {
    const auto a = g.input<&F::a>(rows<float, 2>({12, 8}));
    g.output<&F::y>(a + index(a, 0));
    position = HostTensor{{12, 1}};
  }
  SECTION("channels first") {
    const auto a = g.input<&F::a>(cx::TensorDescriptor<float, cx::NCHW>{shape});
    g.output<&F::y>(a + index(a, 2));
    position = HostTensor{{1, 1, shape.h, 1}};
  }
  for (std::size_t i = 0; i < position.size(); ++i) position[i] = static_cast<double>(i);
  Trial t{g};
  t.expect("y", t["a"] + position);
  t.check();
}

TEST_CASE("operators keep the order of their operands", "[gpu]") {
  NEEDS_GPU();
  struct O {
    cx::In<cx::half> a;
    cx::In<cx::bfloat16> b;
    cx::InNumber alpha;
    cx::Out<float> y;
  };
  cg::Graph<O> g;
  const auto a = g.input<&O::a>(cx::TensorDescriptor<cx::half, cx::NHWC>{shape});
  const auto b = g.input<&O::b>(cx::TensorDescriptor<cx::bfloat16, cx::NHWC>{{1, 16, 1, 1}});
  const cg::Number alpha = g.number<&O::alpha>();
  g.output<&O::y>((2 - a) / (3 + a) * alpha - 1 / (a - 2) + alpha * (b - -a) / 4);
  Trial t{g};
  t.expect("y", each(t["a"], t["b"], [k = t["alpha"][0]](double x, double y) {
             return (2 - x) / (3 + x) * k - 1 / (x - 2) + k * (y + x) / 4;
           }));
  t.check();
}

TEST_CASE("casts round, and a value that is also used unrounded stays so", "[gpu]") {
  NEEDS_GPU();
  struct O {
    cx::In<float> a;
    cx::Out<float> y;
    cx::Out<std::int8_t> narrow;
  };
  cg::Graph<O> g;
  const auto tripled = g.input<&O::a>(Images{shape}) * 3;
  g.output<&O::y>(tripled - cast<float>(cast<cx::half>(tripled)));
  g.output<&O::narrow>(tripled);
  Trial t{g};
  t["a"] = each(t["a"], [](double x) { return std::round(x * 64 * 256) / 256; });
  const HostTensor exact = t["a"] * 3;
  t.expect("y", exact - rounded<cx::half>(exact), 0);
  t.expect("narrow", each(exact, [](double x) { return std::clamp(std::nearbyint(x), -128.0, 127.0); }));
  t.check();
}

TEST_CASE("a factor for each channel of each sample, then a sum over space", "[gpu]") {
  NEEDS_GPU();
  using Tensor = cx::TensorDescriptor<float, cx::NCHW>;
  cg::Graph<F> g;
  const auto a = g.input<&F::a>(Tensor{shape});
  const auto b = g.input<&F::b>(Tensor{{2, 16, 1, 1}});
  g.output<&F::y>(reduce(cg::Reduction::sum, relu(a * b), {2, 3}));
  Trial t{g};
  t.expect("y", sum(relu(t["a"] * t["b"]), t.dims("y")));
  t.check();
}

TEST_CASE("every reduction", "[gpu]") {
  NEEDS_GPU();
  struct Case {
    cg::Reduction reduction;
    double start;
    BinaryFunction step;
  };
  using R = cg::Reduction;
  for (const Case& c :
       std::vector<Case>{{R::sum, 0, std::plus{}},
                         {R::min, INFINITY, [](double least, double x) { return std::min(least, x); }},
                         {R::max, -INFINITY, [](double most, double x) { return std::max(most, x); }},
                         {R::abs_max, 0, [](double most, double x) { return std::max(most, std::abs(x)); }}}) {
    cg::Graph<F> g;
    g.output<&F::y>(reduce(c.reduction, g.input<&F::a>(Images{shape}), {0, 2, 3}));
    Trial t{g};
    t.randomize("a", -2, 2);
    t.expect("y", fold(t["a"], t.dims("y"), c.start, c.step));
    t.check();
  }
}

}  // namespace
}  // namespace testing
