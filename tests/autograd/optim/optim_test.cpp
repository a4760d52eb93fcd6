#include <autograd/functional/loss.hpp>
#include <autograd/optim/adagrad.hpp>
#include <autograd/optim/clip_grad.hpp>
#include <autograd/optim/lion.hpp>
#include <autograd/optim/lr_scheduler.hpp>
#include <autograd/optim/rmsprop.hpp>
#include <autograd/optim/sgd.hpp>
#include <cmath>
#include <map>

#include "training.hpp"

namespace {

namespace optim = ag::optim;
using Make = std::function<optim::Optimizer(const Weights&)>;

template <class Kind, class Options>
Make with(const Options& options) {
  return [=](const Weights& weights) { return Kind{weights, options}; };
}

std::map<std::string, Make> recorded_optimizers() {
  using optim::Adagrad, optim::Adam, optim::AdamW, optim::Lion, optim::RMSprop, optim::SGD;
  return {
      {"SGD", with<SGD, optim::SGDOptions>({})},
      {"SGD dampened", with<SGD, optim::SGDOptions>({0.05, 0.8, 0.3, 0.1})},
      {"SGD nesterov", with<SGD, optim::SGDOptions>({.lr = 0.05, .momentum = 0.9, .nesterov = true, .maximize = true})},
      {"Adam", with<Adam, optim::AdamOptions>({})},
      {"Adam amsgrad", with<Adam, optim::AdamOptions>({0.1, {0.8, 0.7}, 1e-3, 0.1, true})},
      {"AdamW", with<AdamW, optim::AdamWOptions>({})},
      {"AdamW maximize", with<AdamW, optim::AdamWOptions>({0.1, {0.8, 0.7}, 1e-3, 0.1, false, true})},
      {"AdamW groups", two_groups},
      {"RMSprop", with<RMSprop, optim::RMSpropOptions>({})},
      {"RMSprop centered", with<RMSprop, optim::RMSpropOptions>({1e-2, 0.9, 1e-3, 0.1, 0.5, true})},
      {"Adagrad", with<Adagrad, optim::AdagradOptions>({})},
      {"Adagrad decayed", with<Adagrad, optim::AdagradOptions>({0.2, 0.1, 0.1, 2})},
      {"Lion", with<Lion, optim::LionOptions>({})},
      {"Lion decayed", with<Lion, optim::LionOptions>({0.1, {0.8, 0.6}, 0.3})},
  };
}

/// A function that takes two steps: one with a gradient for the first weight, and one with gradients for both.
std::function<void()> two_steps(bool compiled, optim::Optimizer& optimizer, std::function<void()> update = {}) {
  if (!update) update = [&optimizer] { optimizer.step(); };
  return prepared(compiled, [&optimizer, update] {
    for (const Weights& used : {Weights{optimizer.parameters()[0]}, optimizer.parameters()}) {
      optimizer.zero_grad();
      loss_of(used).backward();
      update();
    }
  });
}

void repeat(int count, const std::function<void()>& step) {
  for (int i = 0; i < count; ++i) step();
}

double error_of_weights(const Weights& weights, const std::string& name) {
  return error_between(ag::cat(weights), pytorch().at("optimizer/" + name));
}

}  // namespace

DEVICE_TEST_CASE("twenty steps of each optimizer end where PyTorch's do", "[optim]") {
  const bool compiled = GENERATE(false, true);
  const ag::DType dtype = GENERATE(ag::float64, ag::float32);
  for (const auto& [name, make] : recorded_optimizers()) {
    INFO(name << ", " << to_string(dtype) << (compiled ? ", compiled" : ""));
    const Weights weights = first_weights(device, dtype);
    optim::Optimizer optimizer = make(weights);
    repeat(10, two_steps(compiled, optimizer));
    CHECK(error_of_weights(weights, name) < (dtype == ag::float64 ? 1e-13 : 2e-6));
  }
}

DEVICE_TEST_CASE("a sliced weight is updated in its place", "[optim]") {
  Weights weights = first_weights(device);
  const Tensor pairs = ag::stack({weights[0] + 1, weights[0]}, 1).detach();
  weights[0] = pairs.select(1, 1).detach().requires_grad_();
  optim::AdamW optimizer = two_groups(weights);
  repeat(10, two_steps(GENERATE(false, true), optimizer));
  CHECK(error_of_weights(weights, "AdamW groups") < 1e-13);
  CHECK(reals(pairs.select(1, 0)) == Reals{2, -1, 1.5});
}

DEVICE_TEST_CASE("one cycle moves the first beta of each group", "[optim]") {
  const Weights weights = first_weights(device);
  optim::AdamW optimizer = two_groups(weights);
  optim::OneCycleLR schedule{optimizer, {0.1, 0.3}, {.total_steps = 20}};
  repeat(10, two_steps(GENERATE(false, true), optimizer, [&] {
           optimizer.step();
           schedule.step();
         }));
  CHECK(error_of_weights(weights, "one cycle") < 1e-13);
}

DEVICE_TEST_CASE("clipped steps end where PyTorch's do", "[optim]") {
  const bool compiled = GENERATE(false, true);
  const auto check = [&](const std::string& name, const std::function<void(optim::SGD&)>& update) {
    INFO(name);
    optim::SGD sgd{first_weights(device), {.lr = 0.05, .momentum = 0.5}};
    repeat(10, two_steps(compiled, sgd, [&] { update(sgd); }));
    CHECK(error_of_weights(sgd.parameters(), name) < 1e-13);
  };
  for (const double order : {2.0, 1.0, 3.0, HUGE_VAL}) {
    check(fmt::format("norm {:g}", order), [&](optim::SGD& sgd) {
      optim::clip_grad_norm_(sgd.parameters(), 1.5, {.norm_type = order});
      sgd.step();
    });
  }
  check("norm 2", [](optim::SGD& sgd) { sgd.step({.max_grad_norm = 1.5}); });
  check("value", [](optim::SGD& sgd) {
    optim::clip_grad_value_(sgd.parameters(), 0.7);
    sgd.step();
  });
}

DEVICE_TEST_CASE("clipping gives the norm, and takes gradients of any strides", "[optim]") {
  const Tensor w = ag::zeros({4}, {.device = device, .requires_grad = true});
  CHECK(optim::clip_grad_norm_({w}, 1).item<float>() == 0);
  w.set_grad(ag::full({1}, 3.0, {.device = device}).expand({4}));
  const Tensor norm = optim::clip_grad_norm_({w}, 2);
  CHECK((norm.dtype() == ag::float32 && norm.item<float>() == 6));
  CHECK(error_between(w.grad(), ones_like(w)) < 1e-6);
  CHECK(optim::SGD{{w}}.step({.max_grad_norm = 0.1}).item<float>() == Approx(2));
  CHECK(error_between(w.grad(), ones_like(w)) < 1e-6);
  w.grad().fill_(HUGE_VAL);
  CHECK_REFUSED(optim::clip_grad_norm_({w}, 1, {.error_if_nonfinite = true}), "is not finite");
}

DEVICE_TEST_CASE("an optimizer goes on from its state bit for bit", "[optim]") {
  for (const auto& [name, make] : recorded_optimizers()) {
    INFO(name);
    optim::Optimizer original = make(first_weights(device, ag::float32));
    const auto step = two_steps(true, original);
    const auto rewind = [](optim::Optimizer& optimizer, const ag::StateDict& state, const Tensor& values) {
      optimizer.load_state_dict(state);
      for (const std::size_t i : {0, 1}) optimizer.parameters()[i].detach().copy_(values.split(3)[i]);
    };
    const ag::StateDict unstarted = snapshot(original.state_dict());
    const Tensor start = ag::cat(original.parameters()).detach();
    repeat(3, step);
    const ag::StateDict midway = snapshot(original.state_dict());
    const Tensor middle = ag::cat(original.parameters()).detach();
    repeat(3, step);
    const Reals end = reals(ag::cat(original.parameters()));

    optim::Optimizer resumed = make(first_weights(device, ag::float32));
    resumed.set_lr(7);
    rewind(resumed, midway, middle);
    repeat(3, two_steps(true, resumed));
    CHECK(reals(ag::cat(resumed.parameters())) == end);

    rewind(original, unstarted, start);
    repeat(6, step);
    CHECK(reals(ag::cat(original.parameters())) == end);
  }
}

DEVICE_TEST_CASE("half weights have float32 moments, which load from half ones too", "[optim]") {
  const ag::DType half = GENERATE(ag::float16, ag::bfloat16);
  const bool compiled = GENERATE(false, true);
  for (const auto& [name, make] : recorded_optimizers()) {
    INFO(name << ", " << to_string(half));
    // The squares of these gradients are below float16's range. Each step starts from the same weights.
    const Weights narrow = first_weights(device, half);
    const Weights wide = first_weights(device, ag::float32);
    const auto moments = [&](const Weights& weights) {
      optim::Optimizer optimizer = make(weights);
      for (const Tensor& w : weights) w.set_grad(ag::linspace(1e-4, 2e-4, w.numel(), {half, device}).to(w.dtype()));
      repeat(30, prepared(compiled, [&] {
               for (const Tensor& w : weights) w.detach().zero_();
               optimizer.step();
             }));
      return optimizer.state_dict();
    };
    const ag::StateDict expected = moments(wide);
    ag::StateDict rounded;
    for (const auto& [key, moment] : moments(narrow)) {
      CHECK(error_between(moment, expected.at(key)) < 1e-6);
      rounded.insert_or_assign(key, moment.dim() == 0 ? moment : moment.to(half));
    }
    CHECK(error_between(ag::cat(narrow), ag::cat(wide).to(half)) < 0x1p-7);

    optim::Optimizer resumed = make(narrow);
    resumed.load_state_dict(rounded);
    for (const auto& [key, moment] : resumed.state_dict()) CHECK(reals(moment) == reals(rounded.at(key)));
    resumed.step();
  }
}

DEVICE_TEST_CASE("centred RMSprop stays finite under steady gradients", "[optim]") {
  const Tensor w = ag::zeros({64}, {.device = device, .requires_grad = true});
  optim::RMSprop rmsprop{{w}, {.alpha = 0.9, .centered = true}};
  w.set_grad(ag::linspace(1000, 10000, 64, {.device = device}));
  repeat(400, [&] { rmsprop.step(); });
  CHECK((w.isfinite() & (w < 0)).all().item<bool>());
}

DEVICE_TEST_CASE("a parameter that is listed twice counts once, and a gradient that two share counts for each",
                 "[optim]") {
  const Tensor w = ag::zeros({1 << 16}, {.device = device, .requires_grad = true});
  w.set_grad(ones_like(w));
  optim::SGD{{w, w}, {.lr = 1}}.step();
  CHECK(equal(w, -ones_like(w)));
  CHECK(optim::clip_grad_norm_({w, w}, 64).item<double>() == 256);
  CHECK(error_between(w.grad(), full_like(w, 0.25)) < 1e-6);

  const Tensor other = zeros_like(w).requires_grad_();
  other.set_grad(w.grad());
  CHECK(optim::clip_grad_norm_({w, other}, 64, {.norm_type = 1}).item<double>() == Approx(1 << 15));
  CHECK(error_between(ag::stack({w.grad(), other.grad()}), ag::full({2, 1 << 16}, 0x1p-11)) < 1e-6);
}

TEST_CASE("a state that does not fit is refused whole", "[optim]") {
  optim::AdamW adam = two_groups(first_weights({}));
  two_steps(false, adam)();
  ag::StateDict state = snapshot(adam.state_dict());
  CHECK(state.at("state.0.step").item<std::int64_t>() == 2);
  CHECK(state.at("state.1.step").item<std::int64_t>() == 1);
  CHECK_REFUSED(optim::SGD{first_weights({})}.load_state_dict(state), "unexpected key 'state.0.exp_avg'");
  CHECK(state.erase("state.1.exp_avg_sq"));
  adam.set_lr(1, 5);
  CHECK_REFUSED(adam.load_state_dict(state), "does not fit the optimizer:\n  missing key 'state.1.exp_avg_sq'");
  CHECK((adam.lr(0) == 0.1 && adam.lr(1) == 5));
}

DEVICE_TEST_CASE("ten steps of a whole network end with PyTorch's weights and statistics", "[optim]") {
  const bool compiled = GENERATE(false, true);
  nn::Sequential model = recorded_network(device);
  const Tensor images = pytorch().at("training/images").to(device);
  const Tensor labels = pytorch().at("training/labels").to(device);
  optim::SGD sgd{model.parameters(), {.lr = 0.2, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true}};
  optim::OneCycleLR schedule{sgd, 0.2, {.total_steps = 10}};
  const auto step = prepared(compiled, [&] {
    sgd.zero_grad();
    cross_entropy(model(images), labels, {.label_smoothing = 0.1}).backward();
    sgd.step();
    schedule.step();
  });
  for (int i = 0; i < 10; ++i) step();
  for (const auto& [name, tensor] : model.state_dict()) {
    INFO(name);
    CHECK(error_between(tensor, pytorch().at("training/after/" + name)) < 1e-11);
  }
  model.eval();
  CHECK(error_between(model(images), pytorch().at("training/logits")) < 1e-11);
}

TEST_CASE("optimizers refuse bad settings", "[optim]") {
  const Tensor w = ag::zeros({1}, {.requires_grad = true});
  CHECK_REFUSED(optim::SGD{Weights{}}, "SGD: expected at least one parameter");
  CHECK_REFUSED(two_groups({w, w}), "AdamW: a parameter of shape [1] is in both group 0 and group 1");
  CHECK_REFUSED((optim::RMSprop{{w}, {.alpha = 1.5}}), "expected alpha in [0, 1], got 1.5");
  CHECK_REFUSED((optim::SGD{{w, w * 2}}), "parameter 1 is not a floating-point leaf");
  CHECK_REFUSED((optim::SGD{{w}, {.lr = -1}}), "expected a finite lr >= 0, got -1");
  CHECK_REFUSED((optim::SGD{{w}, {.nesterov = true}}), "nesterov needs a momentum");
  CHECK_REFUSED((optim::Adam{{w}, {.betas = {0.9, 1}}}), "Adam: expected betas in [0, 1), got [0.9, 1");
  CHECK_REFUSED((optim::RMSprop{{w}, {.eps = NAN}}), "RMSprop: expected a finite eps >= 0, got nan");
  CHECK_REFUSED(optim::Lion{{w}}.lr(1), "Lion: group 1 is out of range for 1 groups");
  CHECK_REFUSED(optim::clip_grad_norm_({w}, -1), "expected a greatest norm >= 0, got -1");
  CHECK_REFUSED(optim::clip_grad_norm_({w}, 1, {.norm_type = 0}), "expected a positive norm_type, got 0");
  CHECK_REFUSED(optim::clip_grad_value_({w}, -1), "expected clip_value >= 0, got -1");
}

TEST_CASE("a step between forward and backward is caught", "[optim]") {
  const Tensor w = ag::ones({1}, {.requires_grad = true});
  optim::SGD sgd{{w}};
  const Tensor stale = w * w;
  (w * 2).backward();
  sgd.step();
  CHECK_REFUSED(stale.backward(), "changed in place");
}
