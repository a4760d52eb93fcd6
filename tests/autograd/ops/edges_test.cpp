// Values at the edges of a type's range and of a function's domain, eagerly and compiled.
#include <cfloat>
#include <cmath>
#include <functional>

#include "helpers.hpp"

namespace {

using Unary = std::function<Tensor(const Tensor&)>;

Tensor evaluated(bool compiled, const Unary& f, const Tensor& x) {
  return compiled ? ag::compile([&](const Tensor& a) { return f(a); })(x) : f(x);
}

/// The gradient of the sum of `f`.
Unary slope_of(const Unary& f) {
  return [f](const Tensor& at) {
    const Tensor x = at.detach().requires_grad_();
    return ag::grad({f(x).sum()}, {x})[0];
  };
}

/// The elements as text, in which the two zeros differ and NaN equals itself.
std::string spelled(const Tensor& x) {
  std::string text;
  for (const double value : reals(x)) text += std::isnan(value) ? "nan " : fmt::format("{} ", value);
  return text.substr(0, text.size() - 1);
}

template <class Argument>
constexpr bool sums_over = requires(const Tensor& x, Argument dims) { x.sum(dims); };

}  // namespace

DEVICE_TEST_CASE("reductions that square or raise scale with their input over the whole range", "[edges]") {
  const bool compiled = GENERATE(false, true);
  const auto [dtype, power] =
      GENERATE(std::pair{ag::float32, 100}, std::pair{ag::float32, -100}, std::pair{ag::bfloat16, 100},
               std::pair{ag::float64, 900}, std::pair{ag::float64, -900});
  const double unit = std::ldexp(1, power);
  const Tensor x = ag::randn({24, 520}, {dtype, device});
  const double tolerance = dtype == ag::bfloat16 ? 0x1p-7 : dtype == ag::float32 ? 2e-6 : 1e-14;
  // Each function's result scales as its input does, or else is the same.
  const std::vector<std::tuple<std::string, Unary, double>> functions{
      {"std", [](const Tensor& a) { return a.std(); }, unit},
      {"std of columns", [](const Tensor& a) { return a.std(0); }, unit},
      {"norm of rows", [](const Tensor& a) { return a.norm({.dim = 1}); }, unit},
      {"norm 7", [](const Tensor& a) { return a.norm({.p = 7, .dim = 1}); }, unit},
      {"normalize", [](const Tensor& a) { return normalize(a, {.eps = 0}); }, 1},
      {"layer_norm", [](const Tensor& a) { return layer_norm(a, 520, {.eps = 0}).square(); }, 1},
      {"rms_norm", [](const Tensor& a) { return rms_norm(a, 520, {.eps = 0}); }, 1},
      {"group_norm", [](const Tensor& a) { return group_norm(a, 4, {.eps = 0}); }, 1}};
  for (const auto& [name, f, scale] : functions) {
    INFO(name << " of " << to_string(dtype) << " at 2^" << power << (compiled ? ", compiled" : ""));
    CHECK(error_between(evaluated(compiled, f, x * unit) / scale, f(x)) < tolerance);
    const Unary slope = slope_of([&f = f](const Tensor& a) { return f(a).flatten().narrow(0, 0, 1); });
    CHECK(error_between(evaluated(compiled, slope, x * unit) * (unit / scale), slope(x)) < 4 * tolerance);
  }
}

DEVICE_TEST_CASE("a variance is finite if its value is, and exact for small whole numbers", "[edges]") {
  const Tensor x = ag::tensor({1.0, 2.0, 3.0}, {.device = device});
  CHECK(x.var().item<double>() == 1);
  CHECK((x * 0x1p63).repeat({1000}).var(false).item<double>() == Approx(0x1p126 * 2 / 3));
  CHECK(spelled(ag::stack({(x * 0x1p70).var(), (x * INFINITY).norm(), (x * NAN).norm(), (x * 0).std()})) ==
        "inf inf nan 0");
}

DEVICE_TEST_CASE("the norm of gradients is found at any order and magnitude", "[edges]") {
  const auto [dtype, unit] =
      GENERATE(std::pair{ag::float32, 1e30}, std::pair{ag::float64, 1e200}, std::pair{ag::float64, 1e-200});
  const Tensor w = ag::zeros({20'000}, {dtype, device, true});
  const Tensor slopes = ag::randn_like(w);
  for (const double order : {2.0, 40.0}) {
    w.set_grad(slopes * unit);
    const Tensor norm = ag::optim::clip_grad_norm_({w}, 1, {.norm_type = order});
    CHECK(error_between(norm / unit, slopes.to(ag::float64).abs().pow(order).sum().pow(1 / order)) < 2e-7);
  }
}

DEVICE_TEST_CASE("a batch norm's variance is accurate wherever its outliers and its mean lie", "[edges]") {
  const bool compiled = GENERATE(false, true);
  const bool pools = GENERATE(false, true);
  const std::string kind = GENERATE("a blank first pixel", "outliers in every 4096th row", "huge");
  // Eagerly, a GPU has cuDNN's kernel, whose sum of squares must fit a float.
  const double huge = compiled || !device.is_cuda() ? 1e18 : 1e12;
  INFO(kind << (compiled ? ", compiled" : "") << (pools ? ", pooled" : ""));
  Tensor rows = ag::randn({8 * 96 * 96, 8}, {.device = device});
  rows = kind == "huge" ? rows * huge : (rows * 0.01) + ag::linspace(900, 1100, 8, {.device = device});
  rows.slice(0, 0, kind == "a blank first pixel" ? 1 : rows.size(0), 4096).zero_();
  const Unary variance = [&](const Tensor& images) {
    const Tensor running = ag::ones({8}, {.device = device});
    const Tensor y = batch_norm(images, zeros_like(running), running, {.training = true, .momentum = 1});
    return ag::cat({running, (pools ? max_pool2d(y.relu(), 2) : y).sum().view({1})});
  };
  const Tensor found = evaluated(compiled, variance, rows.view({8, 96, 96, 8}).permute({0, 3, 1, 2}));
  CHECK(error_between(found.narrow(0, 0, 8), rows.cpu().to(ag::float64).var(0)) < 2e-5);
}

DEVICE_TEST_CASE("a batch norm is accurate when the pixels that its sums start from are all outliers", "[edges]") {
  // Sums go backwards, each about the first value that its thread takes.
  const Tensor rows = (ag::randn({1 << 20, 8}, {.device = device}) * 0.01) + 1000;
  rows.narrow(0, -300, 300).zero_();
  const Unary normalised = [](const Tensor& x) { return batch_norm(x, {}, {}, {.training = true}); };
  const Tensor y = evaluated(true, normalised, rows.view({16, 256, 256, 8}).permute({0, 3, 1, 2}));
  CHECK(error_between(y.cpu().to(ag::float64).var({0, 2, 3}), ag::ones({8})) < 1e-4);
}

DEVICE_TEST_CASE("gradients at the edge of a domain are PyTorch's", "[edges]") {
  const bool compiled = GENERATE(false, true);
  const auto slope = [&](const Unary& f, const Reals& at) {
    return evaluated(compiled, slope_of(f), ag::tensor(at, {ag::float32, device}));
  };
  const Unary half_norm = [](const Tensor& x) { return x.norm({.p = 0.5}); };
  CHECK(error_between(slope(half_norm, {0, 1, -4}), ag::tensor({0.0, 3.0, -1.5})) < 1e-6);
  for (const double p : {0.5, 1.0, 1.5, 2.0, HUGE_VAL}) {
    CHECK(reals(slope([&](const Tensor& x) { return x.norm({.p = p}); }, {0, 0})) == Reals{0, 0});
  }
  CHECK(reals(slope([](const Tensor& x) { return x.std(); }, {2, 2, 2})) == Reals{0, 0, 0});
  CHECK(reals(slope([](const Tensor& x) { return x.max(); }, {1, NAN, 2})) == Reals{0, 1, 0});
  CHECK(spelled(slope([](const Tensor& x) { return x.pow(0.5); }, {0, 4})) == "inf 0.25");
}

DEVICE_TEST_CASE("zeros have PyTorch's signs", "[edges]") {
  const bool compiled = GENERATE(false, true);
  const auto of = [&](const Unary& f, const Reals& at) {
    return spelled(evaluated(compiled, f, ag::tensor(at, {ag::float32, device})));
  };
  CHECK(of([](const Tensor& x) { return floor_divide(x, 2); }, {-0.0, 0, 1}) == "-0 0 0");
  CHECK(of([](const Tensor& x) { return floor_divide(x, -2); }, {-0.0, 0, -1}) == "0 -0 0");
  CHECK(of([](const Tensor& x) { return ag::cat({(x * 0.0) - 0.0, (x * -0.0) - 0.0}); }, {1}) == "0 -0");
  CHECK(of([](const Tensor& x) { return (-x + 0) * 1; }, {0}) == "0");
  CHECK(of([](const Tensor& x) { return interpolate(x.view({1, 1, 2}), {.scale_factor = 2}); }, {-0.0, 0}) ==
        "-0 -0 0 0");
}

DEVICE_TEST_CASE("a half type divides and compares with a number as it holds it", "[edges]") {
  const bool compiled = GENERATE(false, true);
  const ag::DType half = GENERATE(ag::float16, ag::bfloat16);
  const double number = GENERATE(1.7, 0.1);
  const Unary zeros = [&](const Tensor& x) {
    const Tensor wide = ag::full({}, number, {.device = device});
    return ag::cat({remainder(x, number), remainder(-x, number), remainder(number, x), remainder(x, wide),
                    floor_divide(number, x) - 1, (x != wide).to(half)});
  };
  CHECK(reals(evaluated(compiled, zeros, ag::full({1}, number, {half, device}))) == Reals(6, 0));
}

DEVICE_TEST_CASE("a fused kernel rounds equal products alike", "[edges]") {
  const Tensor x = ag::rand({4096}, {GENERATE(ag::float32, ag::float64), device}) + 1;
  const Tensor same = x.clone();
  const Unary differences = [&](const Tensor& a) {
    return ((a * 1.3e9) - (same * 1.3e9)).abs() + (silu(a) - silu(same)).abs() + (a.square() - same.square()).abs();
  };
  CHECK(evaluated(true, differences, x).amax().item<double>() == 0);
}

DEVICE_TEST_CASE("uniform numbers stay below their bound, and keep their mean", "[edges]") {
  const ag::DType dtype = GENERATE(ag::bfloat16, ag::float16, ag::float32);
  const double from = dtype == ag::float32 ? 0x1p16 : 1;
  const Tensor x = ag::empty({100'000}, {dtype, device}).uniform_(from, from + 1).to(ag::float64) - from;
  CHECK((x.amin().item<double>() == 0 && x.amax().item<double>() < 1));
  CHECK(x.mean().item<double>() == Approx(0.5).margin(0.008));
  CHECK_REFUSED(ag::empty({1}).uniform_(-FLT_MAX, FLT_MAX), "a distance that float32 holds");
}

TEST_CASE("a flag is no dimension", "[edges]") {
  const Tensor x = ag::tensor({{1.0, 1.0}, {3.0, 3.0}});
  CHECK(reals(x.std(false)) == Reals{1});
  CHECK(equal(x.var(true), x.var()));
  CHECK(reals(x.var(0)) == Reals{2, 2});
  STATIC_REQUIRE((sums_over<int> && sums_over<std::size_t> && !sums_over<bool> && !sums_over<double>));
}

DEVICE_TEST_CASE("a row that is masked by the lowest finite number attends evenly", "[edges]") {
  const auto [dtype, lowest] = GENERATE(std::pair{ag::bfloat16, -0x1.fep127}, std::pair{ag::bfloat16, -1e9},
                                        std::pair{ag::float16, -65504.0}, std::pair{ag::float32, double{-FLT_MAX}});
  const bool autocasts = GENERATE(false, true);
  INFO(to_string(dtype) << " at " << lowest << (autocasts ? ", under autocast" : ""));
  const auto random = [&, dtype = dtype] { return ag::randn({2, 2, 128, 64}, {dtype, device, true}); };
  const Tensor q = random(), k = random(), v = random(), dy = random().detach();
  // Some queries see no key, and the others those up to their own.
  const Tensor blind = (ag::arange(128, {.device = device}) < 40).unsqueeze(1);
  const Tensor hidden = ag::ones({128, 128}, {ag::boolean, device}).triu(1) | blind;
  const Tensor mask = ag::zeros({128, 128}, {dtype, device}).masked_fill(hidden, lowest);

  const auto wide = [](const Tensor& x) { return x.to(ag::float64); };
  const Tensor scores = matmul(wide(q), wide(k).transpose(-1, -2)) / 8;
  const Tensor expected = matmul(scores.masked_fill(hidden, -1e300).softmax(-1), wide(v));
  const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16, .enabled = autocasts}};
  const Tensor y = scaled_dot_product_attention(q, k, v, {.attn_mask = mask});
  const double tolerance = y.dtype() == ag::float32 ? 1e-5 : 0.02;
  CHECK(error_between(y.narrow(2, 0, 40), expected.narrow(2, 0, 40)) < tolerance);
  CHECK(error_between(y, expected) < tolerance);
  const std::vector<Tensor> found = ag::grad({y}, {q, k, v}, {.grad_outputs = {dy}});
  const std::vector<Tensor> right = ag::grad({expected}, {q, k, v}, {.grad_outputs = {dy}});
  for (std::size_t i = 0; i < found.size(); ++i) CHECK(error_between(found[i], right[i]) < tolerance);
}

DEVICE_TEST_CASE("MultiheadAttention attends evenly to a sequence that is all finite padding", "[edges]") {
  nn::MultiheadAttention attention{64, 2, {.batch_first = true}};
  attention.to(device);
  const Tensor x = ag::randn({2, 16, 64}, {.device = device});
  const Tensor values = linear(x.mean(1, {.keepdim = true}), attention.in_proj_weight.narrow(0, 128, 64));
  const Tensor expected = attention.out_proj(values).expand_as(x);
  const ag::AutocastGuard autocast{device, {.dtype = GENERATE(ag::bfloat16, ag::float16)}};
  const Tensor padding = ag::full({2, 16}, -FLT_MAX, {.device = device});
  const Tensor y = attention(x, x, x, {.key_padding_mask = padding, .need_weights = GENERATE(false, true)}).first;
  CHECK(error_between(y, expected) < 0.02);
}
