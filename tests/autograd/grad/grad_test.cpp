// `grad`, graphs that are kept or created, gradcheck and anomaly mode.
#include <cmath>

#include "device/block_cache.hpp"
#include "helpers.hpp"

namespace {

using In = const std::vector<Tensor>&;

Tensor leaf(std::initializer_list<double> values, ag::Device device = {}) {
  return ag::tensor(values, {ag::float64, device, true});
}

}  // namespace

TEST_CASE("a graph that is retained serves another pass", "[grad]") {
  const Tensor x = leaf({3});
  const Tensor y = x * x;
  y.backward({.retain_graph = true});
  y.backward(ag::full({1}, 10.0));
  CHECK(reals(x.grad()) == Reals{66});
  CHECK_REFUSED(y.backward(), "give it retain_graph");
}

TEST_CASE("grad serves leaves and inner tensors, and leaves the rest of the graph alone", "[grad]") {
  const Tensor x = leaf({2});
  const Tensor w = leaf({5});
  const Tensor side = w.exp().log();
  const Tensor inner = x * x;
  const std::vector<Tensor> grads = ag::grad({inner * side, inner * 3}, {x, inner, x});
  CHECK(grads[0].item<double>() == Approx(32));
  CHECK(grads[1].item<double>() == Approx(8));
  CHECK(equal(grads[2], grads[0]));
  CHECK_FALSE((x.grad().defined() || w.grad().defined() || grads[0].requires_grad()));
  CHECK_NOTHROW(side.backward());
  CHECK(reals(ag::grad({x}, {x}, {.grad_outputs = {ag::full({1}, 7.0)}})[0]) == Reals{7});
}

TEST_CASE("grad refuses what PyTorch refuses", "[grad]") {
  const Tensor x = leaf({1, 2});
  const Tensor unused = leaf({3});
  CHECK_REFUSED(ag::grad({x.sum()}, {x, unused}), "grad: no output depends on input 1");
  CHECK_FALSE(ag::grad({x.sum()}, {x, unused}, {.allow_unused = true})[1].defined());
  CHECK_REFUSED(ag::grad({x.sum()}, {x.detach()}), "grad: input 0 does not require grad");
  CHECK_REFUSED(ag::grad({x * 2}, {x}), "grad: grad can be implicitly created only for scalar outputs");
  CHECK_REFUSED(ag::grad({x * 2}, {x}, {.grad_outputs = {x, x}}), "for each of the 1 outputs, got 2");
  CHECK_REFUSED(ag::grad({x.sum()}, {}), "expected at least one output and one input");
}

DEVICE_TEST_CASE("derivatives of any order can be taken", "[grad]") {
  const Tensor x = leaf({0.5}, device);
  Tensor y = x.sin() + (2 * x).exp();
  for (int order = 1; order <= 4; ++order) y = ag::grad({y}, {x}, {.create_graph = true})[0];
  CHECK(y.item<double>() == Approx(std::sin(0.5) + (16 * std::exp(1.0))).epsilon(1e-12));
}

TEST_CASE("backward can create a graph, which is freed with its leaf", "[grad]") {
  const auto in_use = [] { return ag::detail::block_cache(ag::Device::cpu()).bytes_in_use(); };
  const std::int64_t before = in_use();
  {
    const Tensor x = leaf({2});
    (x.pow(3) + x.exp()).backward({.create_graph = true});
    const Tensor slope = x.grad();
    CHECK(ag::grad({slope}, {x}, {.retain_graph = true})[0].item<double>() == Approx(12 + std::exp(2.0)));
  }
  CHECK(in_use() == before);
}

DEVICE_TEST_CASE("a gradient penalty trains the same inside compile", "[grad][compile]") {
  const Tensor w = ag::randn({4, 3}, {ag::float64, device, true});
  const auto penalty_gradient = [&](const Tensor& batch) {
    const Tensor x = batch.detach().requires_grad_();
    const Tensor slope = ag::grad({gelu(matmul(x, w)).sum()}, {x}, {.create_graph = true})[0];
    w.set_grad({});
    (slope.norm({.dim = 1}) - 1).square().mean().backward();
    return w.grad();
  };
  auto compiled = ag::compile(penalty_gradient);
  for (int call = 0; call < 3; ++call) {
    const Tensor batch = ag::randn({5, 4}, {ag::float64, device});
    const Tensor replayed = compiled(batch);
    CHECK(error_between(replayed, penalty_gradient(batch)) < 1e-12);
  }
}

TEST_CASE("a frozen tensor gets no gradient, even if it is frozen after its use", "[grad]") {
  const Tensor early = leaf({2}).requires_grad_(false);
  const Tensor late = leaf({3});
  const Tensor trained = leaf({5});
  const Tensor y = early * late * trained;
  late.requires_grad_(false);
  y.backward();
  CHECK_FALSE((early.grad().defined() || late.grad().defined()));
  CHECK(reals(trained.grad()) == Reals{6});

  const ag::NoGradGuard no_grad;
  const ag::EnableGradGuard enable_grad;
  CHECK((trained * 2).requires_grad());
}

DEVICE_TEST_CASE("gradcheck accepts right derivatives and names the first wrong one", "[grad]") {
  const std::vector<Tensor> inputs{leaf({0.5, -1.5}, device), ag::full({}, 3, {.device = device}), leaf({2}, device)};
  const auto right = [](In x) { return (x[0] * x[2]).sin() * x[1]; };
  CHECK(ag::gradcheck(right, inputs));
  CHECK(ag::gradgradcheck(right, inputs));
  CHECK(ag::gradcheck([](In x) { return x[0] * x[1]; }, {inputs[0], inputs[0]}));
  CHECK_FALSE(inputs[0].grad().defined());

  const auto wrong = [](In x) { return x[0] * x[2].detach(); };
  CHECK_REFUSED(ag::gradcheck(wrong, inputs),
                "gradcheck: the derivative of output element 0 for element 0 of input 2 is 0, but finite differences "
                "give 0.5");
  CHECK_FALSE(ag::gradcheck(wrong, inputs, {.raise_exception = false}));

  const auto right_once = [](In x) { return 2 * x[0] * x[0].detach() - x[0].detach().square(); };
  CHECK(ag::gradcheck(right_once, inputs));
  CHECK_FALSE(ag::gradgradcheck(right_once, inputs, {.raise_exception = false}));

  CHECK_REFUSED(ag::gradcheck(right, {inputs[0].to(ag::float32)}), "expected input 0 in float64, got float32");
  CHECK_REFUSED(ag::gradcheck(right, {inputs[1]}), "expected an input that requires grad");
}

DEVICE_TEST_CASE("anomaly mode names the op that made a NaN, forward or backward", "[grad]") {
  const Tensor x = leaf({0, 4}, device);
  const Tensor earlier = (x - 1).log();
  {
    const ag::DetectAnomalyGuard detect;
    CHECK_REFUSED((x - 1).log().sum(), "log: this operation made a NaN out of inputs that had none, of shapes [[2]]");
    CHECK_REFUSED(x.detach().clone().div_(0), "div: this operation made a NaN");
    CHECK_REFUSED((x.sqrt() * 0).sum().backward(), "the gradient of sqrt made a NaN, for its input 0 of shape [2]");
    CHECK_REFUSED(ag::compile([](const Tensor& a) { return (a - 1).sqrt(); })(x.detach()), "sqrt: this operation");
    CHECK_NOTHROW(earlier * 2);
    CHECK_NOTHROW(pow(x, x).sum().backward());
  }
  CHECK_FALSE(ag::is_anomaly_enabled());
  CHECK_NOTHROW((x.sqrt() * 0).sum().backward());
}

TEST_CASE("the gradient for a base includes what is used through a view that changed it", "[grad]") {
  const Tensor base = leaf({1, 2, 3}) * 2;
  const Tensor view = base.narrow(0, 1, 2).mul_(3);
  CHECK(reals(ag::grad({view.square().sum() + base.sum()}, {base})[0]) == Reals{1, 25, 37});
}
