#include <autograd/optim/clip_grad.hpp>
#include <autograd/optim/grad_scaler.hpp>
#include <autograd/optim/sgd.hpp>
#include <cmath>

#include "training.hpp"

namespace optim = ag::optim;

DEVICE_TEST_CASE("scaled steps, some of which overflow, end where PyTorch's do", "[scaler]") {
  const bool compiled = GENERATE(false, true);
  const bool clips_in_step = GENERATE(false, true);
  const Weights weights = first_weights(device, ag::float32);
  optim::Adam adam{weights, {.lr = 0.1, .eps = 0.1}};
  optim::GradScaler scaler{device, {.growth_interval = 4}};
  const Tensor poison = ag::ones({}, {.device = device});
  const auto step = prepared(compiled, [&] {
    adam.zero_grad();
    scaler.scale(loss_of(weights) * poison).backward();
    if (clips_in_step) {
      scaler.step(adam, {.max_grad_norm = 1.5});
    } else {
      scaler.unscale_(adam);
      optim::clip_grad_norm_(weights, 1.5);
      scaler.step(adam);
    }
    scaler.update();
  });

  Reals scales;
  for (int i = 0; i < 20; ++i) {
    poison.fill_(i == 0 ? HUGE_VAL : i == 7 ? NAN : i == 8 ? -HUGE_VAL : 1);
    step();
    scales.push_back(scaler.get_scale());
    // Through a new scaler and back, between two growths.
    optim::GradScaler other{device};
    other.load_state_dict(snapshot(scaler.state_dict()));
    scaler.load_state_dict(optim::GradScaler{device}.state_dict());
    scaler.load_state_dict(other.state_dict());
  }
  CHECK(scales == reals(pytorch().at("scaler/scales")));
  CHECK(error_between(ag::cat(weights), pytorch().at("scaler/weights")) < 2e-6);
  CHECK(adam.state_dict().at("state.0.step").item<std::int64_t>() == 17);
}

DEVICE_TEST_CASE("only the optimizer whose gradients overflowed skips its step", "[scaler]") {
  const Tensor a = ag::ones({1}, {.device = device, .requires_grad = true});
  const Tensor b = ag::ones({1}, {.device = device, .requires_grad = true});
  optim::SGD first{{a}, {.lr = 0.25}};
  optim::SGD second{{b}, {.lr = 0.25}};
  optim::GradScaler scaler{device};
  scaler.scale(a * 2 + b.to(ag::float16) * 2).backward();
  scaler.step(first);
  scaler.unscale_(second);
  optim::clip_grad_value_({b}, 1);
  scaler.step(second);
  scaler.update();
  CHECK((a.item<float>() == 0.5 && b.item<float>() == 1));
  CHECK(scaler.get_scale() == 32768);
}

DEVICE_TEST_CASE("the scale stops short of infinity, and a gradient whose square overflows is finite", "[scaler]") {
  const Tensor w = ag::ones({1}, {.device = device, .requires_grad = true});
  optim::SGD sgd{{w}, {.lr = 0.5}};
  optim::GradScaler scaler{device, {.init_scale = 0x1p127, .growth_interval = 1}};
  scaler.scale(w).backward();
  scaler.step(sgd);
  scaler.update();
  CHECK(w.item<float>() == 0.5);
  CHECK(scaler.get_scale() == 0x1p127);
}

TEST_CASE("a scaler that is not enabled only steps", "[scaler]") {
  const Tensor w = ag::ones({1}, {.requires_grad = true});
  optim::SGD sgd{{w}, {.lr = 0.5}};
  optim::GradScaler scaler{{}, {.enabled = false}};
  scaler.scale(w).backward();
  scaler.unscale_(sgd);
  scaler.step(sgd);
  scaler.update();
  CHECK((w.grad().item<float>() == 1 && w.item<float>() == 0.5));
  CHECK((scaler.get_scale() == 1 && scaler.state_dict().empty()));
}

TEST_CASE("a scaler refuses calls out of order", "[scaler]") {
  optim::SGD sgd{first_weights({})};
  optim::GradScaler scaler{ag::Device{}};
  CHECK_REFUSED(scaler.step(sgd), "no parameter has a gradient");
  CHECK_REFUSED(scaler.update(), "step() has not been called");
  scaler.scale(loss_of(sgd.parameters())).backward();
  scaler.unscale_(sgd);
  CHECK_REFUSED(scaler.unscale_(sgd), "unscale_: it has already been called");
  scaler.step(sgd);
  CHECK_REFUSED(scaler.step(sgd), "step() has already been called");
  CHECK_REFUSED(optim::GradScaler({}, {.growth_factor = 1}), "expected growth_factor > 1");
}
