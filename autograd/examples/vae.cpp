// A convolutional variational autoencoder that learns Fashion-MNIST, and then draws clothes of its own.
//
// Usage: vae [DATA_FOLDER [EPOCHS [PICTURE]]]
#include <fmt/format.h>

#include <autograd/autograd.hpp>
#include <exception>
#include <string>

namespace ag = autograd;
namespace nn = autograd::nn;
using ag::Tensor;

namespace {

constexpr std::int64_t latent_size = 16;

struct Vae : nn::Module {
  /// From images (N, 1, 28, 28) to the mean and the log variance of their codes, side by side.
  nn::Sequential encoder{nn::Conv2d{1, 32, 4, {.stride = 2, .padding = 1}},
                         nn::ReLU{},
                         nn::Conv2d{32, 64, 4, {.stride = 2, .padding = 1}},
                         nn::ReLU{},
                         nn::Flatten{},
                         nn::Linear{64 * 7 * 7, 2 * latent_size}};
  nn::Linear projection{latent_size, 64 * 7 * 7};
  nn::Sequential decoder{nn::ReLU{}, nn::ConvTranspose2d{64, 32, 4, {.stride = 2, .padding = 1}}, nn::ReLU{},
                         nn::ConvTranspose2d{32, 1, 4, {.stride = 2, .padding = 1}}};

  /// The logit of each pixel's brightness.
  Tensor decode(const Tensor& codes) const { return decoder(projection(codes).unflatten(1, {64, 7, 7})); }

  /// The negative evidence lower bound, summed over the batch.
  Tensor loss(const Tensor& images) const {
    const std::vector<Tensor> halves = encoder(images).chunk(2, 1);
    const Tensor& mean = halves[0];
    const Tensor& log_variance = halves[1];
    const Tensor codes = mean + ag::randn_like(mean) * (log_variance / 2).exp();
    const Tensor reconstruction =
        ag::binary_cross_entropy_with_logits(decode(codes), images, {.reduction = ag::Reduction::sum});
    const Tensor divergence = (mean.pow(2) + log_variance.exp() - log_variance - 1).sum() / 2;
    return reconstruction + divergence;
  }

  void members(nn::Members& visit) override {
    visit.module("encoder", encoder);
    visit.module("projection", projection);
    visit.module("decoder", decoder);
  }
};

void train(Vae& model, const ag::data::TensorDataset& images, int epochs) {
  ag::data::DataLoader loader{images, {.batch_size = 128, .shuffle = true, .transform = ag::data::ImageTransform{}}};
  ag::optim::Adam adam{model.parameters(), {.lr = 2e-3}};
  const Tensor total = ag::zeros({}, {.dtype = ag::float64, .device = images.inputs().device()});

  auto step = ag::compile([&](const Tensor& batch) {
    const Tensor loss = model.loss(batch);
    adam.zero_grad();
    (loss / batch.size(0)).backward();
    adam.step();
    total += loss.detach();
  });

  for (int epoch = 1; epoch <= epochs; ++epoch) {
    total.zero_();
    for (const ag::data::Example& batch : loader) step(batch.input);
    fmt::print("epoch {}: {:.1f} nats an image\n", epoch, (total / images.size()).item<double>());
  }
}

/// A picture (1, H, W) of `side` by `side` images from random codes.
Tensor draw_samples(const Vae& model, std::int64_t side, ag::Device device) {
  const ag::NoGradGuard no_grad;
  const Tensor images = model.decode(ag::randn({side * side, latent_size}, {.device = device})).sigmoid();
  return images.reshape({side, side, 28, 28}).transpose(1, 2).reshape({1, side * 28, side * 28});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const int epochs = argc > 2 ? std::stoi(argv[2]) : 5;
  const std::string picture = argc > 3 ? argv[3] : "samples.png";
  const ag::Device device = ag::default_device();

  Vae model;
  model.to(device);
  train(model, ag::data::mnist(folder).to(device), epochs);
  ag::write_png(draw_samples(model, 12, device), picture);
  fmt::print("wrote {}\n", picture);
} catch (const std::exception& error) {
  fmt::print(stderr, "vae: {}\n", error.what());
  return 1;
}
