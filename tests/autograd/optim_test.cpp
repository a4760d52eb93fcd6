#include "helpers.hpp"

namespace {

using ag::optim::OneCycleLR;
using ag::optim::SGD;

/// Runs `step` `count` times, eagerly or compiled.
template <class Step>
void repeat(int count, bool compiled, const Step& step) {
  auto replayed = ag::compile(step);
  for (int i = 0; i < count; ++i) compiled ? replayed() : step();
}

}  // namespace

DEVICE_TEST_CASE("twenty steps of SGD end where PyTorch's do", "[optim]") {
  const bool compiled = GENERATE(false, true);
  const auto check = [&](const std::string& name, const ag::optim::SGDOptions& options) {
    INFO(name << (compiled ? ", compiled" : ""));
    const Tensor packed = ag::tensor({1.0, -2.0, 0.5}, {ag::float64, device, true});
    const Tensor sliced = ag::stack({packed, packed}, 1).select(1, 1).detach().requires_grad_();
    const Tensor single = packed.detach().to(ag::float32).requires_grad_();
    const Tensor unused = ag::ones({2}, {ag::float64, device, true});
    SGD sgd{{packed, unused, sliced, single}, options};
    repeat(20, compiled, [&] {
      sgd.zero_grad();
      for (const Tensor& weight : {packed, sliced, single}) (weight * weight.sin()).sum().backward();
      sgd.step();
    });
    CHECK(error_between(packed, pytorch().at("sgd/" + name)) < 1e-12);
    CHECK(error_between(sliced, pytorch().at("sgd/" + name)) < 1e-12);
    CHECK(error_between(single, pytorch().at("sgd/" + name)) < 1e-5);
    CHECK(reals(unused) == Reals{1, 1});
  };
  check("plain", {.lr = 0.05});
  check("dampened", {.lr = 0.05, .momentum = 0.8, .dampening = 0.3, .weight_decay = 0.1});
  check("nesterov", {.lr = 0.05, .momentum = 0.9, .nesterov = true});
}

DEVICE_TEST_CASE("OneCycleLR gives PyTorch's rates, and stops at its last step", "[optim]") {
  const bool compiled = GENERATE(false, true);
  const auto check = [&](const std::string& name, const ag::optim::OneCycleLROptions& options) {
    SGD sgd{{ag::zeros({1}, {.device = device, .requires_grad = true})}};
    OneCycleLR schedule{sgd, 0.2, options};
    auto replayed = ag::compile([&] { schedule.step(); });
    const auto step = [&] { compiled ? replayed() : schedule.step(); };
    Reals rates;
    for (int i = 0; i < 20; ++i) {
      rates.push_back(sgd.lr());
      step();
    }
    CHECK(error_between(ag::tensor(rates), pytorch().at("schedule/" + name)) < 1e-15);
    CHECK_REFUSED(step(), "tried to step 21 times, but total_steps is 20");
  };
  check("default", {.total_steps = 20});
  check("linear", {.total_steps = 20,
                   .pct_start = 0.25,
                   .anneal_strategy = ag::optim::AnnealStrategy::linear,
                   .div_factor = 10,
                   .three_phase = true});
}

DEVICE_TEST_CASE("ten steps of a whole network end with PyTorch's weights and statistics", "[optim]") {
  const bool compiled = GENERATE(false, true);
  nn::Sequential model = recorded_network(device);
  const Tensor images = pytorch().at("training/images").to(device);
  const Tensor labels = pytorch().at("training/labels").to(device);
  SGD sgd{model.parameters(), {.lr = 0.2, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true}};
  OneCycleLR schedule{sgd, 0.2, {.total_steps = 10}};
  repeat(10, compiled, [&] {
    sgd.zero_grad();
    cross_entropy(model(images), labels, {.label_smoothing = 0.1}).backward();
    sgd.step();
    schedule.step();
  });
  for (const auto& [name, tensor] : model.state_dict()) {
    INFO(name);
    CHECK(error_between(tensor, pytorch().at("training/after/" + name)) < 1e-11);
  }
  model.eval();
  CHECK(error_between(model(images), pytorch().at("training/logits")) < 1e-11);
}

TEST_CASE("optimizers and schedules refuse bad settings", "[optim]") {
  const Tensor w = ag::zeros({1}, {.requires_grad = true});
  CHECK_REFUSED(SGD{std::vector<Tensor>{}}, "at least one parameter");
  CHECK_REFUSED((SGD{{w, w}}), "parameter 1 appears twice");
  CHECK_REFUSED((SGD{{w, w * 2}}), "parameter 1 is not a floating-point leaf");
  CHECK_REFUSED((SGD{{w}, {.lr = -1}}), "learning rate >= 0, got -1");
  CHECK_REFUSED((SGD{{w}, {.nesterov = true}}), "nesterov needs a momentum");
  SGD sgd{{w}};
  CHECK_REFUSED((OneCycleLR{sgd, 0.1, {}}), "expected positive total_steps, got 0");
}

TEST_CASE("a step between forward and backward is caught", "[optim]") {
  const Tensor w = ag::ones({1}, {.requires_grad = true});
  SGD sgd{{w}};
  const Tensor stale = w * w;
  (w * 2).backward();
  sgd.step();
  CHECK_REFUSED(stale.backward(), "changed in place");
}
