#include <autograd/data/loader.hpp>
#include <autograd/io/checkpoint.hpp>

#include "files.hpp"

namespace {

namespace fs = std::filesystem;
namespace optim = ag::optim;

/// A small run in which every part of a checkpoint affects the weights.
struct Run {
  explicit Run(ag::Device where) : device(where) {
    ag::manual_seed(5);
    checkpoint.add("model", model).add("optimizer", adam).add("schedule", schedule).add("scaler", scaler);
    checkpoint.add("data", loader);
  }

  void take_steps(int count) {
    for (int i = 0; i < count; ++i) {
      const auto [images, labels] = loader.next();
      step(images, labels);
    }
  }

  [[nodiscard]] nn::Linear make_model() const {
    nn::Linear layer{4, 3};
    layer.load_state_dict({{"weight", ag::arange(12).view({3, 4}).sin()}, {"bias", ag::zeros({3})}});
    layer.to(device);
    return layer;
  }

  [[nodiscard]] ag::data::DataLoader make_loader() const {
    const ag::data::TensorDataset set{(ag::arange(40) * 6).to(ag::uint8).view({10, 1, 2, 2}),
                                      ag::tensor({0, 1, 2, 0, 1, 2, 0, 1, 2, 0})};
    const ag::data::ImageTransform transform{.padding = 1, .random_crop = 2, .random_flip = true};
    return ag::data::DataLoader{set.to(device), {.batch_size = 4, .shuffle = true, .seed = 7, .transform = transform}};
  }

  void learn(const Tensor& images, const Tensor& labels) {
    const Tensor noisy = images.flatten(1) + ag::rand({images.size(0), 4}, {.device = device});
    adam.zero_grad();
    scaler.scale(ag::cross_entropy(model(noisy), labels)).backward();
    scaler.step(adam);
    scaler.update();
    schedule.step();
  }

  ag::Device device;
  nn::Linear model = make_model();
  ag::Checkpoint checkpoint{device};
  optim::AdamW adam{model.parameters(), {.lr = 0.1}};
  optim::StepLR schedule{adam, 3, {.gamma = 0.5}};
  optim::GradScaler scaler{device, {.growth_interval = 3}};
  ag::data::DataLoader loader = make_loader();
  ag::Compiled<std::function<void(const Tensor&, const Tensor&)>> step{std::bind_front(&Run::learn, this)};
};

/// A part with no tensors.
struct Empty {
  [[nodiscard]] static ag::StateDict state_dict() { return {}; }
  static void load_state_dict(const ag::StateDict& /*state*/) {}
};

}  // namespace

DEVICE_TEST_CASE("a run that is saved and resumed ends with the same bits", "[files]") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "checkpoint";
  for (const int before : {0, 3, 4}) {
    CAPTURE(before);
    Run whole{device};
    whole.take_steps(before);
    whole.checkpoint.save(path, {{"note", "mine"}});
    whole.take_steps(5);

    // Into new objects, and into ones whose step has been compiled and has moved on.
    Run resumed{device};
    for (int round = 0; round < 2; ++round) {
      CHECK(resumed.checkpoint.load(path).at("note") == "mine");
      resumed.take_steps(5);
      CHECK(equal(resumed.model.weight, whole.model.weight));
      CHECK(resumed.scaler.get_scale() == whole.scaler.get_scale());
    }
  }
}

TEST_CASE("a checkpoint's parts and weights can be read without its objects", "[files]") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "checkpoint";
  Run run{ag::Device::cpu()};
  run.take_steps(4);
  run.checkpoint.save(path);
  const ag::CheckpointFile file = ag::load_checkpoint(path);
  CHECK(file.parts.size() == 6);
  CHECK(file.parts.at("data").at("position").item<int>() == 4);
  CHECK(equal(ag::load_weights(path).tensors.at("bias"), file.parts.at("model").at("bias")));
  CHECK(ag::load_weights(sample_file("expected.safetensors")).tensors.contains("luma/rgb.png"));
}

DEVICE_TEST_CASE("a run from a GPU goes on with that GPU's random numbers", "[files]") {
  const TemporaryFolder folder;
  ag::manual_seed(1);
  const Tensor of_cpu = ag::get_rng_state();
  ag::manual_seed(2);
  const Tensor of_gpu = ag::get_rng_state();
  ag::save({{"random/cpu", of_cpu}, {"random/cuda", of_gpu}}, folder.path() / "file",
           {{"autograd.checkpoint.version", "1"}, {"autograd.checkpoint.parts", "random/"}});
  ag::manual_seed(3);
  ag::Checkpoint{device}.load(folder.path() / "file");
  CHECK(equal(ag::get_rng_state(device), of_gpu));
}

TEST_CASE("a checkpoint that does not fit is refused with the reason", "[files]") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  nn::Linear small{2, 2};
  nn::Linear large{3, 3};
  Empty empty;
  ag::Checkpoint{}.add("net", small).add("empty", empty).save(path);
  CHECK_NOTHROW(ag::Checkpoint{}.add("empty", empty).load(path));
  CHECK_REFUSED(ag::Checkpoint{}.add("a", small).add("b", small).load(path), R"(it lacks the parts ["a", "b"])");
  CHECK_REFUSED(ag::Checkpoint{}.add("net", large).load(path), "its part 'net' does not fit");
  CHECK_REFUSED(ag::load_weights(path), "no part named 'model'");
  CHECK_REFUSED(ag::Checkpoint{}.add("random", small), "already has a part named 'random'");
  CHECK_REFUSED(ag::Checkpoint{}.add("a/b", small), "has no slash");
  CHECK_REFUSED(ag::Checkpoint{}.save(path, {{"autograd.x", ""}}), "is reserved");

  const auto load_with = [&](const ag::Metadata& metadata) {
    ag::save({{"stray/x", ag::ones({})}}, path, metadata);
    return ag::load_checkpoint(path);
  };
  CHECK_REFUSED(load_with({}), "it holds tensors, but is not a checkpoint");
  CHECK_REFUSED(load_with({{"autograd.checkpoint.version", "2"}}), "of version 2, and this library reads up to 1");
  CHECK_REFUSED(load_with({{"autograd.checkpoint.version", "1.5"}}), "is not a whole number");
  CHECK_REFUSED(load_with({{"autograd.checkpoint.version", "1"}}), "'stray/x' belongs to none of its parts");
}
