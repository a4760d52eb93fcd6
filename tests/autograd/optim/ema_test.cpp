#include <autograd/optim/ema.hpp>
#include <autograd/optim/sgd.hpp>

#include "training.hpp"

namespace {

namespace optim = ag::optim;

struct Model : nn::Module {
  Weights weights;
  Tensor level = ag::zeros({1});
  Tensor count = ag::zeros({}, {.dtype = ag::int64});

  explicit Model(ag::Device device, ag::DType dtype = ag::float64) : weights(first_weights({}, dtype)) { to(device); }

  void members(nn::Members& visit) override {
    visit.parameter("a", weights[0]);
    visit.parameter("b", weights[1]);
    visit.buffer("level", level);
    visit.buffer("count", count);
  }
};

}  // namespace

DEVICE_TEST_CASE("the average of twenty steps is PyTorch's, also when it is resumed", "[ema]") {
  const bool compiled = GENERATE(false, true);
  const Model model{device};
  optim::SGD sgd{model.parameters(), {.lr = 0.1}};
  optim::EMA original{model, {.decay = 0.8}};
  optim::EMA resumed{model, {.decay = 0.8}};
  const auto step = prepared(compiled, [&] {
    sgd.zero_grad();
    loss_of(model.weights).backward();
    sgd.step();
    original.update();
  });
  for (int i = 0; i < 20; ++i) {
    if (i == 12) resumed.load_state_dict(snapshot(original.state_dict()));
    step();
    if (i >= 12) resumed.update();
  }
  for (const auto& [name, tensor] : original.state_dict()) CHECK(equal(tensor, resumed.state_dict().at(name)));

  const Reals trained = reals(ag::cat(model.weights));
  original.swap();
  CHECK(error_between(ag::cat(model.weights), pytorch().at("optimizer/average")) < 1e-14);
  CHECK_REFUSED(step(), "EMA: the model holds the averages");
  CHECK_REFUSED(original.state_dict(), "EMA: the model holds the averages");
  original.swap();
  CHECK(reals(ag::cat(model.weights)) == trained);
}

DEVICE_TEST_CASE("averages of half types keep small changes, and buffers can be averaged", "[ema]") {
  const Model model{device, GENERATE(ag::float16, ag::bfloat16)};
  optim::EMA ema{model, {.decay = 1 - 0x1p-14, .use_buffers = true}};
  ema.update();
  model.weights[0].detach().add_(1);
  model.level.add_(1);
  ema.update();
  const ag::StateDict state = ema.state_dict();
  CHECK(reals(state.at("module.a")) == Reals{1 + 0x1p-14, -2 + 0x1p-14, 0.5 + 0x1p-14});
  CHECK(reals(state.at("module.level")) == Reals{0x1p-14});
  CHECK_FALSE(state.contains("module.count"));
  CHECK(state.at("n_averaged").item<std::int64_t>() == 2);
  CHECK_REFUSED(optim::EMA(model, {.decay = 2}), "expected decay in [0, 1], got 2");
}
