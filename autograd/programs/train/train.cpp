#include "train.hpp"

#include <algorithm>
#include <autograd/backends.hpp>
#include <autograd/creation.hpp>
#include <autograd/error.hpp>
#include <cmath>

#include "common/class_names.hpp"
#include "loop.hpp"
#include "pictures.hpp"
#include "resume.hpp"

namespace programs {
namespace {

namespace ag = autograd;

/// The file that a run starts from: its own checkpoint, or --weights. Empty for a run from scratch.
struct Start {
  std::string file{};
  ag::TensorFile weights{};
  std::optional<Card> card{};

  [[nodiscard]] bool exists() const { return !file.empty(); }
};

Start read_start(const std::string& file) {
  ag::TensorFile weights = ag::load_weights(file);
  std::optional<Card> card = read_card(weights.metadata, file);
  return {file, std::move(weights), std::move(card)};
}

/// Ranks with unlike cards agree on one. A collective.
ag::DType default_dtype(const ProcessGroup& group) {
  if (group.device().is_cpu()) return ag::float32;
  return greatest(group, ag::cuda::is_bf16_supported(group.device()) ? 0 : 1) == 0 ? ag::bfloat16 : ag::float16;
}

void print_device(const ProcessGroup& group, const Settings& settings) {
  const ag::Device device = group.device();
  if (device.is_cuda()) {
    fmt::print("device: {}, {}, in {}\n", device, ag::cuda::get_device_name(device), *settings.dtype);
  } else if (settings.device == "auto") {
    fmt::print("device: cpu, as no GPU can be used: {}\n", ag::cuda::why_unavailable());
  } else {
    fmt::print("device: cpu\n");
  }
  const bool uses_nccl = group.backend() == ag::distributed::Backend::nccl;
  if (group.size() > 1)
    fmt::print("ranks: {}, which share each batch, over {}\n", group.size(), uses_nccl ? "NCCL" : "MPI");
}

void choose_defaults(Recipe& recipe, const Source& source, const Start& start, ag::Device device) {
  const bool has_pictures = source.kind == Source::Kind::pictures;
  if (recipe.image_size && !has_pictures) throw ag::Error("--image-size: only a folder of pictures can be scaled");
  if (recipe.train_split && !has_pictures) throw ag::Error("--train-split: only a folder of pictures has splits");
  if (!recipe.model && start.card) recipe.model = start.card->model;
  if (!recipe.model && start.exists()) recipe.model = recognise_model(start.weights.tensors, start.file);
  if (!recipe.model) recipe.model = has_pictures ? "resnet18" : small_cnn;
  if (has_pictures && !recipe.image_size && !start.card) recipe.image_size = recipe.model == small_cnn ? 64 : 224;

  recipe.data = absolute(source.folder);
  recipe.epochs = recipe.epochs.value_or(device.is_cuda() || has_pictures ? 10 : 1);
  recipe.batch_size = recipe.batch_size.value_or(has_pictures ? 32 : 128);
  const double batch_factor = static_cast<double>(std::min<std::int64_t>(*recipe.batch_size, 256)) / 128;
  recipe.lr = recipe.lr.value_or((start.exists() ? 0.1 : 0.2) * batch_factor);
  recipe.seed = recipe.seed.value_or(0);
  recipe.deterministic = recipe.deterministic.value_or(false);
  recipe.no_flip = recipe.no_flip.value_or(false);
}

/// Weights keep the preprocessing that they were trained with. Other ResNets get ImageNet's.
std::optional<Preprocessing> wanted_input(const Settings& settings, const Start& start) {
  const Recipe& recipe = settings.recipe;
  if (!start.card && recipe.model == small_cnn && !recipe.image_size) return std::nullopt;
  Preprocessing input = start.card ? start.card->input : Preprocessing{};
  if (recipe.image_size) input.size = *recipe.image_size;
  if (!settings.resume) input.background = Preprocessing{}.background;
  return input;
}

Data load_data(Settings& settings, const Start& start, ag::Device device) {
  Recipe& recipe = settings.recipe;
  const Source source = recognise(recipe.data ? std::filesystem::path{*recipe.data} : default_data_folder());
  choose_defaults(recipe, source, start, device);
  const std::optional<Preprocessing> wanted = wanted_input(settings, start);
  Data data = source.kind == Source::Kind::pictures ? load_pictures(source.folder, recipe, wanted.value())
                                                    : load_arrays(source, wanted, device);
  fmt::print("data: {} training and {} {} images in {} classes, from {}\n", data.train->size(), data.held->size(),
             data.held_name, data.classes.size(), source.folder.string());
  return data;
}

Card new_card(const Settings& settings, const Data& data) {
  if (!settings.classes) return {*settings.recipe.model, data.input, data.classes};
  const auto [names, is_certain] = read_class_names(*settings.classes, data.classes);
  if (!is_certain) {
    fmt::print(
        "notice: the names in '{}' are taken in the order of the classes, from '{}' for '{}' to '{}' for '{}'.\n",
        *settings.classes, names.front(), data.classes.front(), names.back(), data.classes.back());
  }
  return {*settings.recipe.model, data.input, names};
}

/// The last layer is kept only if it is for these classes, as far as can be told.
void take_weights(const Network& network, const Card& card, const Start& start) {
  const bool with_head = start.card ? start.card->classes == card.classes
                                    : count_classes(card.model, start.weights.tensors) == std::ssize(card.classes);
  network.load(start.weights.tensors, start.file, with_head);
  const std::string skipped = fmt::format(", but for {0}.weight and {0}.bias, which are new", network.head);
  fmt::print("weights: from {}{}\n", start.file, with_head ? "" : skipped);
}

/// One bad picture is seldom alone, and finding each by a run of its own would take long.
[[noreturn]] void report_unreadable(const UnreadablePicture& first, const Data& data, const RunFolder& folder) {
  fmt::print("a picture cannot be read, so all {} are checked now{}\n", data.files.size(),
             first.is_saved ? "; the run is saved" : "");
  std::vector<std::string> lines = find_unreadable(data.files);
  if (std::ranges::count(lines, first.what()) == 0) lines.emplace_back(first.what());
  const std::string advice = fmt::format(
      "\nThe run is saved. Repair or replace each and give --resume {0}, or remove them and start again with "
      "--overwrite {0}",
      folder.flag());
  throw ag::FileError(fmt::format("{} of {} pictures cannot be read:\n{}{}", lines.size(), data.files.size(),
                                  fmt::join(lines, "\n"), first.is_saved ? advice : ""));
}

/// A loss can run away, or a network die of it, and stay finite.
void warn_if_unlearnt(const std::vector<EpochMetrics>& epochs, std::size_t classes) {
  const double guessing = std::log(static_cast<double>(classes));
  const EpochMetrics& last = epochs.back();
  double worst = last.held.loss;
  for (const EpochMetrics& epoch : epochs) worst = std::max(worst, epoch.train.loss);
  if (last.held.loss < 0.9 * guessing) return;
  if (worst > 3 * guessing) {
    fmt::print("notice: training diverged: the loss reached {:.3g}, and guessing gives {:.3g}; try a lower --lr.\n",
               worst, guessing);
  } else if (last.train.loss >= 0.98 * guessing) {
    fmt::print(
        "notice: the network does no better than guessing: it diverged, or needs another --lr or more --epochs.\n");
  }
}

void finish(const Network& network, const Card& card, const Metrics& metrics, const RunFolder& folder,
            const std::string& held_name) {
  ag::save(network.module->state_dict(), folder.model(), card.to_metadata());
  warn_if_unlearnt(metrics.epochs, card.classes.size());
  fmt::print("metrics: {} and {}\n", folder.metrics().string(), folder.curves().string());
  fmt::print("training time: {:.2f} s\n", metrics.seconds);
  fmt::print("checkpoint: {}\n", folder.model().string());
  fmt::print("{} accuracy: {:.2f}%\n", held_name, 100 * metrics.epochs.back().held.accuracy);
}

}  // namespace

int train(Settings settings) {
  Recipe& recipe = settings.recipe;
  const ProcessGroup group = join_ranks(settings.device);
  const ag::Device device = group.device();
  if (!settings.dtype) settings.dtype = default_dtype(group);
  if (!settings.workers) settings.workers = device.is_cuda() ? std::min(usable_cores(), 32) : 1;
  print_device(group, settings);

  if (settings.resume) find_run_to_resume(settings, group);
  Start start;
  std::optional<SavedRun> saved;
  if (settings.resume) {
    start = read_start(RunFiles{*settings.out}.checkpoint());
    saved = {start.file, start.weights.metadata};
    saved->restore(recipe);
  } else if (settings.weights) {
    start = read_start(*settings.weights);
  }
  const Data data = load_data(settings, start, device);
  const Card card = saved ? saved->card_for(data, settings.classes) : new_card(settings, data);
  fmt::print("model: {} on {}x{} images, in batches of {}, with a peak learning rate of {:g}\n", card.model,
             card.input.size.height, card.input.size.width, *recipe.batch_size, *recipe.lr);

  ag::backends::cudnn.deterministic = *recipe.deterministic;
  ag::manual_seed(*recipe.seed);
  const Network network = make_network(card.model, card.input.channels, std::ssize(card.classes));
  if (start.exists() && !saved) take_weights(network, card, start);
  start = {};
  network.module->to(device);
  Trainer trainer{network, data, settings, group};

  const RunFolder folder{settings, group};
  if (saved) {
    trainer.resume(folder.checkpoint());
    fmt::print("resumed: {} after {} epochs and {} images\n", folder.checkpoint().string(), trainer.epoch() - 1,
               trainer.examples());
  }
  const LoopOptions loop{.epochs = *recipe.epochs,
                         .save_every = settings.save_every,
                         .steps_per_report = device.is_cuda() ? 100 : 1,
                         .held_name = data.held_name,
                         .metadata = describe_run(recipe, card, data),
                         .resumes = settings.resume};
  try {
    if (const int signal = run_loop(trainer, folder, loop); signal != 0) {
      fmt::print("stopped and saved; to go on, give --resume {}\n", folder.flag());
      return signal;
    }
  } catch (const UnreadablePicture& error) {
    report_unreadable(error, data, folder);
  }
  if (group.rank() == 0) finish(network, card, trainer.metrics(), folder, data.held_name);
  return 0;
}

}  // namespace programs
