// Types, special values and errors of the functions on tensors. gradients_test.cpp checks their ordinary values.
#include <cmath>
#include <map>
#include <sstream>

#include "helpers.hpp"

namespace {

/// Each element is the expected one to float32's precision, or the same infinity, or NaN as well.
void check_elements(const Tensor& actual, const Tensor& expected) {
  REQUIRE(actual.shape() == expected.shape());
  CHECK(actual.dtype() == expected.dtype());
  const Reals a = reals(actual);
  const Reals b = reals(expected);
  Integers wrong;
  for (std::int64_t i = 0; i < std::ssize(a); ++i) {
    const bool close = std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= (1e-6 * std::abs(b[i])) + 1e-36;
    if (!close && a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) wrong.push_back(i);
  }
  CAPTURE(wrong);
  CHECK(wrong.empty());
}

}  // namespace

TEST_CASE("every pair of tensors, 0-D tensors and numbers promotes as in PyTorch", "[math]") {
  std::vector<ag::Operand> operands;
  for (const Shape& shape : {Shape{1}, Shape{}}) {
    for (int type = 0; type < 8; ++type) operands.emplace_back(ag::ones(shape, {static_cast<ag::DType>(type)}));
  }
  const std::vector<ag::Operand> tensors = operands;
  operands.insert(operands.end(), {true, 2, 2.5});
  Integers products;
  Integers quotients;
  for (const ag::Operand& a : tensors) {
    for (const ag::Operand& b : operands) {
      products.push_back(static_cast<int>((a * b).dtype()));
      quotients.push_back(static_cast<int>((a / b).dtype()));
    }
  }
  CHECK(products == integers(pytorch().at("promotion/mul")));
  CHECK(quotients == integers(pytorch().at("promotion/div")));
}

DEVICE_TEST_CASE("infinities, NaN, and huge and tiny numbers give PyTorch's results", "[math]") {
  const Tensor x = pytorch().at("special/x").to(device);
  const Tensor a = x.unsqueeze(1);
  const Tensor b = ag::tensor({-INFINITY, -2.F, -0.5F, 0.F, 1.F, 3.F, INFINITY, NAN}, {.device = device});
  // clang-format off
  const std::map<std::string, Tensor> results{
      {"abs", x.abs()}, {"floor", x.floor()}, {"ceil", x.ceil()}, {"round", x.round()}, {"square", x.square()},
      {"reciprocal", x.reciprocal()}, {"exp", x.exp()}, {"expm1", x.expm1()}, {"log", x.log()}, {"log1p", x.log1p()},
      {"sqrt", x.sqrt()}, {"rsqrt", x.rsqrt()}, {"sin", x.sin()}, {"cos", x.cos()}, {"tanh", x.tanh()},
      {"erf", x.erf()}, {"sigmoid", x.sigmoid()}, {"relu", x.relu()}, {"isnan", x.isnan()}, {"isinf", x.isinf()},
      {"isfinite", x.isfinite()}, {"leaky_relu", leaky_relu(x)}, {"elu", elu(x)}, {"silu", silu(x)},
      {"softplus", softplus(x)}, {"logsigmoid", logsigmoid(x)}, {"pow", pow(a, b)}, {"remainder", remainder(a, b)},
      {"floor_divide", floor_divide(a, b)}, {"maximum", maximum(a, b)}, {"minimum", minimum(a, b)}};
  // clang-format on
  for (const auto& [name, result] : results) {
    INFO(name);
    check_elements(result, pytorch().at("special/" + name));
  }
}

DEVICE_TEST_CASE("activations have finite gradients far from zero", "[math]") {
  const Tensor x = ag::tensor({-1e4, -90.0, 90.0, 1e4}, {.device = device, .requires_grad = true});
  const bool create_graph = GENERATE(false, true);
  for (const Tensor& y : {gelu(x), gelu(x, {ag::Approximate::tanh}), silu(x), softplus(x), elu(x),
                          x + logsigmoid(x) - x, nn::ReLU{}(x)}) {
    const Tensor slope = ag::grad({y.sum()}, {x}, {.create_graph = create_graph})[0];
    CHECK(allclose(slope + slope.flip(0), ones_like(x)));
  }
}

TEST_CASE("each activation layer applies its function", "[math]") {
  const Tensor x = ag::linspace(-2, 2, 9);
  CHECK(equal(nn::LeakyReLU{0.2}(x), leaky_relu(x, 0.2)));
  CHECK(equal(nn::ELU{2}(x), elu(x, 2)));
  CHECK(equal(nn::GELU{}(x), gelu(x)));
  CHECK(equal(nn::GELU{{ag::Approximate::tanh}}(x), gelu(x, {ag::Approximate::tanh})));
  CHECK(equal(nn::SiLU{}(x), silu(x)));
  CHECK(equal(nn::Softplus{{.beta = 2}}(x), softplus(x, {.beta = 2})));
  CHECK(equal(nn::Sigmoid{}(x), x.sigmoid()));
  CHECK(equal(nn::Tanh{}(x), x.tanh()));
}

DEVICE_TEST_CASE("whole numbers divide as in Python, and masks combine", "[math]") {
  const ag::TensorOptions here{.device = device};
  const Tensor a = ag::arange(-7, 8, here).unsqueeze(1);
  const Tensor b = ag::tensor({-3, -1, 1, 2, 5}, here);
  check_elements(floor_divide(a, b), pytorch().at("whole/floor_divide"));
  check_elements(remainder(a, b), pytorch().at("whole/remainder"));
  CHECK(integers(floor_divide(b, 0) + remainder(b, 0)) == Integers(5, 0));
  CHECK(floor_divide(ag::full({}, INT64_MIN, here), -1).item<std::int64_t>() == INT64_MIN);
  CHECK(b.round().dtype() == ag::int64);
  CHECK(integers(b.masked_fill(b < 0, 7.9)) == Integers{7, 7, 1, 2, 5});

  const Tensor p = ag::tensor({true, true, false, false}, here);
  const Tensor q = ag::tensor({true, false, true, false}, here);
  CHECK(integers(p & q) == Integers{1, 0, 0, 0});
  CHECK(integers(p | q) == Integers{1, 1, 1, 0});
  CHECK(integers(p ^ q) == Integers{0, 1, 1, 0});
  CHECK(integers(~p) == Integers{0, 0, 1, 1});
  CHECK(integers(p.cumsum(0)) == Integers{1, 2, 2, 2});
  CHECK(p.masked_fill(q, 0).dtype() == ag::boolean);
  CHECK(integers(p.square() + p.square()) == Integers{2, 2, 0, 0});
}

DEVICE_TEST_CASE("statistics survive large means, zeros, infinities and no elements", "[math]") {
  const ag::TensorOptions here{.device = device};
  CHECK((ag::tensor({1.0, 2.0, 3.0}, here) + 1e6).var().item<double>() == 1);
  CHECK(std::isnan(ag::ones({1}, here).var().item<double>()));
  CHECK(ag::full({4}, 300, {ag::float16, device}).norm().item<double>() == 600);

  const Tensor zero = ag::zeros({3}, {.device = device, .requires_grad = true});
  (zero.norm() + zero.std()).backward();
  CHECK(reals(zero.grad()) == Reals{0, 0, 0});

  const Tensor scores = ag::tensor({1000.F, -INFINITY, -INFINITY, -INFINITY, INFINITY, 0.F}, here).view({3, 2});
  CHECK(reals(scores.logsumexp(1)) == Reals{1000, -INFINITY, INFINITY});
  CHECK(reals(ag::zeros({2, 0}, here).logsumexp(1)) == Reals{-INFINITY, -INFINITY});
  CHECK(ag::zeros({2, 0}, here).cumsum(1).shape() == Shape{2, 0});
}

DEVICE_TEST_CASE("a long running sum is right across its pieces", "[math]") {
  const Tensor counts = ag::arange(1, 70'002, {.device = device}).view({1, -1, 1}).expand({2, -1, 2});
  CHECK(equal(ones_like(counts).cumsum(1), counts));
  const Tensor x = ag::zeros({70'001}, {.device = device, .requires_grad = true});
  x.cumsum(0).sum().backward();
  CHECK(equal(x.grad(), counts[0].select(1, 0).flip(0)));
}

TEST_CASE("autocast on a GPU gives float32 where a half type lacks the range", "[math][gpu]") {
  NEEDS_GPU();
  const Tensor x = ag::full({8}, 12, {ag::float16, ag::Device::cuda(), true});
  const ag::AutocastGuard autocast{x.device()};
  for (const Tensor& y : {x.exp(), x.log(), x.pow(2), x.sum(), x.cumsum(0), x.norm(), x.logsumexp(0), softplus(x)}) {
    CHECK(y.dtype() == ag::float32);
  }
  for (const Tensor& y : {x + 1, x.mean(), gelu(x), x.tanh()}) CHECK(y.dtype() == ag::float16);
  CHECK(x.exp().sum().item<double>() == Approx(8 * std::exp(12.0)));
  x.log().sum().backward();
  CHECK(x.grad().dtype() == ag::float16);
}

TEST_CASE("a tensor can be written to a stream", "[math]") {
  std::ostringstream stream;
  stream << ag::arange(3);
  CHECK(stream.str() == "tensor([0, 1, 2])");
}

TEST_CASE("a function names itself and what it cannot take", "[math]") {
  const Tensor x = ag::zeros({2, 3});
  const Tensor whole = x.to(ag::int64);
  CHECK_REFUSED(gelu(whole), "gelu: expected a floating-point tensor, got int64");
  CHECK_REFUSED(whole & whole, "&: expected a bool mask, got int64");
  CHECK_REFUSED(x.masked_fill(x, 0), "masked_fill: expected a bool mask, got float32");
  CHECK_REFUSED(x.masked_fill(x.t() > 0, 0), "masked_fill: shapes [2, 3] and [3, 2] do not broadcast");
  CHECK_REFUSED(x.masked_fill(x > 0, x), "masked_fill: expected a number or a 0-D tensor, got shape [2, 3]");
  CHECK_REFUSED(whole.masked_fill(x > 0, -INFINITY), "masked_fill: int64 cannot hold -inf");
  CHECK_REFUSED(x.clamp_({}), "clamp_: expected a min, a max or both");
  CHECK_REFUSED(whole.var(), "var: expected a floating-point tensor, got int64");
  CHECK_REFUSED(x.std(2), "std: expected a dimension in [-2, 1], got 2");
  CHECK_REFUSED(x.norm({.p = 0}), "norm: expected a positive p, got 0");
  CHECK_REFUSED(x.narrow(1, 0, 0).max(1), "max: shape [2, 0] has no elements");
  CHECK_REFUSED(x.topk(4), "topk: expected k in [0, 3] for dimension 1 of shape [2, 3], got 4");
  CHECK_REFUSED(x.slice(0, 0, {}, -1), "slice: expected a positive step, got -1");
  CHECK_REFUSED(x.split({1, 1}, 1), "split: expected sizes that add up to dimension 1 of shape [2, 3], got [1, 1]");
  CHECK_REFUSED(x.unflatten(1, {2, -1}), "unflatten: shape [2, -1] does not fit the 3 elements");
  CHECK_REFUSED(x.repeat({2}), "repeat: expected a number for each dimension of shape [2, 3], got [2]");
  CHECK_REFUSED(x[0].tril(), "tril: expected at least 2 dimensions, got shape [3]");
  CHECK_REFUSED(pad(x, {1}), "pad: expected a pair of numbers");
  CHECK_REFUSED(pad(x, {-2, -2}), "pad: padding -2 and -2 removes more than dimension 1");
  CHECK_REFUSED(pad(x, {3, 0}, {ag::PadMode::reflect}), "pad: expected padding of at most 2");
}
