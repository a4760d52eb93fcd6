#include "train.hpp"

#include <sched.h>

#include <algorithm>
#include <autograd/backends.hpp>
#include <autograd/creation.hpp>
#include <autograd/error.hpp>

#include "common/class_names.hpp"
#include "loop.hpp"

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

void print_device(const ProcessGroup& group, const std::string& name) {
  const ag::Device device = group.device();
  if (device.is_cuda()) {
    fmt::print("device: {}, {}, in bfloat16\n", device, ag::cuda::get_device_name(device));
  } else if (name == "auto") {
    fmt::print("device: cpu, as no GPU can be used: {}\n", ag::cuda::why_unavailable());
  } else {
    fmt::print("device: cpu\n");
  }
  const bool uses_nccl = group.backend() == ag::distributed::Backend::nccl;
  if (group.size() > 1)
    fmt::print("ranks: {}, which share each batch, over {}\n", group.size(), uses_nccl ? "NCCL" : "MPI");
}

int default_workers(ag::Device device) {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return device.is_cuda() ? std::min(cores, 32) : 1;
}

void choose_defaults(Recipe& recipe, const Source& source, const Start& start, ag::Device device) {
  const bool has_pictures = source.kind == Source::Kind::pictures;
  if (recipe.image_size && !has_pictures) throw ag::Error("--image-size: only a folder of pictures can be scaled");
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
}

/// Weights keep the preprocessing that they were trained with. Other ResNets get ImageNet's.
std::optional<Preprocessing> wanted_input(const Recipe& recipe, const Start& start) {
  if (!start.card && recipe.model == small_cnn && !recipe.image_size) return std::nullopt;
  Preprocessing input = start.card ? start.card->input : Preprocessing{};
  if (recipe.image_size) input.size = *recipe.image_size;
  return input;
}

std::vector<std::string> class_names(const Settings& settings, const Data& data, const Start& start, bool resumes) {
  const std::int64_t count = std::ssize(data.classes);
  if (!resumes) return settings.classes ? read_class_names(*settings.classes, count) : data.classes;
  if (start.card && std::ssize(start.card->classes) == count) return start.card->classes;
  throw ag::FileError(fmt::format("--resume: '{}' is not for data of {} classes", start.file, count));
}

/// The last layer is kept only if it is for these classes, as far as can be told.
void take_weights(const Network& network, const Card& card, const Start& start) {
  const bool with_head = start.card ? start.card->classes == card.classes
                                    : count_classes(card.model, start.weights.tensors) == std::ssize(card.classes);
  network.load(start.weights.tensors, start.file, with_head);
  const std::string skipped = fmt::format(", but for {0}.weight and {0}.bias, which are new", network.head);
  fmt::print("weights: from {}{}\n", start.file, with_head ? "" : skipped);
}

}  // namespace

int train(Settings settings) {
  Recipe& recipe = settings.recipe;
  const ProcessGroup group = join_ranks(settings.device);
  const ag::Device device = group.device();
  print_device(group, settings.device);
  const RunFolder folder{settings, group};
  Start start;
  if (folder.resumes()) {
    start = read_start(folder.checkpoint());
    recipe.resume(start.weights.metadata, start.file);
  } else if (settings.weights) {
    start = read_start(*settings.weights);
  }

  const Source source = recognise(recipe.data ? std::filesystem::path{*recipe.data} : default_data_folder());
  choose_defaults(recipe, source, start, device);
  const Data data = load_data(source, wanted_input(recipe, start), device);
  const Card card{*recipe.model, data.input, class_names(settings, data, start, folder.resumes())};
  fmt::print("data: {} training and {} {} images in {} classes, from {}\n", data.train->size(), data.held->size(),
             data.held_name, card.classes.size(), source.folder.string());
  fmt::print("model: {} on {}x{} images, in batches of {}, with a peak learning rate of {:g}\n", card.model,
             card.input.size.height, card.input.size.width, *recipe.batch_size, *recipe.lr);

  ag::backends::cudnn.deterministic = *recipe.deterministic;
  ag::manual_seed(*recipe.seed);
  const Network network = make_network(card.model, card.input.channels, std::ssize(card.classes));
  if (start.exists() && !folder.resumes()) take_weights(network, card, start);
  start = {};
  network.module->to(device);

  Trainer trainer{network, data, recipe, group, settings.workers.value_or(default_workers(device))};
  if (folder.resumes()) {
    trainer.resume(folder.checkpoint());
    fmt::print("resumed: {} after {} epochs and {} images\n", folder.checkpoint().string(), trainer.epoch() - 1,
               trainer.examples());
  }

  LoopOptions loop{*recipe.epochs, settings.save_every, device.is_cuda() ? 100 : 1, data.held_name, card.to_metadata()};
  loop.metadata.merge(recipe.to_metadata());
  if (const int signal = run_loop(trainer, folder, loop); signal != 0) {
    fmt::print("stopped and saved; to go on, give --resume --out {}\n", folder.path().string());
    return signal;
  }

  if (group.rank() != 0) return 0;
  ag::save(network.module->state_dict(), folder.model(), card.to_metadata());
  fmt::print("metrics: {} and {}\n", folder.metrics().string(), folder.curves().string());
  fmt::print("training time: {:.2f} s\n", trainer.metrics().seconds);
  fmt::print("checkpoint: {}\n", folder.model().string());
  fmt::print("{} accuracy: {:.2f}%\n", data.held_name,
             100 * trainer.metrics().epochs.at(*recipe.epochs - 1).held.accuracy);
  return 0;
}

}  // namespace programs
