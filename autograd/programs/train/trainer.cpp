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

/// Below the usual one, whose first steps overflow and are skipped; a short run has none to spare.
constexpr double first_loss_scale = 1024;

/// A ResNet shrinks a small picture to one pixel, and batch norm cannot train on one value.
bool needs_two_examples(const Recipe& recipe) { return recipe.model != small_cnn; }

DataLoader training_loader(const Data& data, const Recipe& recipe, const ProcessGroup& group, int workers) {
  ag::data::ImageTransform transform = data.input.normalisation();
  transform.padding = data.padding;
  transform.random_crop = data.input.size;
  transform.random_flip = !*recipe.no_flip;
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

Trainer::Trainer(Network network, const Data& data, const Settings& settings, const ProcessGroup& group)
    : network_(std::move(network)),
      group_(group),
      parallel_(*network_.module, group),
      dtype_(*settings.dtype),
      batch_size_(*settings.recipe.batch_size),
      needs_two_examples_(needs_two_examples(settings.recipe)),
      loader_(training_loader(data, settings.recipe, group, *settings.workers)),
      held_loader_(validation_loader(data, settings.recipe, group, *settings.workers)),
      optimizer_(network_.module->parameters(),
                 {.lr = *settings.recipe.lr, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true}),
      schedule_(optimizer_, *settings.recipe.lr,
                {.total_steps = *settings.recipe.epochs * loader_.size(), .cycle_momentum = false}),
      scaler_(group.device(), {.init_scale = first_loss_scale, .enabled = dtype_ == ag::float16}),
      metrics_{ag::zeros({2}, {ag::float64, group.device()})},
      learn_([this](const ag::Tensor& images, const ag::Tensor& labels) { learn(images, labels); },
             {.assume_static = true}) {}

ag::Checkpoint Trainer::parts(bool with_scaler) {
  ag::Checkpoint all{group_.device()};
  all.add("data", loader_).add("model", *network_.module).add("optimizer", optimizer_);
  all.add("schedule", schedule_).add("metrics", metrics_);
  if (with_scaler) all.add("scaler", scaler_);
  return all;
}

void Trainer::resume(const std::filesystem::path& checkpoint) {
  parts(scaler_.is_enabled() && ag::load_checkpoint(checkpoint).parts.contains("scaler")).load(checkpoint);
  if (group_.rank() != 0) metrics_.totals.zero_();
}

void Trainer::learn(const ag::Tensor& images, const ag::Tensor& labels) {
  std::optional<ag::AutocastGuard> autocast;
  if (dtype_ != ag::float32) autocast.emplace(group_.device(), ag::AutocastOptions{.dtype = dtype_});
  const ag::Tensor loss = parallel_.mean(judge(network_.forward(images), labels, metrics_.totals));
  optimizer_.zero_grad();
  scaler_.scale(loss).backward();
  scaler_.step(optimizer_);
  scaler_.update();
  schedule_.step();
}

void Trainer::step() {
  const auto [images, labels] = loader_.next();
  if (group_.size() == 1 || loader_.last_batch_size() == batch_size_) return learn_(images, labels);
  // A short batch gives only some ranks a new shape, which under NCCL would have them all capture again.
  const std::int64_t count = needs_two_examples_ && labels.size(0) == 1 ? 0 : labels.size(0);
  learn(images.narrow(0, 0, count), labels.narrow(0, 0, count));
}

void Trainer::require_finite(double value, std::string_view what) const {
  if (std::isfinite(value)) return;
  throw ag::Error(fmt::format("training diverged: {} is {} in epoch {}; try a lower --lr", what, value, epoch()));
}

Score Trainer::score() const {
  const Score mean = mean_of(metrics_.totals, examples(), group_);
  require_finite(mean.loss, "the loss");
  return mean;
}

void Trainer::check_health() const {
  static_cast<void>(score());
  const ag::NoGradGuard no_grad;
  const ag::Tensor total = ag::zeros({}, {ag::float64, group_.device()});
  for (const auto& [name, weights] : network_.module->state_dict()) total.add_(weights.to(ag::float64).sum());
  require_finite(total.item<double>(), "a weight");
}

bool Trainer::finish_epoch(const std::function<bool()>& goes_on) {
  const ag::NoGradGuard no_grad;
  const ag::Tensor totals = ag::zeros_like(metrics_.totals);
  parallel_.broadcast_buffers();
  network_.module->eval();
  for (const auto& [images, labels] : held_loader_) {
    judge(network_.forward(images), labels, totals);
    if (!goes_on()) return false;
  }
  network_.module->train();
  const EpochMetrics ended{score(), mean_of(totals, held_loader_.examples_per_epoch(), group_), optimizer_.lr(),
                           metrics_.seconds};
  require_finite(ended.held.loss, "the validation loss");
  metrics_.epochs.push_back(ended);
  metrics_.totals.zero_();
  return true;
}

}  // namespace programs
