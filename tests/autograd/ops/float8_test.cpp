// Linear layers in FP8.
#include "compile/every_rewrite.hpp"

namespace {

/// `x` as a float of so many bits of mantissa would hold it, once a power of `base` has brought it under `largest`.
Tensor as_float8(const Tensor& x, int mantissa, int least_exponent, double largest, double base) {
  double scale = 0x1p-120;
  while (x.abs().max().item<double>() / scale >= largest) scale *= base;
  Reals values = reals(x);
  for (double& value : values) {
    const double unit = std::ldexp(scale, std::max(std::ilogb(value / scale), least_exponent) - mantissa);
    value = std::rint(value / unit) * unit;
  }
  return ag::tensor(values, {.device = x.device()}).view(x.shape());
}

Tensors float8_passes(const Tensor& x, const Tensor& w, const Tensor& bias, const Tensor& dy) {
  const Tensors leaves{x.detach().requires_grad_(), w.detach().requires_grad_(), bias.detach().requires_grad_()};
  const Tensor y = [&] {
    const ag::AutocastGuard autocast{x.device(), {.dtype = x.dtype(), .fp8 = true}};
    return linear(leaves[0], leaves[1], leaves[2]);
  }();
  y.backward(dy);
  return {y.detach(), leaves[0].grad(), leaves[1].grad(), leaves[2].grad()};
}

bool lacks_float8(ag::Device device) { return device.is_cuda() && ag::detail::gpu::capability(device) < 89; }

}  // namespace

DEVICE_TEST_CASE("a linear layer in FP8 multiplies its rounded operands, in both passes", "[float8]") {
  if (lacks_float8(device)) {
    CHECK_REFUSED((ag::AutocastGuard{device, {.fp8 = true}}), "FP8 needs");
    return;
  }
  for (const auto& [dtype, size] : {std::pair{ag::bfloat16, 1e-9}, {ag::bfloat16, 300.0}, {ag::float16, 1.0}}) {
    const Tensor x = (ag::randn({5, 48, 144}, {.device = device}) * size).to(dtype);
    const Tensor w = ag::randn({80, 144}, {.device = device}) / 12;
    const Tensor bias = (ag::randn({80}, {.device = device}) * size).to(dtype);
    const Tensor dy = ag::randn({5, 48, 80}, {dtype, device});
    const Tensor x8 = as_float8(x, 3, -6, 448, 4);
    const Tensor w8 = as_float8(w, 3, -6, 448, 4);
    const Tensor dy8 = as_float8(dy, 2, -14, 57344, 16);
    const Tensors expected{linear(x8, w8) + bias, matmul(dy8, w8), matmul(dy8.flatten(0, 1).t(), x8.flatten(0, 1)),
                           dy.to(ag::float64).sum({0, 1})};
    auto compiled = ag::compile(float8_passes);
    for (const Tensors& results : {float8_passes(x, w, bias, dy), compiled(x, w, bias, dy)}) {
      for (std::size_t k = 0; k < results.size(); ++k) {
        CAPTURE(size, k);
        // The rounding to FP8 itself makes five times as much.
        CHECK((results[k] - expected[k]).norm().item<double>() < 8e-3 * expected[k].norm().item<double>());
      }
    }
    CHECK(steps_named(compiled.trace(), "matmul_float8") == 3);
  }
}

DEVICE_TEST_CASE("a cast to FP8 by the last call's scale gives the eager bits, whatever that scale was", "[float8]") {
  if (lacks_float8(device)) {
    CHECK_REFUSED((ag::AutocastGuard{device, {.fp8 = true}}), "FP8 needs");
    return;
  }
  const Tensor w = ag::randn({80, 144}, {.device = device}) / 12;
  const Tensor bias = ag::zeros({80}, {ag::bfloat16, device});
  const Tensor dy = ag::zeros({528, 80}, {ag::bfloat16, device});
  const auto passes = [&](const Tensor& x) { return float8_passes(x.relu() * 2, w, bias, dy.flip(0)); };
  EveryRewrite compiled{passes};
  for (const double size : {1.0, 1.0, 1e4, 1e4, 1e-6, 0.0, 1.0}) {
    const Tensor x = ag::randn({528, 144}, {ag::bfloat16, device}) * size;
    dy.copy_(ag::randn_like(dy) / (size + 1e-3));
    const Tensors expected = passes(x);
    const Tensors results = compiled(x);
    for (std::size_t k = 0; k < 3; ++k) {
      CAPTURE(size, k);
      CHECK(equal(results[k], expected[k]));
    }
  }
  INFO(compiled.trace());
  CHECK(count_in(compiled.trace(), "again[") >= 2);
}

DEVICE_TEST_CASE("FP8 keeps zeros and infinities, and leaves other sizes to the half type", "[float8]") {
  if (lacks_float8(device)) {
    CHECK_REFUSED((ag::AutocastGuard{device, {.fp8 = true}}), "FP8 needs");
    return;
  }
  const Tensor w = ag::randn({16, 32}, {.device = device, .requires_grad = true});
  const Tensor odd = ag::randn({7, 32}, {.device = device});
  const ag::AutocastGuard half{device, {ag::bfloat16}};
  const Tensor expected = linear(odd, w);
  const ag::AutocastGuard autocast{device, {.fp8 = true}};
  CHECK(equal(linear(odd, w), expected));
  const Tensor x = ag::zeros({16, 32}, {.device = device});
  CHECK(reals(linear(x, w)) == Reals(256, 0));
  CHECK_REFUSED(linear(x, w).sum().backward({.create_graph = true}), "no second derivative");
  x[3][5].fill_(INFINITY);
  CHECK_FALSE(linear(x, w)[3].isfinite().any().item<bool>());
}
