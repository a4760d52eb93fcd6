#include "recipe.hpp"

#include <algorithm>
#include <autograd/autograd.hpp>
#include <cmath>
#include <numeric>
#include <random>

namespace train {
namespace {

namespace ag = autograd;
namespace nn = autograd::nn;

constexpr std::int64_t batch_size = 128;
constexpr std::int64_t test_batch_size = 500;
constexpr double peak_lr = 0.2;

ag::Tensor flip_half(const ag::Tensor& images) {
  const ag::Tensor flipped = ag::rand({images.size(0), 1, 1, 1}, {.device = images.device()}) < 0.5;
  return ag::where(flipped, images.flip(3), images);
}

}  // namespace

nn::Sequential small_cnn(std::int64_t classes) {
  nn::Sequential model;
  const auto add_unit = [&](std::int64_t in, std::int64_t out) {
    model.append(nn::Conv2d{in, out, 3, {.padding = 1, .bias = false}});
    model.append(nn::BatchNorm2d{out});
    model.append(nn::ReLU{});
  };
  add_unit(1, 32);
  add_unit(32, 32);
  model.append(nn::MaxPool2d{2});
  add_unit(32, 64);
  add_unit(64, 64);
  model.append(nn::MaxPool2d{2});
  add_unit(64, 128);
  model.append(nn::AdaptiveAvgPool2d{1});
  model.append(nn::Flatten{});
  model.append(nn::Linear{128, classes});
  return model;
}

void fit(nn::Sequential& model, const Split& data, int epochs, std::uint64_t seed, Progress& progress) {
  const ag::Device device = data.images.device();
  const std::int64_t steps = (data.size() + batch_size - 1) / batch_size;
  ag::optim::SGD sgd{model.parameters(), {.lr = peak_lr, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true}};
  ag::optim::OneCycleLR schedule{sgd, peak_lr, {.total_steps = epochs * steps, .cycle_momentum = false}};
  const ag::Tensor loss_sum = ag::zeros({}, {ag::float64, device});

  auto step = ag::compile([&](const ag::Tensor& batch) {
    const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16, .enabled = device.is_cuda()}};
    const ag::Tensor logits = model(flip_half(data.images.index_select(0, batch)));
    const ag::Tensor loss = ag::cross_entropy(logits, data.labels.index_select(0, batch), {.label_smoothing = 0.1});
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    schedule.step();
    loss_sum += loss.detach();
  });

  // Reading the loss waits for the GPU, which then idles until the next launch.
  const std::int64_t steps_per_report = device.is_cuda() ? 100 : 1;
  std::vector<std::int64_t> order(data.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937_64 shuffler{seed};
  model.train();
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    std::ranges::shuffle(order, shuffler);
    loss_sum.zero_();
    std::int64_t done = 0;
    for (const ag::Tensor& batch : ag::tensor(order, {.device = device}).split(batch_size)) {
      step(batch);
      ++done;
      if ((done - 1) % steps_per_report != 0 && done != steps) continue;
      const double loss = loss_sum.item<double>() / static_cast<double>(done);
      if (!std::isfinite(loss))
        throw ag::Error(fmt::format("training diverged: the loss is {} in epoch {}", loss, epoch));
      progress.update(epoch, std::min(done * batch_size, data.size()), loss);
    }
  }
}

double accuracy(nn::Sequential& model, const Split& data) {
  const ag::NoGradGuard no_grad;
  model.eval();
  const std::vector<ag::Tensor> images = data.images.split(test_batch_size);
  const std::vector<ag::Tensor> labels = data.labels.split(test_batch_size);
  const ag::Tensor right = ag::zeros({}, {ag::int64, data.images.device()});
  for (std::size_t i = 0; i < images.size(); ++i) right += (model(images[i]).argmax(1) == labels[i]).sum();
  return right.item<double>() / static_cast<double>(data.size());
}

}  // namespace train
