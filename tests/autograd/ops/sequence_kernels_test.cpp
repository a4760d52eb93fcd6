// Sizes that reach each form of the kernels, against formulas in float64 on the CPU.
#include <cmath>
#include <functional>

#include "helpers.hpp"

namespace {

using Tensors = std::vector<Tensor>;
using In = const Tensors&;
using Function = std::function<Tensor(In)>;
using ag::scaled_dot_product_attention;

double tolerance_of(ag::DType dtype) { return dtype == ag::float32 ? 1e-5 : dtype == ag::float16 ? 0x1p-8 : 0x1p-5; }

/// Compares the value and the gradients of `function` with those of `formula`.
void check_against(const Function& function, const Function& formula, const std::vector<Shape>& shapes, ag::DType dtype,
                   ag::Device device, double least_scale = 0) {
  Tensors inputs;
  Tensors exact;
  for (const Shape& shape : shapes) {
    const Tensor values = ag::randn(shape, {dtype});
    inputs.push_back(values.to(device).detach().requires_grad_());
    exact.push_back(values.to(ag::float64).requires_grad_());
  }
  const Tensor y = function(inputs);
  const Tensor expected = formula(exact);
  const Tensor dy = ag::randn(y.shape(), {dtype});
  y.backward(dy.to(device));
  expected.backward(dy);
  CHECK(y.dtype() == dtype);
  CHECK(error_between(y, expected) < tolerance_of(dtype));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    INFO("gradient " << i);
    CHECK(error_between(inputs[i].grad(), exact[i].grad(), least_scale) < tolerance_of(dtype));
  }
}

Tensor last_mean(const Tensor& x) { return x.mean(-1, {.keepdim = true}); }
Tensor log_shares(const Tensor& x) { return x - x.logsumexp(-1, {.keepdim = true}); }

/// Attention through a mask that needs a gradient, which the CPU's fused kernel does not take.
Tensor unfused(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& allowed) {
  const Tensor bias = where(allowed, ag::zeros({}, {q.dtype(), q.device(), true}), -INFINITY);
  return scaled_dot_product_attention(q, k, v, {.attn_mask = bias, .enable_gqa = true});
}

Tensor lower_triangle(std::int64_t rows, std::int64_t columns) {
  return ag::ones({rows, columns}, {ag::boolean}).tril();
}

/// The ops that `function` and its gradient run.
std::string ops_of(const std::function<Tensor()>& function) {
  auto step = ag::compile([&] { function().sum().backward(); }, {.rewrite = false});
  step();
  return step.trace();
}

}  // namespace

DEVICE_TEST_CASE("softmax and norms are right for rows of every length", "[rows]") {
  const ag::DType dtype = GENERATE(ag::float32, ag::float16, ag::bfloat16);
  const Shape shape =
      GENERATE(Shape{9001, 4}, Shape{70, 8}, Shape{37, 44}, Shape{33, 101}, Shape{35, 256}, Shape{21, 768},
               Shape{5, 1100}, Shape{3, 4096}, Shape{2, 8192}, Shape{2, 16384}, Shape{2, 16388}, Shape{2, 2051});
  const Shape row{shape[1]};
  INFO(fmt::format("{} rows of {} {}", shape[0], shape[1], dtype));
  ag::manual_seed(0);
  check_against([](In x) { return x[0].softmax(1); }, [](In x) { return log_shares(x[0]).exp(); }, {shape}, dtype,
                device);
  check_against([](In x) { return x[0].log_softmax(1); }, [](In x) { return log_shares(x[0]); }, {shape}, dtype,
                device);
  check_against([&](In x) { return layer_norm(x[0], row, {x[1], x[2]}); },
                [](In x) {
                  const Tensor centred = x[0] - last_mean(x[0]);
                  return (centred * (last_mean(centred.square()) + 1e-5).rsqrt() * x[1]) + x[2];
                },
                {shape, row, row}, dtype, device);
  check_against([&](In x) { return rms_norm(x[0], row, {.eps = 0.1}); },
                [](In x) { return x[0] * (last_mean(x[0].square()) + 0.1).rsqrt(); }, {shape}, dtype, device);
}

DEVICE_TEST_CASE("a norm's parameter gradients sum more rows than run at once, with the same bits each time",
                 "[rows]") {
  const Tensor x = ag::randn({5000, 264}, {.device = device});
  const Tensor dy = ag::randn_like(x);
  const Tensor weight = ag::ones({264}, {ag::float32, device, true});
  const auto gradient = [&] { return ag::grad({layer_norm(x, 264, {weight})}, {weight}, {.grad_outputs = {dy}})[0]; };
  CHECK(error_between(gradient(), (layer_norm(x, 264) * dy).to(ag::float64).sum(0)) < 1e-5);
  CHECK(equal(gradient(), gradient()));
}

DEVICE_TEST_CASE("rows far from zero, masked or empty give PyTorch's values", "[rows]") {
  const ag::TensorOptions here{.device = device};
  const Tensor signs = ag::tensor({1.0, -1.0, 1.0, -1.0}, here);
  CHECK(error_between(layer_norm(signs + 1e6, 4, {.eps = 0}), signs) < 1e-6);
  CHECK(reals((signs * 1e30).softmax(0)) == Reals{0.5, 0, 0.5, 0});
  CHECK(reals(ag::tensor({0.0F, -INFINITY}, here).log_softmax(0)) == Reals{0, -INFINITY});
  CHECK(ag::full({4}, -INFINITY, here).softmax(0).isnan().all().item<bool>());
  CHECK(ag::tensor({NAN, 1.0F}, here).softmax(0).isnan().all().item<bool>());

  const Tensor weight = ag::ones({4}, {ag::float32, device, true});
  layer_norm(ag::zeros({0, 4}, here), 4, {weight}).softmax(1).sum().backward();
  CHECK(reals(weight.grad()) == Reals(4, 0));
  CHECK(ag::zeros({3, 0}, here).softmax(1).shape() == Shape{3, 0});
}

DEVICE_TEST_CASE("autocast gives PyTorch's types", "[rows][autocast]") {
  const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
  const Tensor wide = ag::randn({2, 4, 8}, {ag::float32, device, true});
  const Tensor x = wide.to(ag::bfloat16);
  const Tensor weight = ag::ones({8}, {.device = device});
  for (const Tensor& y :
       {x.softmax(2), x.log_softmax(1), layer_norm(x, 8, {weight}), rms_norm(x, 8), group_norm(x, 2)}) {
    CHECK(y.dtype() == (device.is_cuda() ? ag::float32 : ag::bfloat16));
  }
  const Tensor y = layer_norm(x, 8, {weight}).softmax(2);
  const Tensor expected = layer_norm(x.to(ag::float64), 8).softmax(2);
  CHECK(error_between(ag::grad({y.square().sum()}, {x})[0], ag::grad({expected.square().sum()}, {x})[0]) < 0x1p-6);
  CHECK(scaled_dot_product_attention(wide, wide, wide, {wide[0].narrow(1, 0, 4)}).dtype() == ag::bfloat16);
  CHECK(embedding(ag::tensor({1}, {.device = device}), wide[0]).dtype() == ag::float32);
}

TEST_CASE("row kernels and dropout reach past 2^31 elements", "[rows][gpu][huge]") {
  NEEDS_GPU();
  const ag::NoGradGuard no_grad;
  const Tensor x = ag::zeros({(1 << 21) + 1, 1024}, {ag::bfloat16, ag::Device::cuda()});
  x[-1].normal_();
  const Tensor last = x[-1].clone();
  CHECK(equal(x.softmax(1)[-1], last.softmax(0)));
  CHECK(equal(layer_norm(x, 1024)[-1], layer_norm(last, 1024)));
  const Tensor dropped = dropout(x)[-1];
  CHECK(((dropped == 0) ^ (dropped == last * 2)).all().item<bool>());
  CHECK((dropped == 0).sum().item<double>() == Approx(512).margin(100));
}

DEVICE_TEST_CASE("linear adds its bias in every type, with and without timing", "[linear]") {
  const ag::DType dtype = GENERATE(ag::float32, ag::float16, ag::bfloat16);
  const Shape sizes = GENERATE(Shape{200, 64, 136}, Shape{1, 16, 8}, Shape{7, 13, 5});
  ag::backends::cudnn.benchmark = GENERATE(true, false);
  check_against([](In x) { return linear(x[0], x[1], x[2]); }, [](In x) { return matmul(x[0], x[1].t()) + x[2]; },
                {{sizes[0], sizes[1]}, {sizes[2], sizes[1]}, {sizes[2]}}, dtype, device);
  ag::backends::cudnn.benchmark = false;
}

DEVICE_TEST_CASE("dropout keeps its share, and its gradient has the same mask", "[dropout]") {
  const ag::DType dtype = GENERATE(ag::float64, ag::float32, ag::bfloat16);
  const Tensor x = ag::ones({7, 2857}, {dtype, device}).t().requires_grad_();
  ag::manual_seed(3);
  const Tensor y = dropout(x, {.p = 0.75});
  y.backward(ag::ones(y.shape(), {dtype, device}));
  CHECK(((y == 0) | (y == 4)).all().item<bool>());
  CHECK((y == 4).to(ag::float64).mean().item<double>() == Approx(0.25).margin(0.015));
  CHECK(equal(x.grad(), y));
  CHECK_FALSE(equal(dropout(x, {.p = 0.75}), y));
  ag::manual_seed(3);
  CHECK(equal(dropout(x.cpu(), {.p = 0.75}), y.cpu()));

  CHECK_FALSE(dropout(x, {.p = 1}).any().item<bool>());
  CHECK(equal(dropout(x, {.training = false}), x));
  const Tensor channels = nn::Dropout2d{}(ag::ones({4, 50, 2, 3}, {dtype, device}));
  CHECK(equal(channels.amax({2, 3}), channels.amin({2, 3})));
  CHECK(channels.mean().item<double>() == Approx(1).margin(0.3));
}

DEVICE_TEST_CASE("replayed dropout follows the seed and the mode as the eager one does", "[dropout][compile]") {
  nn::Dropout layer{0.3};
  const Tensor x = ag::randn({501}, {.device = device});
  auto step = ag::compile([&](const Tensor& input) { return layer(input); });
  for (const int seed : {5, 6}) {
    ag::manual_seed(seed);
    const Tensors eager{layer(x), layer(x), layer(x)};
    ag::manual_seed(seed);
    for (const Tensor& expected : eager) CHECK(equal(step(x), expected));
  }
  layer.eval();
  CHECK(equal(step(x), x));
}

DEVICE_TEST_CASE("an embedding's gradient is summed in order, without the padding row", "[embedding]") {
  const std::int64_t size = GENERATE(3, 260);
  // Half of the indices are one frequent token.
  const Tensor ids = where(ag::rand({3, 701}) < 0.5, 7, ag::randint(2500, {3, 701}));
  ids[0].narrow(0, 0, 9).fill_(2499);
  const Tensor dy = ag::randn({3, 701, size});
  const Tensor expected = ag::zeros({2500, size}).index_add(0, ids.flatten(), dy.flatten(0, 1));
  expected[2499].zero_();

  const Tensor table = ag::randn({2500, size}, {ag::float32, device, true});
  const Tensor y = embedding(ids.to(device, ag::int32), table, {.padding_idx = -1});
  y.backward(dy.to(device));
  CHECK(equal(y.flatten(0, 1).cpu(), table.cpu().index_select(0, ids.flatten())));
  CHECK(equal(table.grad().cpu(), expected));

  CHECK_REFUSED(reals(embedding(ag::tensor({1, 2500}, {.device = device}), table)),
                "embedding: index 2500 is out of range");
  CHECK(embedding(ag::zeros({0}, {ag::int64, device}), table).shape() == Shape{0, size});
}

DEVICE_TEST_CASE("a small table takes the gradients of many indices", "[embedding]") {
  const std::int64_t size = GENERATE(3, 132);
  const Tensor ids = where(ag::rand({7, 3001}) < 0.3, 7, ag::randint(65, {7, 3001}));
  const Tensor dy = ag::randn({7, 3001, size});
  const Tensor expected =
      ag::zeros({65, size}, {ag::float64}).index_add(0, ids.flatten(), dy.flatten(0, 1).to(ag::float64));
  expected[3].zero_();
  const Tensor table = ag::randn({65, size}, {ag::float32, device, true});
  embedding(ids.to(device), table, {.padding_idx = 3}).backward(dy.to(device));
  CHECK(error_between(table.grad(), expected) < 1e-5);
}

DEVICE_TEST_CASE("attention gives the gradient of a learned bias, also where keys are hidden", "[attention]") {
  const Shape bias = GENERATE(Shape{3, 49, 49}, Shape{2, 1, 1, 49}, Shape{2, 3, 49, 49});
  const Tensor hidden = ag::rand(bias) < 0.2;
  if (bias.size() == 3) hidden.select(1, 4).fill_(true);
  const auto attend = [&](In x) {
    return scaled_dot_product_attention(x[0], x[1], x[2], {x[3].masked_fill(hidden.to(x[3].device()), -INFINITY)});
  };
  const Shape heads{2, 3, 49, 32};
  check_against(attend, attend, {heads, heads, heads, bias}, ag::bfloat16, device);
  const Tensor x = ag::zeros(heads, {ag::bfloat16, device});
  const Tensor learned = ag::zeros(bias, {ag::bfloat16, device, true});
  const std::string ops = ops_of([&] { return attend({x, x, x, learned}); });
  CHECK((ops.find("attention_backward") != std::string::npos) == device.is_cuda());
}

DEVICE_TEST_CASE("fused attention reads a packed projection where it lies", "[attention]") {
  const auto heads = [](const Tensor& projection) {
    Tensors parts = projection.split({128, 64, 64}, 2);
    for (Tensor& part : parts) part = part.unflatten(2, {-1, 32}).transpose(1, 2);
    return parts;
  };
  const auto attend = [&](In x) {
    const Tensors parts = heads(x[0]);
    return scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true, .enable_gqa = true});
  };
  const auto formula = [&](In x) {
    const Tensors parts = heads(x[0]);
    return unfused(parts[0], parts[1], parts[2], lower_triangle(128, 128));
  };
  check_against(attend, formula, {{2, 128, 256}}, ag::bfloat16, device);
  const Tensor x = ag::zeros({2, 128, 256}, {ag::bfloat16, device, true});
  const std::string ops = ops_of([&] { return attend({x}); });
  CHECK(ops.find("= scaled_dot_product_attention(") < ops.find("= copy("));
}

DEVICE_TEST_CASE("a query that may look nowhere gives zeros and finite gradients", "[attention]") {
  const ag::DType dtype = GENERATE(ag::float32, ag::float16);
  const Tensor allowed = ag::rand({2, 1, 19, 35}) < 0.7;
  allowed.select(2, 4).fill_(false);
  check_against([&](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {allowed.to(device)}); },
                [&](In x) { return unfused(x[0], x[1], x[2], allowed); },
                {{2, 3, 19, 16}, {2, 3, 35, 16}, {2, 3, 35, 16}}, dtype, device);
}

DEVICE_TEST_CASE("attention falls back where cuDNN lacks a pass", "[attention]") {
  const auto [keys, size] = GENERATE(std::pair{1, 16}, std::pair{5, 264}, std::pair{5, 12});
  // With one key the gradients of q and k are differences of equal float32 sums, and so are 0 but for their rounding.
  check_against([](In x) { return scaled_dot_product_attention(x[0], x[1], x[2]); },
                [](In x) { return unfused(x[0], x[1], x[2], ag::ones({1}, {ag::boolean})); },
                {{1, 2, 4, size}, {1, 2, keys, size}, {1, 2, keys, size}}, ag::bfloat16, device, keys == 1 ? 1e-3 : 0);
  const Tensor none = ag::zeros({1, 2, 0, size}, {ag::bfloat16, device});
  CHECK_FALSE(
      scaled_dot_product_attention(ag::ones({1, 2, 4, size}, {ag::bfloat16, device}), none, none).any().item<bool>());
}

DEVICE_TEST_CASE("attention drops the same weights in both passes, and new ones at each replay", "[attention]") {
  // With equal scores and the identity for values, the result is the mask.
  const Tensor q = ag::zeros({1, 2, 64, 64}, {ag::bfloat16, device});
  const Tensor v = ag::eye(64, {ag::bfloat16, device}).repeat({1, 2, 1, 1}).requires_grad_();
  auto step = ag::compile([&] {
    const Tensor y = scaled_dot_product_attention(q, q, v, {.dropout_p = 0.5});
    return std::pair{y, ag::grad({y}, {v}, {.grad_outputs = {v.detach()}})[0]};
  });
  const auto [y, dv] = step();
  CHECK((y == 0).to(ag::float32).mean().item<double>() == Approx(0.5).margin(0.03));
  CHECK(y.amax().item<double>() == 1.0 / 32);
  CHECK(equal(dv, y.transpose(2, 3)));
  CHECK_FALSE(equal(step().first, step().first));
}

DEVICE_TEST_CASE("attention with no gradient takes a batch that is not first in memory", "[attention]") {
  const Tensor x = ag::randn({24, 3, 2, 16}, {ag::float16}).permute({1, 2, 0, 3});
  const Tensor here = x.to(device);
  const Tensor y = scaled_dot_product_attention(here, here, here, {.is_causal = true});
  const Tensor exact = x.to(ag::float64);
  CHECK(error_between(y, unfused(exact, exact, exact, lower_triangle(24, 24))) < tolerance_of(ag::float16));
  CHECK(y.permute({2, 0, 1, 3}).is_contiguous());
}
