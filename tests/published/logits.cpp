// Runs a published model for check.py, and saves its weights again.
// Usage: published-logits MODEL WEIGHTS INPUT.npy LOGITS.npy SAVED.safetensors
#include <autograd/io/arrays.hpp>
#include <autograd/io/safetensors.hpp>
#include <autograd/models/gpt2.hpp>
#include <autograd/models/resnet.hpp>
#include <autograd/modes.hpp>
#include <span>

namespace {

namespace ag = autograd;

template <class Model>
void run(Model model, std::span<char*> paths) {
  const ag::Device device = ag::default_device();
  const ag::NoGradGuard no_grad;
  model.load_state_dict(ag::load(paths[0]));
  model.to(device);
  model.eval();
  ag::save_npy(model(ag::load_npy(paths[1]).to(device)), paths[2]);
  ag::save(model.state_dict(), paths[3]);
  fmt::print("{}", device);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const std::string_view name = argv[1];
  const std::span paths{argv + 2, 4};
  if (name == "gpt2") {
    run(ag::models::GPT2{}, paths);
  } else {
    run(name == "resnet18" ? ag::models::resnet18() : ag::models::resnet50(), paths);
  }
}
