// A module and a loss of your own: a network that learns a noisy curve, and how noisy it is at each point.
#include <fmt/format.h>

#include <autograd/autograd.hpp>

namespace ag = autograd;
namespace nn = autograd::nn;
using ag::Tensor;

namespace {

/// A residual block whose branch is switched on gradually by a learnt gate.
struct GatedBlock : nn::Module {
  nn::Sequential branch;
  Tensor gate = ag::full({}, 0.1, {.requires_grad = true});

  explicit GatedBlock(std::int64_t width) : branch{nn::Linear{width, width}, nn::SiLU{}, nn::Linear{width, width}} {}

  Tensor operator()(const Tensor& x) const { return x + (gate * branch(x)); }

  // The names become the keys of state_dict, and tell `parameters`, `to` and `train` what the module holds.
  void members(nn::Members& visit) override {
    visit.module("branch", branch);
    visit.parameter("gate", gate);
  }
};

struct Prediction {
  Tensor mean;
  Tensor log_deviation;
};

struct Regressor : nn::Module {
  Tensor frequencies = ag::linspace(0.5, 4, 8);
  nn::Linear embed{16, 32};
  nn::ModuleList<GatedBlock> blocks;
  nn::Linear head{32, 2};

  explicit Regressor(int depth) {
    for (int i = 0; i < depth; ++i) blocks.append(GatedBlock{32});
    nn::init::zeros_(head.weight);
  }

  Prediction operator()(const Tensor& x) const {
    const Tensor phases = x.unsqueeze(1) * frequencies;
    Tensor hidden = embed(ag::cat({phases.sin(), phases.cos()}, 1));
    for (const GatedBlock& block : blocks) hidden = block(hidden);
    const std::vector<Tensor> columns = head(hidden).unbind(1);
    return {columns[0], columns[1]};
  }

  void members(nn::Members& visit) override {
    visit.buffer("frequencies", frequencies);
    visit.module("embed", embed);
    visit.module("blocks", blocks);
    visit.module("head", head);
  }
};

/// The negative log-likelihood of a normal distribution, less a constant. A loss is any function of tensors.
Tensor gaussian_loss(const Prediction& prediction, const Tensor& target) {
  const Tensor surprise = (target - prediction.mean) / prediction.log_deviation.exp();
  return (prediction.log_deviation + (0.5 * surprise.pow(2))).mean();
}

Tensor true_mean(const Tensor& x) { return (3 * x).sin(); }
Tensor true_deviation(const Tensor& x) { return 0.1 + (0.3 * x.pow(2)); }

}  // namespace

int main() {
  constexpr int steps = 300;
  const ag::Device device = ag::default_device();
  Regressor model{2};
  model.to(device);
  fmt::print("{}\n", nn::summary(model, {.depth = 2}));

  ag::optim::AdamW optimizer{model.parameters(), {.lr = 1e-2}};
  ag::optim::LinearLR warm_up{optimizer, {.start_factor = 0.1, .total_iters = 20}};
  ag::optim::CosineAnnealingLR decay{optimizer, steps - 20};
  ag::optim::SequentialLR schedule{optimizer, {warm_up, decay}, {20}};

  auto step = ag::compile([&] {
    const Tensor x = (2 * ag::rand({256}, {.device = device})) - 1;
    const Tensor y = true_mean(x) + (true_deviation(x) * ag::randn({256}, {.device = device}));
    Tensor loss = gaussian_loss(model(x), y);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step({.max_grad_norm = 1.0});
    schedule.step();
    return loss;
  });
  for (int i = 1; i <= steps; ++i) {
    const Tensor loss = step();
    if (i % 50 == 0) fmt::print("step {:3}  loss {:7.4f}\n", i, loss.item<float>());
  }

  const ag::NoGradGuard no_grad;
  const Tensor x = ag::linspace(-1, 1, 101, {.device = device});
  const Prediction learnt = model(x);
  fmt::print("\nerror of the mean {:.3f}, of the deviation {:.3f}\n",
             ag::l1_loss(learnt.mean, true_mean(x)).item<float>(),
             ag::l1_loss(learnt.log_deviation.exp(), true_deviation(x)).item<float>());
}
