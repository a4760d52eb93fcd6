// cudnnxx-predict: prints the most likely classes of pictures.
#include <algorithm>
#include <autograd/io/checkpoint.hpp>
#include <autograd/math.hpp>
#include <autograd/modes.hpp>
#include <numeric>

#include "common/card.hpp"
#include "common/class_names.hpp"
#include "common/flags.hpp"

namespace programs {
namespace {

namespace ag = autograd;

constexpr std::size_t batch_size = 32;

struct Settings {
  std::vector<std::string> pictures;
  std::string weights;
  std::optional<std::string> model;
  std::optional<std::string> classes;
  std::optional<std::int64_t> image_size;
  std::size_t top = 5;
  bool json = false;
  std::string device = "auto";
};

void add_flags(CLI::App& app, Settings& settings) {
  app.add_option("pictures", settings.pictures, "JPEG or PNG files")->type_name("FILE")->required();
  add_weights(app, settings.weights, "What cudnnxx-train saved, or a ResNet in safetensors")->required();
  add_model(app, settings.model, "what the weights are for");
  add_path(app, "--classes", settings.classes, "FILE", "Class names, one a line [the weights' own, or numbers]");
  add_number(app, "--image-size", settings.image_size, smallest_side, largest_side,
             "The side that pictures are scaled to [the weights' own, or 224]");
  add_number(app, "--top", settings.top, 1, INT32_MAX, "How many classes to print for each picture [5]");
  app.add_flag("--json", settings.json, "Print one JSON object for each picture");
  add_device(app, settings.device);
}

Card card_for(const Settings& settings, const ag::TensorFile& weights) {
  Card card = read_card(weights.metadata, settings.weights).value_or(Card{});
  if (settings.model) card.model = *settings.model;
  if (card.model.empty()) card.model = recognise_model(weights.tensors, settings.weights);
  if (settings.image_size) card.input.size = *settings.image_size;

  const std::int64_t count = count_classes(card.model, weights.tensors);
  if (count == 0) throw ag::FileError(fmt::format("'{}' lacks the last layer of {}", settings.weights, card.model));
  if (card.classes.empty()) card.classes = numbered_classes(count);
  if (settings.classes) card.classes = read_class_names(*settings.classes, card.classes).names;
  return card;
}

void print(const Settings& settings, const Card& card, const std::string& picture, const std::vector<double>& chances) {
  std::vector<std::size_t> best(chances.size());
  std::iota(best.begin(), best.end(), 0);
  std::ranges::sort(best, {}, [&](std::size_t index) { return std::pair{-chances[index], index}; });
  best.resize(std::min(best.size(), settings.top));

  std::string rows;
  for (const std::size_t index : best) {
    if (settings.json) {
      rows += fmt::format(R"({}{{"class":{},"index":{},"probability":{:.6g}}})", rows.empty() ? "" : ",",
                          json_string(card.classes[index]), index, chances[index]);
    } else {
      rows += fmt::format("\n{:8.2f}%  {}", 100 * chances[index], card.classes[index]);
    }
  }
  fmt::print("{}\n",
             settings.json ? fmt::format(R"({{"file":{},"top":[{}]}})", json_string(picture), rows) : picture + rows);
}

int predict(const Settings& settings) {
  const ag::Device device = settings.device == "auto" ? ag::default_device() : ag::Device{settings.device};
  const ag::TensorFile weights = ag::load_weights(settings.weights);
  const Card card = card_for(settings, weights);
  const Network network = make_network(card.model, card.input.channels, std::ssize(card.classes));
  network.load(weights.tensors, settings.weights);
  network.module->to(device);
  network.module->eval();

  const ag::NoGradGuard no_grad;
  std::vector<std::string> names;
  std::vector<ag::Tensor> images;
  const auto flush = [&] {
    const ag::Tensor logits = network.forward(card.input.normalisation()(ag::stack(images).to(device)));
    const ag::Tensor chances = logits.cpu().to(ag::float64).softmax(1);
    if (!(chances >= 0).all().item<bool>()) throw ag::Error("the network gave NaN; its weights may have diverged");
    for (std::int64_t i = 0; i < std::ssize(names); ++i)
      print(settings, card, names[i], chances.select(0, i).tolist<double>());
    names.clear();
    images.clear();
  };

  int status = 0;
  for (const std::string& picture : settings.pictures) {
    try {
      images.push_back(ag::read_image(picture, card.input.reading()));
      names.push_back(picture);
    } catch (const ag::FileError& error) {
      fmt::print(stderr, "cudnnxx-predict: {}\n", error.what());
      status = 1;
    }
    if (images.size() == batch_size) flush();
  }
  if (!images.empty()) flush();
  return status;
}

}  // namespace
}  // namespace programs

int main(int argc, char** argv) {
  CLI::App app{"Prints the most likely classes of pictures.", "cudnnxx-predict"};
  programs::Settings settings;
  programs::add_flags(app, settings);
  return programs::run_program(app, argc, argv, [&] { return programs::predict(settings); });
}
