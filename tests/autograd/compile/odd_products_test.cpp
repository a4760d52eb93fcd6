// Products whose sizes are rounded up. Each runs first on NaN, so that what their gaps hold would show.
#include "compile/every_rewrite.hpp"

namespace {

using Loss = std::function<Tensor(const Tensor&, const Tensors&)>;

/// Compares the loss and all gradients with eager ones.
std::string trace_of_enlarged(const Loss& loss_of, const Tensor& input, const std::vector<Shape>& shapes) {
  Tensors weights;
  for (const Shape& shape : shapes)
    weights.push_back(ag::randn(shape, {input.dtype(), input.device()}) / std::sqrt(shape.back()));
  const auto passes = [&](const Tensor& x) {
    Tensors leaves{x.detach().requires_grad_()};
    for (const Tensor& weight : weights) leaves.push_back(weight.detach().requires_grad_());
    const Tensor loss = loss_of(leaves[0], {leaves.begin() + 1, leaves.end()});
    loss.backward();
    Tensors results{loss.detach()};
    for (const Tensor& leaf : leaves) results.push_back(leaf.grad());
    return results;
  };
  EveryRewrite compiled{passes};
  compiled(input * NAN);
  const Tensors results = compiled(input);
  const Tensors eager = passes(input);
  INFO(compiled.trace());
  for (std::size_t k = 0; k < results.size(); ++k) {
    CAPTURE(k);
    CHECK(error_between(results[k], eager[k]) < (input.dtype() == ag::float64 ? 1e-11 : 0x1p-5));
  }
  return compiled.trace();
}

}  // namespace

DEVICE_TEST_CASE("the logits of an odd number of classes get gaps, and no copy", "[odd_products]") {
  const auto [classes, dtype] = GENERATE(std::pair{4099, ag::bfloat16}, std::pair{4100, ag::float16},
                                         std::pair{21, ag::bfloat16}, std::pair{1027, ag::float64});
  const bool has_epilogue = GENERATE(false, true);
  const Tensor labels = ag::randint(classes, {37}, {.device = device});
  const Loss loss = [&](const Tensor& x, const Tensors& p) {
    return cross_entropy(linear(has_epilogue ? x.tanh() : x, p[0], p[1]), labels,
                         {.reduction = ag::Reduction::sum, .label_smoothing = 0.1});
  };
  const std::string trace = trace_of_enlarged(loss, ag::randn({37, 40}, {dtype, device}), {{classes, 40}, {classes}});
  INFO(trace);
  CHECK(count_in(trace, fmt::format("[37,{}] = matmul", (classes + 7) / 8 * 8)) == 1);
  // On the CPU a generated product reads them, and it takes no gaps.
  if (device.is_cuda() || !has_epilogue) CHECK(count_in(trace, fmt::format("[37,{}] = copy", classes)) == 0);
}

DEVICE_TEST_CASE("attention written by hand is enlarged in each matrix of its batch", "[odd_products]") {
  const ag::DType dtype = GENERATE(ag::float64, ag::bfloat16);
  const Loss loss = [&](const Tensor& x, const Tensors& p) {
    const Tensor heads = linear(x, p[0]).view({3, 13, 3, 2, 8}).permute({2, 0, 3, 1, 4});
    const Tensor weights = (matmul(heads[0] / 3, heads[1].transpose(-2, -1)) + p[1]).softmax(-1);
    return (matmul(weights, heads[2]).transpose(1, 2).flatten(2) + x).square().sum();
  };
  const std::string trace = trace_of_enlarged(loss, ag::randn({3, 13, 16}, {dtype, device}), {{48, 16}, {2, 13, 13}});
  INFO(trace);
  CHECK(count_in(trace, "[6,13,16] = matmul") == 2);
  CHECK(count_in(trace, "[6,13,13] = matmul") == 0);
}

DEVICE_TEST_CASE("products of any sizes, orders and slices give the eager results", "[odd_products]") {
  for (std::int64_t i = 0; i < 32; ++i) {
    CAPTURE(i);
    const std::int64_t m = 5 + (i % 4);
    const std::int64_t n = 15 + (i % 3);
    const std::int64_t k = 7 + (i % 5);
    const Loss loss = [&](const Tensor& x, const Tensors& p) {
      const Tensor whole = i % 2 == 0 ? x.sin() : x.transpose(1, 2).contiguous().cos().transpose(1, 2);
      const Tensor a = i / 2 % 2 == 0 ? whole : whole.slice(2, 1);
      const Tensor b = (i / 4 % 2 == 0 ? p[0] * 2 : p[1].transpose(1, 2)).narrow(1, 0, a.size(2));
      const Tensor c = matmul(a, i / 8 % 2 == 0 ? b : b[0]);
      const Tensor y = i / 16 == 0 ? matmul(c.transpose(1, 2), c) : c.cumsum(1);
      return y.sin().sum() + (p[0].sum() * p[1].sum()) + whole.square().sum();
    };
    trace_of_enlarged(loss, ag::randn({2, m, k}, {ag::float64, device}), {{2, k, n}, {2, n, k}});
  }
}
