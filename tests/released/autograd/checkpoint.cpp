// checkpoint.safetensors was saved on a CPU after four steps of the run below, in the middle of its second epoch, and
// resumed.safetensors after seven more.
// Usage: checkpoint FOLDER
#include <cstdint>
#include <filesystem>
#include <map>

#include "check.hpp"

namespace {

namespace fs = std::filesystem;

nn::Sequential make_model(ag::Device device) {
  nn::Sequential model{nn::Conv2d{1, 4, 3, {.bias = false}}, nn::BatchNorm2d{4}, nn::Tanh{}, nn::Flatten{},
                       nn::Linear{16, 10}};
  model.to(device);
  return model;
}

/// Ten pictures, each labelled with its own number.
ag::data::DataLoader make_loader(ag::Device device) {
  const Tensor pixels = ag::remainder(ag::arange(160) * 37, 256).to(ag::uint8).view({10, 1, 4, 4});
  const ag::data::ImageTransform transform{.padding = 1, .random_crop = 4, .random_flip = true};
  return ag::data::DataLoader{ag::data::TensorDataset{pixels, ag::arange(10)}.to(device),
                              {.batch_size = 4, .shuffle = true, .seed = 7, .transform = transform}};
}

/// A small run in which every part of a checkpoint affects the end.
struct Run {
  explicit Run(ag::Device where) : device(where) {
    checkpoint.add("model", model).add("optimizer", adam).add("schedule", schedule).add("scaler", scaler);
    checkpoint.add("average", ema).add("data", loader);
  }

  /// Returns the examples that it saw.
  std::vector<std::int64_t> take_steps(int count) {
    auto step = ag::compile([&](const Tensor& images, const Tensor& labels) {
      const Tensor noisy = images + ag::rand(images.shape(), {.device = device});
      adam.zero_grad();
      scaler.scale(ag::cross_entropy(model(noisy), labels)).backward();
      scaler.step(adam);
      scaler.update();
      schedule.step();
      ema.update();
    });
    std::vector<Tensor> seen;
    for (int i = 0; i < count; ++i) {
      const auto [images, labels] = loader.next();
      step(images, labels);
      seen.push_back(labels);
    }
    return ag::cat(seen).tolist<std::int64_t>();
  }

  [[nodiscard]] std::map<std::string, ag::StateDict> states() const {
    return {{"model", model.state_dict()},   {"optimizer", adam.state_dict()}, {"schedule", schedule.state_dict()},
            {"scaler", scaler.state_dict()}, {"average", ema.state_dict()},    {"data", loader.state_dict()}};
  }

  ag::Device device;
  nn::Sequential model = make_model(device);
  optim::AdamW adam{model.parameters(), {.lr = 0.02}};
  optim::StepLR schedule{adam, 3, {.gamma = 0.5}};
  optim::GradScaler scaler{device, {.growth_interval = 3}};
  optim::EMA ema{model, {.decay = 0.8}};
  ag::data::DataLoader loader = make_loader(device);
  ag::Checkpoint checkpoint{device};
};

void opens_whole(const fs::path& folder, ag::Device device) {
  Run run{device};
  check(run.checkpoint.load(folder / "checkpoint.safetensors").at("note") == "four steps");
  const ag::CheckpointFile file = ag::load_checkpoint(folder / "checkpoint.safetensors");
  check(file.parts.size() == 7);
  int count = 0;
  for (const auto& [part, state] : run.states()) {
    for (const auto& [key, saved] : file.parts.at(part)) {
      check(ag::equal(state.at(key).cpu(), saved), fmt::format("{}/{} differs", part, key));
      ++count;
    }
  }
  check(count == 39, fmt::format("{} tensors were compared", count));
  check(run.schedule.last_epoch() == 4 && run.adam.lr() == 0.01 && run.scaler.get_scale() == 131072);
  check(run.loader.epoch() == 1 && run.loader.position() == 4);
  check(ag::load_weights(folder / "checkpoint.safetensors").tensors.size() == 8);
}

void resumes(const fs::path& folder, ag::Device device) {
  Run run{device};
  run.checkpoint.load(folder / "checkpoint.safetensors");
  const std::vector<std::int64_t> seen = run.take_steps(7);
  check(seen == std::vector<std::int64_t>{2, 4, 9, 5, 0, 1, 1, 8, 7, 6, 2, 9, 0, 3, 5, 4, 6, 0, 4, 7, 1, 9, 8, 3},
        fmt::format("the examples came as {}", seen));
  const ag::CheckpointFile file = ag::load_checkpoint(folder / "resumed.safetensors");
  for (const auto& [part, state] : run.states()) {
    for (const auto& [key, recorded] : file.parts.at(part)) check_close(state.at(key), recorded);
  }
  check(run.scaler.get_scale() == 524288);
}

}  // namespace

int main(int argc, char** argv) {
  const fs::path folder = argc > 1 ? argv[1] : ".";
  return run({{"a checkpoint opens whole", std::bind_front(opens_whole, folder)},
              {"a checkpoint resumes to the recorded values", std::bind_front(resumes, folder)}});
}
