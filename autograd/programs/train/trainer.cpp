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

/// A ResNet shrinks a small picture to one pixel, and batch norm cannot train on one value.
bool needs_two_examples(const Recipe& recipe) { return recipe.model != small_cnn; }

DataLoader training_loader(const Data& data, const Recipe& recipe, const ProcessGroup& group, int workers) {
  ag::data::ImageTransform transform = data.input.normalisation();
  transform.padding = data.padding;
  transform.random_crop = data.input.size;
  transform.random_flip = true;
  const bool drop_last = needs_two_examples(recipe) && data.train->size() % *recipe.batch_size == 1;
  return DataLoader{data.train,
                    {.batch_size = *recipe.batch_size,
                     .shuffle = true,
                     .num_workers = workers,
                     .drop_last = drop_last,
                     .seed = *recipe.seed,
                     .device = group.device(),
                     .transform = transform,
                     .rank = group.rank(),
                     .world_size = group.size()}};
}

DataLoader validation_loader(const Data& data, const Recipe& recipe, const ProcessGroup& group, int workers) {
  const bool is_small = data.input.size.height * data.input.size.width <= 32 * 32;
  return DataLoader{data.held,
                    {.batch_size = is_small ? 500 : *recipe.batch_size,
                     .num_workers = workers,
                     .device = group.device(),
                     .transform = data.input.normalisation(),
                     .rank = group.rank(),
                     .world_size = group.size()}};
}

/// Returns each example's loss, and adds their sum and the right answers to `totals`.
ag::Tensor judge(const ag::Tensor& logits, const ag::Tensor& labels, const ag::Tensor& totals) {
  ag::Tensor losses = ag::cross_entropy(logits, labels, {.reduction = ag::Reduction::none, .label_smoothing = 0.1});
  totals.select(0, 0) += losses.detach().sum();
  totals.select(0, 1) += (logits.argmax(1) == labels).sum();
  return losses;
}

/// Over all ranks. It leaves their sums in rank 0's `totals`, and zeros in the others'.
Score mean_of(const ag::Tensor& totals, std::int64_t examples, const ProcessGroup& group) {
  group.all_reduce(totals);
  const std::vector<double> sums = totals.tolist<double>();
  if (group.rank() != 0) totals.zero_();
  const auto count = static_cast<double>(std::max<std::int64_t>(examples, 1));
  return {sums[0] / count, sums[1] / count};
}

}  // namespace

Trainer::Trainer(Network network, const Data& data, const Recipe& recipe, const ProcessGroup& group, int workers)
    : network_(std::move(network)),
      group_(group),
      parallel_(*network_.module, group),
      batch_size_(*recipe.batch_size),
      needs_two_examples_(needs_two_examples(recipe)),
      loader_(training_loader(data, recipe, group, workers)),
      held_loader_(validation_loader(data, recipe, group, workers)),
      optimizer_(network_.module->parameters(),
                 {.lr = *recipe.lr, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true}),
      schedule_(optimizer_, *recipe.lr, {.total_steps = *recipe.epochs * loader_.size(), .cycle_momentum = false}),
      metrics_{ag::zeros({2}, {ag::float64, group.device()})},
      checkpoint_(group.device()),
      learn_([this](const ag::Tensor& images, const ag::Tensor& labels) { learn(images, labels); }) {
  checkpoint_.add("data", loader_)
      .add("model", *network_.module)
      .add("optimizer", optimizer_)
      .add("schedule", schedule_)
      .add("metrics", metrics_);
}

void Trainer::resume(const std::filesystem::path& checkpoint) {
  checkpoint_.load(checkpoint);
  if (group_.rank() != 0) metrics_.totals.zero_();
}

void Trainer::learn(const ag::Tensor& images, const ag::Tensor& labels) {
  const ag::AutocastGuard autocast{group_.device(), {.dtype = ag::bfloat16, .enabled = group_.device().is_cuda()}};
  const ag::Tensor loss = parallel_.mean(judge(network_.forward(images), labels, metrics_.totals));
  optimizer_.zero_grad();
  loss.backward();
  optimizer_.step();
  schedule_.step();
}

void Trainer::step() {
  const auto [images, labels] = loader_.next();
  if (group_.size() == 1 || loader_.last_batch_size() == batch_size_) return learn_(images, labels);
  // A short batch gives only some ranks a new shape, and under NCCL they cannot trace without the others.
  const std::int64_t count = needs_two_examples_ && labels.size(0) == 1 ? 0 : labels.size(0);
  learn(images.narrow(0, 0, count), labels.narrow(0, 0, count));
}

Score Trainer::score() const {
  const Score mean = mean_of(metrics_.totals, examples(), group_);
  if (std::isfinite(mean.loss)) return mean;
  throw ag::Error(fmt::format("training diverged: the loss is {} in epoch {}; try a lower --lr", mean.loss, epoch()));
}

void Trainer::finish_epoch() {
  const ag::NoGradGuard no_grad;
  const ag::Tensor totals = ag::zeros_like(metrics_.totals);
  parallel_.broadcast_buffers();
  network_.module->eval();
  for (const auto& [images, labels] : held_loader_) judge(network_.forward(images), labels, totals);
  network_.module->train();
  metrics_.epochs.push_back(
      {score(), mean_of(totals, held_loader_.examples_per_epoch(), group_), optimizer_.lr(), metrics_.seconds});
  metrics_.totals.zero_();
}

}  // namespace programs
