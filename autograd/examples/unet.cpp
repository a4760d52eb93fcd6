// A U-Net that learns to mark the discs and the squares in noisy pictures, which it draws itself.
// Usage: unet [STEPS]
#include <fmt/format.h>

#include <autograd/autograd.hpp>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>
#include <utility>
#include <vector>

namespace ag = autograd;
namespace nn = autograd::nn;

namespace {

constexpr std::int64_t side = 24;
constexpr std::int64_t classes = 3;  // the background, a disc, a square

struct Pictures {
  ag::Tensor images;  // float32 (N, 1, side, side)
  ag::Tensor masks;   // int64 (N, side, side)
};

// Both shapes are equally bright, so only its outline tells which one a pixel belongs to.
Pictures draw(std::int64_t count, ag::Device device) {
  const ag::Tensor places = ag::arange(side, {.dtype = ag::float32, .device = device});
  const auto between = [&](double low, double high) {
    return ag::empty({count, 1, 1}, {.device = device}).uniform_(low, high);
  };
  const ag::Tensor radius = between(4, 7);
  const ag::Tensor dy = (places.view({side, 1}) - between(7, side - 7)).abs();
  const ag::Tensor dx = (places - between(7, side - 7)).abs();
  const ag::Tensor round = between(0, 1) < 0.5;
  const ag::Tensor inside = ag::where(round, (dx.square() + dy.square()).sqrt(), ag::maximum(dx, dy)) < radius;
  const ag::Tensor image = inside + 0.2 * ag::randn({count, side, side}, {.device = device});
  return {image.unsqueeze(1), inside * ag::where(round, 1, 2)};
}

nn::Sequential double_conv(std::int64_t in, std::int64_t out) {
  return {nn::Conv2d{in, out, 3, {.padding = 1, .bias = false}},  nn::BatchNorm2d{out}, nn::ReLU{},
          nn::Conv2d{out, out, 3, {.padding = 1, .bias = false}}, nn::BatchNorm2d{out}, nn::ReLU{}};
}

// Doubles the size, and joins the result to the encoder's features of that size.
struct Up : nn::Module {
  nn::ConvTranspose2d up;
  nn::Sequential conv;

  explicit Up(std::int64_t out) : up{2 * out, out, 2, {.stride = 2}}, conv{double_conv(2 * out, out)} {}

  ag::Tensor operator()(const ag::Tensor& x, const ag::Tensor& skip) const { return conv(ag::cat({skip, up(x)}, 1)); }

  void members(nn::Members& visit) override {
    visit.module("up", up);
    visit.module("conv", conv);
  }
};

struct UNet : nn::Module {
  nn::ModuleList<nn::Sequential> encoder;
  nn::ModuleList<Up> decoder;
  nn::Conv2d head;

  UNet(std::int64_t width, int depth) : head{width, classes, 1} {
    encoder.append(double_conv(1, width));
    for (int level = 0; level < depth; ++level) encoder.append(double_conv(width << level, width << (level + 1)));
    for (int level = depth - 1; level >= 0; --level) decoder.append(Up{width << level});
  }

  ag::Tensor operator()(ag::Tensor x) const {
    std::vector<ag::Tensor> skips;
    for (const nn::Sequential& block : encoder) {
      x = block(skips.empty() ? x : ag::max_pool2d(x, 2));
      skips.push_back(x);
    }
    for (const Up& block : decoder) {
      skips.pop_back();
      x = block(x, skips.back());
    }
    return head(x);
  }

  void members(nn::Members& visit) override {
    visit.module("encoder", encoder);
    visit.module("decoder", decoder);
    visit.module("head", head);
  }
};

void train(int steps) {
  const ag::Device device = ag::default_device();
  ag::manual_seed(0);
  UNet model{8, 2};
  model.to(device);
  ag::optim::Adam adam{model.parameters()};
  ag::optim::OneCycleLR schedule{adam, 0.02, {.total_steps = steps}};

  // The pictures are drawn inside the step, and each call draws new ones.
  auto step = ag::compile([&] {
    const auto [images, masks] = draw(8, device);
    const ag::Tensor loss = ag::cross_entropy(model(images), masks);
    adam.zero_grad();
    loss.backward();
    adam.step();
    schedule.step();
    return loss;
  });
  fmt::print("training on {}\n", device);
  for (int i = 1; i <= steps; ++i) {
    const ag::Tensor loss = step();
    if (i == 1 || i % 20 == 0) fmt::print("step {}: loss {:.4f}\n", i, loss.item<float>());
  }

  model.eval();
  const ag::NoGradGuard no_grad;
  const auto [images, masks] = draw(64, device);
  const ag::Tensor predicted = model(images).argmax(1);
  for (const auto& [label, name] : {std::pair{0, "background"}, {1, "discs"}, {2, "squares"}}) {
    const ag::Tensor marked = predicted == label;
    const ag::Tensor truth = masks == label;
    fmt::print("IoU of {}: {:.3f}\n", name, ((marked & truth).sum() / (marked | truth).sum()).item<float>());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  train(argc > 1 ? std::stoi(argv[1]) : 200);
} catch (const std::exception& error) {
  fmt::print(stderr, "unet: {}\n", error.what());
  return 1;
}
