// cudnnxx-train: trains or fine-tunes an image classifier.
#include <cmath>
#include <cstdlib>
#include <map>

#include "common/flags.hpp"
#include "stop.hpp"
#include "train.hpp"

namespace programs {
namespace {

std::string check_rate(const std::string& text) {
  char* end = nullptr;
  const double rate = std::strtod(text.c_str(), &end);
  return *end == '\0' && rate > 0 && std::isfinite(rate) ? ""
                                                         : fmt::format("expected a number above 0, got '{}'", text);
}

void add_flags(CLI::App& app, Settings& settings) {
  Recipe& recipe = settings.recipe;
  add_path(app, "--data", recipe.data, "DIR",
           "A folder of class folders of JPEG and PNG, of IDX files, or of CIFAR-10 [Debian's Fashion-MNIST]");
  CLI::Option* const train_split =
      add_path(app, "--train-split", recipe.train_split, "DIR",
               "The folder in --data that has the classes to learn, or . for --data itself [found by its shape]");
  add_path(app, "--val-split", recipe.val_split, "DIR", "The one to judge on [a tenth of --train-split]")
      ->needs(train_split);
  add_model(app, recipe.model, "what the weights are for; else resnet18 for pictures, and cnn");
  add_weights(app, settings.weights, "A safetensors file to start from [new weights]");
  add_path(app, "--classes", settings.classes, "FILE", "Class names, one a line [the folders' names, or the labels]");
  add_number(app, "--epochs", recipe.epochs, 1, 10'000, "Passes over the data [10; on the CPU 1, but for pictures]");
  add_number(app, "--batch-size", recipe.batch_size, 1, 1 << 20, "Examples in a step [128, or 32 for pictures]");
  app.add_option("--lr", recipe.lr, "The peak learning rate [0.2 for batches of 128, and 0.1 with --weights]")
      ->type_name("RATE")
      ->check(check_rate);
  add_number(app, "--image-size", recipe.image_size, smallest_side, largest_side,
             "The side that pictures are scaled to [the weights' own; else 224, or 64 for cnn]");
  add_number(app, "--seed", recipe.seed, 0, UINT64_MAX, "Seed for the weights, the order, the crops and the flips [0]");
  app.add_flag_callback(
      "--deterministic", [&recipe] { recipe.deterministic = true; }, "Give the same bits each time on a GPU too");
  app.add_flag_callback(
      "--no-flip", [&recipe] { recipe.no_flip = true; }, "Never mirror an image: for digits, letters and signs");
  add_device(app, settings.device);
  static const std::map<std::string, autograd::DType> dtypes{
      {"bfloat16", autograd::bfloat16}, {"float16", autograd::float16}, {"float32", autograd::float32}};
  app.add_option_function<std::string>(
         "--dtype", [&settings](const std::string& name) { settings.dtype = dtypes.at(name); },
         "The type to train in [bfloat16 on a GPU that has it, else float16; float32 on the CPU]")
      ->type_name("NAME")
      ->check(CLI::IsMember(dtypes));
  add_number(app, "--workers", settings.workers, 0, 1024, "Threads that decode pictures [one a core; 1 on the CPU]");
  add_path(app, "--out", settings.out, "DIR", "Folder for the results [out, or if that is taken out/2, out/3, ...]");
  add_number(app, "--save-every", settings.save_every, 0, INT32_MAX,
             "Seconds between checkpoints within an epoch [300]");
  CLI::Option* const resume = app.add_flag("--resume", settings.resume, "Go on from the folder's checkpoint");
  app.add_flag("--overwrite", settings.overwrite, "Replace the results in --out")->excludes(resume);
}

}  // namespace
}  // namespace programs

int main(int argc, char** argv) {
  CLI::App app{"Trains or fine-tunes an image classifier, saves it and tests it.", "cudnnxx-train"};
  programs::Settings settings;
  programs::add_flags(app, settings);
  return programs::run_program(app, argc, argv, [&] {
    if (const int signal = programs::train(settings); signal != 0) programs::end_by_signal(signal);
    return 0;
  });
}
