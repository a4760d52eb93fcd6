#include "trainer.hpp"

#include <algorithm>
#include <autograd/creation.hpp>
#include <autograd/error.hpp>
#include <autograd/functional/loss.hpp>
#include <autograd/math.hpp>
#include <autograd/modes.hpp>
#include <cmath>

namespace programs {
namespace {

namespace ag = autograd;
using ag::data::DataLoader;

DataLoader training_loader(const Data& data, const Recipe& recipe, ag::Device device, int workers) {
  ag::data::ImageTransform transform = data.input.normalisation();
  transform.padding = data.padding;
  transform.random_crop = data.input.size;
  transform.random_flip = true;
  // A ResNet shrinks a small picture to one pixel, and batch norm cannot train on one value.
  const bool drop_last = recipe.model != small_cnn && data.train->size() % *recipe.batch_size == 1;
  return DataLoader{data.train,
                    {.batch_size = *recipe.batch_size,
                     .shuffle = true,
                     .num_workers = workers,
                     .drop_last = drop_last,
                     .seed = *recipe.seed,
                     .device = device,
                     .transform = transform}};
}

DataLoader validation_loader(const Data& data, const Recipe& recipe, ag::Device device, int workers) {
  const bool is_small = data.input.size.height * data.input.size.width <= 32 * 32;
  return DataLoader{data.held,
                    {.batch_size = is_small ? 500 : *recipe.batch_size,
                     .num_workers = workers,
                     .device = device,
                     .transform = data.input.normalisation()}};
}

/// Returns a batch's mean loss, and adds its summed loss and its right answers to `totals`.
ag::Tensor judge(const ag::Tensor& logits, const ag::Tensor& labels, const ag::Tensor& totals) {
  ag::Tensor loss = ag::cross_entropy(logits, labels, {.label_smoothing = 0.1});
  totals.select(0, 0) += loss.detach() * labels.size(0);
  totals.select(0, 1) += (logits.argmax(1) == labels).sum();
  return loss;
}

Score mean_of(const ag::Tensor& totals, std::int64_t examples) {
  const std::vector<double> sums = totals.tolist<double>();
  const auto count = static_cast<double>(std::max<std::int64_t>(examples, 1));
  return {sums[0] / count, sums[1] / count};
}

}  // namespace

Trainer::Trainer(Network network, const Data& data, const Recipe& recipe, ag::Device device, int workers)
    : network_(std::move(network)),
      device_(device),
      loader_(training_loader(data, recipe, device, workers)),
      held_loader_(validation_loader(data, recipe, device, workers)),
      optimizer_(network_.module->parameters(),
                 {.lr = *recipe.lr, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true}),
      schedule_(optimizer_, *recipe.lr, {.total_steps = *recipe.epochs * loader_.size(), .cycle_momentum = false}),
      metrics_{ag::zeros({2}, {ag::float64, device})},
      checkpoint_(device),
      learn_([this](const ag::Tensor& images, const ag::Tensor& labels) { learn(images, labels); }) {
  checkpoint_.add("data", loader_)
      .add("model", *network_.module)
      .add("optimizer", optimizer_)
      .add("schedule", schedule_)
      .add("metrics", metrics_);
}

void Trainer::learn(const ag::Tensor& images, const ag::Tensor& labels) {
  const ag::AutocastGuard autocast{device_, {.dtype = ag::bfloat16, .enabled = device_.is_cuda()}};
  const ag::Tensor loss = judge(network_.forward(images), labels, metrics_.totals);
  optimizer_.zero_grad();
  loss.backward();
  optimizer_.step();
  schedule_.step();
}

void Trainer::step() {
  const auto [images, labels] = loader_.next();
  learn_(images, labels);
}

Score Trainer::score() const {
  const Score mean = mean_of(metrics_.totals, examples());
  if (std::isfinite(mean.loss)) return mean;
  throw ag::Error(fmt::format("training diverged: the loss is {} in epoch {}; try a lower --lr", mean.loss, epoch()));
}

void Trainer::finish_epoch() {
  const ag::NoGradGuard no_grad;
  const ag::Tensor totals = ag::zeros_like(metrics_.totals);
  network_.module->eval();
  for (const auto& [images, labels] : held_loader_) judge(network_.forward(images), labels, totals);
  network_.module->train();
  metrics_.epochs.push_back(
      {score(), mean_of(totals, held_loader_.examples_per_epoch()), optimizer_.lr(), metrics_.seconds});
  metrics_.totals.zero_();
}

}  // namespace programs
