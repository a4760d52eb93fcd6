#include <array>
#include <tuple>

#include "helpers.hpp"

namespace {

/// A training step with noise in it, run eagerly or compiled, and a log of all that it gave.
class Run {
 public:
  Run(ag::Device device, bool compiled) : model(recorded_network(device)), device_(device), compiled_(compiled) {}

  nn::Sequential model;
  ag::optim::SGD sgd{model.parameters(), {.lr = 0.1, .momentum = 0.9}};
  Reals log;

  [[nodiscard]] std::int64_t traces() const { return replay_.trace_count(); }

  void steps(int count, std::int64_t batch = 6) {
    const Tensor images = pytorch().at("training/images").narrow(0, 0, batch).to(device_);
    const Tensor labels = pytorch().at("training/labels").narrow(0, 0, batch).to(device_);
    for (int i = 0; i < count; ++i) {
      log.push_back((compiled_ ? replay_(images, labels) : step(images, labels)).item<double>());
      log.push_back(model.parameters().back().grad().abs().sum().item<double>());
    }
    for (const auto& [name, tensor] : model.state_dict()) log.push_back(tensor.sum().item<double>());
  }

 private:
  Tensor step(const Tensor& images, const Tensor& labels) {
    Tensor loss = cross_entropy(model(images + ag::randn(images.shape(), {images.dtype(), device_})), labels);
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    return loss;
  }

  using Step = std::function<Tensor(const Tensor&, const Tensor&)>;
  ag::Device device_;
  bool compiled_;
  ag::Compiled<Step> replay_{[this](const Tensor& images, const Tensor& labels) { return step(images, labels); }};
};

/// Checks that `script` logs the same eagerly and compiled, and returns how often the compiled run traced.
std::int64_t traces_if_equal_to_eager(ag::Device device, const std::function<void(Run&)>& script) {
  Run eager{device, false};
  Run compiled{device, true};
  for (Run* const run : {&eager, &compiled}) {
    ag::manual_seed(5);
    run->steps(3);
    script(*run);
    run->steps(3);
  }
  CHECK(error_between(ag::tensor(compiled.log), ag::tensor(eager.log)) < 1e-11);
  return compiled.traces();
}

}  // namespace

DEVICE_TEST_CASE("replays equal eager after a new rate, seed or set of weights, with no new trace", "[compile]") {
  CHECK(traces_if_equal_to_eager(device, [](Run& run) { run.sgd.set_lr(0.01); }) == 1);
  CHECK(traces_if_equal_to_eager(device, [](Run&) { ag::manual_seed(99); }) == 1);
  CHECK(traces_if_equal_to_eager(device,
                                 [](Run& run) { run.model.load_state_dict(pytorch_under("training/after/")); }) == 1);
  const auto follow_schedule = [](Run& run) {
    ag::optim::OneCycleLR schedule{run.sgd, 0.3, {.total_steps = 8}};
    for (int i = 0; i < 6; ++i) {
      run.steps(1);
      schedule.step();
    }
  };
  CHECK(traces_if_equal_to_eager(device, follow_schedule) == 1);
}

DEVICE_TEST_CASE("each mode and each batch size is traced once", "[compile]") {
  CHECK(traces_if_equal_to_eager(device, [](Run& run) {
          for (const bool training : {false, true, false, true}) {
            run.model.train(training);
            run.steps(2);
          }
        }) == 2);
  CHECK(traces_if_equal_to_eager(device, [](Run& run) {
          for (const int batch : {4, 6, 4}) run.steps(2, batch);
        }) == 2);
}

DEVICE_TEST_CASE("a frozen, replaced or moved parameter is noticed", "[compile]") {
  CHECK(traces_if_equal_to_eager(device, [](Run& run) { run.model.parameters()[0].requires_grad_(false); }) == 2);
  CHECK(traces_if_equal_to_eager(device, [](Run& run) {
          run.model.to(ag::float32);
          run.model.to(ag::float64);
        }) == 1);

  Tensor scale = ag::full({}, 2.0, {.device = device});
  auto times = ag::compile([&](const Tensor& x) { return x * scale; });
  const Tensor one = ag::ones({}, {.device = device});
  CHECK(times(one).item<int>() == 2);
  scale = one * 5;
  CHECK(times(one).item<int>() == 5);

  auto doubles = ag::compile([&] { scale = scale * 2; });
  for (int i = 0; i < 3; ++i) doubles();
  CHECK(scale.item<int>() == 40);
}

DEVICE_TEST_CASE("gradients accumulate over replays until they are cleared outside", "[compile]") {
  const Tensor w = ag::ones({2}, {.device = device, .requires_grad = true});
  auto accumulate = ag::compile([&](const Tensor& x) { (w * x).sum().backward(); });
  for (int round = 1; round <= 3; ++round) {
    w.set_grad({});
    for (int i = 0; i < 4; ++i) accumulate(ag::full({2}, round, {ag::float32, device}));
    CHECK(reals(w.grad()) == Reals{4.0 * round, 4.0 * round});
  }
  CHECK(accumulate.trace_count() == 2);
}

DEVICE_TEST_CASE("results stay valid after later calls, in every form", "[compile]") {
  const Tensor x = ag::tensor({1.0, 2.0}, {.device = device});
  auto pair = ag::compile([](const Tensor& a) { return std::tuple{a * 2, a}; });
  auto array = ag::compile([](const Tensor& a, const Tensor& b) { return std::array{a + b, Tensor{}}; });
  const auto [first, same] = pair(x);
  const auto [second, other] = pair(x * 10);
  pair(x * 100);
  CHECK(reals(first) == Reals{2, 4});
  CHECK(reals(same) == Reals{1, 2});
  CHECK(reals(second) == Reals{20, 40});
  CHECK(reals(array(x, other)[0]) == Reals{11, 22});
  CHECK_FALSE(array(x, x)[1].defined());
}

DEVICE_TEST_CASE("a step may change its argument, make constants and call another compiled step", "[compile]") {
  auto inner = ag::compile([](const Tensor& a) { return a + 1; });
  auto outer = ag::compile([&](const Tensor& a) { a += inner(ag::tensor({1.0, 2.0}, {.device = device}).mul_(10)); });
  const Tensor x = ag::zeros({2}, {.device = device});
  for (int i = 0; i < 3; ++i) outer(x);
  CHECK(reals(x) == Reals{33, 63});
}

DEVICE_TEST_CASE("a step can return the gradient of its argument", "[compile]") {
  auto slope = ag::compile([&](const Tensor& x) {
    x.requires_grad_().pow(2).backward();
    return x.grad();
  });
  for (const int x : {1, 2, 3}) CHECK(slope(ag::full({}, x, {ag::float32, device})).item<int>() == 2 * x);
  CHECK(slope.trace_count() == 1);
}

DEVICE_TEST_CASE("autocast around a call is part of its signature", "[compile]") {
  auto square = ag::compile([](const Tensor& a) { return matmul(a, a); });
  const Tensor x = ag::ones({2, 2}, {.device = device});
  CHECK(square(x).dtype() == ag::float32);
  const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
  CHECK(square(x).dtype() == ag::bfloat16);
}

DEVICE_TEST_CASE("a replay reports a bad label, and the next one works", "[compile]") {
  const Tensor logits = ag::zeros({1, 2}, {.device = device});
  auto loss = ag::compile([&](const Tensor& labels) { return cross_entropy(logits, labels); });
  const auto loss_for = [&](int label) { return loss(ag::full({1}, label, {.device = device})).item<double>(); };
  const double expected = loss_for(0);
  CHECK_REFUSED(loss_for(2), "label 2 is out of range");
  CHECK(loss_for(1) == expected);
}

TEST_CASE("a replay marks what it changed, and only so many traces are kept", "[compile]") {
  const Tensor state = ag::ones({1});
  auto step = ag::compile([&](const Tensor& x) { state.add_(x.sum()); });
  step(ag::ones({1}));
  const Tensor stale = ag::ones({1}, {.requires_grad = true}) * state;
  step(ag::ones({1}));
  CHECK_REFUSED(stale.backward(), "changed in place");

  const auto settle_on = [&](int size) {
    for (int call = 0; call < 8; ++call) step(ag::ones({size}));
    return step.trace_count();
  };
  for (int size = 2; size <= 65; ++size) CHECK(settle_on(size) == size);
  CHECK(settle_on(2) == 65);
  CHECK(settle_on(1) == 66);
}
