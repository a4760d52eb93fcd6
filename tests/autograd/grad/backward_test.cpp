#include <thread>

#include "device/block_cache.hpp"
#include "helpers.hpp"

namespace {

Tensor leaf(std::initializer_list<double> values) { return ag::tensor(values, {.requires_grad = true}); }

}  // namespace

TEST_CASE("a chain of a million ops overflows no stack, with backward or without", "[backward]") {
  const bool with_backward = GENERATE(true, false);
  const Tensor x = ag::zeros({}, {.requires_grad = true});
  {
    Tensor y = x;
    for (int i = 0; i < 1'000'000; ++i) y = y + 1;
    if (with_backward) y.backward();
    CHECK(y.item<int>() == 1'000'000);
  }
  CHECK(x.grad().defined() == with_backward);
}

TEST_CASE("a deep graph in which each node feeds the next twice is walked once", "[backward]") {
  const Tensor x = leaf({1});
  Tensor y = x;
  for (int i = 0; i < 100'000; ++i) y = (y + y) / 2;
  y.backward();
  CHECK(reals(x.grad()) == Reals{1});
}

TEST_CASE("gradients accumulate until they are cleared, and are never shared", "[backward]") {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor incoming = ag::tensor({1.0, 10.0});
  (a + b).backward(incoming);
  (a * 2).backward(incoming);
  CHECK(reals(a.grad()) == Reals{3, 30});
  CHECK(reals(b.grad()) == Reals{1, 10});
  CHECK(reals(incoming) == Reals{1, 10});
  a.set_grad({});
  CHECK_FALSE(a.grad().defined());
  CHECK_REFUSED(a.set_grad(ag::zeros({3})), "set_grad: expected float32 [2] on cpu, got float32 [3]");
}

TEST_CASE("no-grad and detach stop the recording, on their own thread only", "[backward]") {
  const Tensor x = leaf({2});
  {
    const ag::NoGradGuard no_grad;
    CHECK_FALSE((x * x).requires_grad());
    bool elsewhere = false;
    std::thread{[&] { elsewhere = (x * x).requires_grad(); }}.join();
    CHECK(elsewhere);
    x += 1;
  }
  CHECK(ag::is_grad_enabled());
  (x * x.detach()).backward();
  CHECK(reals(x.grad()) == Reals{3});
  CHECK_FALSE((x > 0).requires_grad());
}

TEST_CASE("backward refuses what PyTorch refuses", "[backward]") {
  const Tensor x = leaf({1, 2});
  CHECK_REFUSED((x * x).backward(), "only for scalar outputs, got shape [2]");
  CHECK_REFUSED((x * x).backward(ag::ones({3})), "expected a gradient of shape [2]");
  CHECK_REFUSED(ag::ones({}).backward(), "does not require grad");
  const Tensor loss = (x * x).sum();
  loss.backward();
  CHECK_REFUSED(loss.backward(), "a second time: the first freed the tensors saved by mul");
  CHECK(reals(x.grad()) == Reals{2, 4});
}

TEST_CASE("a saved tensor that was changed in place, itself or through a view, is named with its op", "[backward]") {
  const Tensor x = leaf({1, 2});
  const Tensor factor = ag::tensor({3.0, 4.0});
  const Tensor product = (x * factor).sum();
  factor.narrow(0, 1, 1).zero_();
  CHECK_REFUSED(product.backward(), "that mul saved for its gradient has since been changed in place");

  const Tensor y = x.exp();
  y += 1;
  CHECK_REFUSED(y.sum().backward(), "that exp saved");

  const Tensor unaffected = (x + factor).sum();
  factor.zero_();
  CHECK_NOTHROW(unaffected.backward());
}

TEST_CASE("changes in place are differentiated, or refused where the gradient would be wrong", "[backward]") {
  const Tensor x = leaf({1, 2});
  const Tensor total = ag::zeros({});
  total += x.sum();
  const Tensor mean = x.mean();
  mean *= mean;
  (total + mean).backward();
  CHECK(reals(x.grad()) == Reals{2.5, 2.5});

  CHECK_REFUSED(x.add_(1), "add_: a leaf that requires grad cannot be changed in place");
  CHECK_REFUSED(x.view({2}).zero_(), "a leaf that requires grad cannot be changed in place");
  const std::vector<Tensor> halves = (x * 1).chunk(2);
  halves[0] *= 2;
  CHECK_REFUSED(halves[1].sum(), "the tensor that both were taken from is gone");
}

TEST_CASE("changes through views of any layout have first and second derivatives", "[backward]") {
  const auto changed = [](const std::vector<Tensor>& x) {
    const Tensor base = x[0].t().sin();
    const Tensor repeated = base[1].expand({3, 4});
    base.slice(1, 1, {}, 2).mul_(x[1]);
    base.narrow(0, 1, 2).t().add_(x[1].square());
    base.t().view({-1}).pow_(2);
    return base * repeated;
  };
  const ag::TensorOptions options{.dtype = ag::float64, .requires_grad = true};
  CHECK(ag::gradcheck(changed, {ag::randn({4, 3}, options), ag::randn({2}, options)}));
  CHECK(ag::gradgradcheck(changed, {ag::randn({4, 3}, options), ag::randn({2}, options)}));
}

TEST_CASE("a view that was taken before its base got a history follows it", "[backward]") {
  const Tensor x = leaf({3});
  const Tensor buffer = ag::zeros({2});
  const Tensor last = buffer[1];
  buffer += x * x;
  last.backward();
  CHECK(reals(x.grad()) == Reals{6});
}

DEVICE_TEST_CASE("a graph frees its memory when it is dropped, and as backward passes", "[backward]") {
  const Tensor x = ag::ones({1000}, {.device = device, .requires_grad = true});
  const auto in_use = [&] { return ag::detail::block_cache(device).bytes_in_use(); };
  const std::int64_t before = in_use();
  {
    const Tensor saves_its_output = x.exp().relu();
    const Tensor changed = x * 2;
    changed += changed * changed;
    CHECK(in_use() > before);
  }
  CHECK(in_use() == before);

  const Tensor loss = x.exp().exp().sum();
  loss.backward();
  x.set_grad({});
  CHECK(in_use() - before < 4000);
}

DEVICE_TEST_CASE("autocast computes in a half type and keeps float32 weights and gradients", "[backward]") {
  ag::manual_seed(0);
  nn::Sequential model{nn::Conv2d{3, 8, 3}, nn::BatchNorm2d{8}, nn::Flatten{}, nn::Linear{32, 4}};
  model.to(device);
  const Tensor images = ag::randn({8, 3, 4, 4}, {.device = device});
  const Tensor labels = ag::randint(4, {8}, {.device = device});
  const Tensor weight = model.parameters()[0];
  cross_entropy(model(images), labels).backward();
  const Tensor exact = weight.grad();
  model.zero_grad();
  {
    const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
    const Tensor logits = model(images);
    const Tensor loss = cross_entropy(logits, labels);
    CHECK(logits.dtype() == ag::bfloat16);
    CHECK(loss.dtype() == ag::float32);
    CHECK(matmul(images.to(ag::float64), images.to(ag::float64)).dtype() == ag::float64);
    loss.backward();
    const ag::AutocastGuard off{device, {.enabled = false}};
    CHECK(model(images).dtype() == ag::float32);
  }
  CHECK(model(images).dtype() == ag::float32);
  CHECK(weight.grad().dtype() == ag::float32);
  CHECK(error_between(weight.grad(), exact) < 0.01);
  CHECK(error_between(weight.grad(), exact) > 0);
  CHECK_REFUSED((ag::AutocastGuard{device, {.dtype = ag::int32}}), "expected float16 or bfloat16");
}
