// cudnnxx-train: trains a small convolutional network on Fashion-MNIST.
#include <CLI/CLI.hpp>
#include <autograd/autograd.hpp>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <string>

#include "io/files.hpp"
#include "recipe.hpp"

namespace {

namespace ag = autograd;
namespace fs = std::filesystem;

constexpr int gpu_epochs = 10;
constexpr int cpu_epochs = 1;
constexpr int usage_error = 2;

struct Settings {
  std::string data;
  std::string device = "auto";
  int epochs = 0;
  std::uint64_t seed = 0;
  std::string out = "out";
};

/// CLI11 alone would take -1 for an unsigned number, and 010 for 8.
CLI::Validator whole_number(std::uint64_t least, std::uint64_t most) {
  const auto check = [=](std::string& text) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size() || value < least || value > most) {
      return fmt::format("expected a whole number from {} to {}, got '{}'", least, most, text);
    }
    text = std::to_string(value);
    return std::string{};
  };
  return {check, ""};
}

std::string check_device(const std::string& name) {
  try {
    if (name != "auto") ag::Device{name};
    return {};
  } catch (const ag::InvalidArgument&) {
    return fmt::format("expected auto, cpu, cuda or cuda:N, got '{}'", name);
  }
}

std::string check_not_empty(const std::string& folder) { return folder.empty() ? "expected a folder, got ''" : ""; }

void add_flags(CLI::App& app, Settings& settings) {
  app.add_option("--data", settings.data, "Folder of four IDX files, plain or gzipped [Debian's Fashion-MNIST]")
      ->type_name("DIR")
      ->check(check_not_empty);
  app.add_option("--device", settings.device, "auto, cpu, cuda or cuda:N [auto: a GPU if there is one]")
      ->type_name("NAME")
      ->check(check_device);
  app.add_option("--epochs", settings.epochs,
                 fmt::format("Passes over the data [{} on a GPU, {} on the CPU]", gpu_epochs, cpu_epochs))
      ->type_name("N")
      ->transform(whole_number(1, 10'000));
  app.add_option("--seed", settings.seed, "Seed for the weights, the order of examples and their flips [0]")
      ->type_name("N")
      ->transform(whole_number(0, UINT64_MAX));
  app.add_option("--out", settings.out, "Folder for the checkpoint, model.safetensors [out]")
      ->type_name("DIR")
      ->check(check_not_empty);
}

ag::Device choose_device(const std::string& name) {
  const ag::Device device = name == "auto" ? ag::default_device() : ag::Device{name};
  if (device.is_cuda()) {
    fmt::print("device: {}, {}, in bfloat16\n", device, ag::cuda::get_device_name(device));
  } else if (name == "auto") {
    fmt::print("device: cpu, as no GPU can be used: {}\n", ag::cuda::why_unavailable());
  } else {
    fmt::print("device: cpu\n");
  }
  return device;
}

/// Finds out now, not after the training, whether the checkpoint can be written.
fs::path prepare_checkpoint(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw ag::FileError(fmt::format("--out: cannot make the folder '{}': {}", folder.string(), error.message()));
  fs::path checkpoint = folder / "model.safetensors";
  ag::detail::AtomicFile{checkpoint}.write("?", 1);
  return checkpoint;
}

void run(const Settings& settings) {
  const ag::Device device = choose_device(settings.device);
  const fs::path folder = settings.data.empty() ? train::default_data_folder() : fs::path{settings.data};
  const train::Dataset data = train::load_dataset(folder, device);
  fmt::print("data: {} training and {} test images in {} classes, from {}\n", data.train.size(), data.test.size(),
             data.classes, folder.string());
  const fs::path checkpoint = prepare_checkpoint(settings.out);

  ag::manual_seed(settings.seed);
  ag::nn::Sequential model = train::small_cnn(data.classes);
  model.to(device);
  const int default_epochs = device.is_cuda() ? gpu_epochs : cpu_epochs;
  const int epochs = settings.epochs > 0 ? settings.epochs : default_epochs;
  train::Progress progress{epochs, data.train.size()};
  train::fit(model, data.train, epochs, settings.seed, progress);
  fmt::print("training time: {:.2f} s\n", progress.seconds());

  ag::save(model.state_dict(), checkpoint);
  fmt::print("checkpoint: {}\n", checkpoint.string());
  fmt::print("test accuracy: {:.2f}%\n", 100 * train::accuracy(model, data.test));
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  CLI::App app{"Trains a small convolutional network on Fashion-MNIST, saves it and tests it.", "cudnnxx-train"};
  Settings settings;
  add_flags(app, settings);
  try {
    app.parse(argc, argv);
    run(settings);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_error;
  } catch (const std::exception& error) {
    fmt::print(stderr, "cudnnxx-train: {}\n", error.what());
    return 1;
  }
}
