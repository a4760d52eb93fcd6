// Fine-tunes a model of Llama's family on the lines of a text file, and saves LoRA adapters that PEFT loads.
//
//   lora MODEL_FOLDER TEXT_FILE ADAPTER_FOLDER [STEPS]
#include <fmt/format.h>
#include <fmt/os.h>

#include <algorithm>
#include <autograd/autograd.hpp>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "text/model_folder.hpp"
#include "text/tokenizer.hpp"

namespace ag = autograd;
namespace data = ag::data;
namespace fs = std::filesystem;
using ag::Tensor;
using ag::models::Llama;

constexpr std::int64_t rank = 8;
constexpr std::int64_t alpha = 16;
constexpr std::int64_t batch_size = 4;
constexpr std::int64_t most_tokens = 512;

/// The lines of a file, whichever system wrote it.
std::vector<std::string> read_lines(const fs::path& path) {
  std::ifstream file{path, std::ios::binary};
  std::vector<std::string> lines;
  for (std::string part; std::getline(file, part);) {
    if (part.starts_with("\xef\xbb\xbf")) part.erase(0, 3);
    std::istringstream rest{part.ends_with('\r') ? part : part + '\r'};
    for (std::string line; std::getline(rest, line, '\r');) lines.push_back(line);
  }
  return lines;
}

/// Each line that is not blank, with the token that ends a text. A long one makes several examples.
struct Lines : data::Dataset {
  Lines(const fs::path& path, const programs::ModelFolder& folder) {
    const programs::Tokenizer tokenizer{folder.path};
    const std::int64_t longest = std::min(most_tokens, folder.context);
    for (int number = 0; const std::string& line : read_lines(path)) {
      ++number;
      try {
        if (line.find_first_not_of(" \t") == std::string::npos) continue;
        if (line.find('\0') != std::string::npos)
          throw ag::InvalidArgument("it has a zero byte; save the file as UTF-8");
        std::vector<std::int64_t> ids = tokenizer.encode(line);
        if (!folder.end_tokens.empty()) ids.push_back(folder.end_tokens.front());
        const Tensor tokens = ag::tensor(ids);
        for (std::int64_t first = 0; first + 1 < tokens.numel(); first += longest) {
          pieces.push_back(tokens.slice(0, first, first + longest + 1));
          lengths.push_back(pieces.back().numel() - 1);
        }
      } catch (const ag::InvalidArgument& error) {
        throw std::invalid_argument(fmt::format("{}, line {}: {}", path.string(), number, error.what()));
      }
    }
    if (pieces.empty()) throw std::invalid_argument(path.string() + " is not a readable file with some text");
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(pieces); }
  [[nodiscard]] data::Example get(std::int64_t index, std::uint64_t /*seed*/) const override {
    return {pieces[index].slice(0, 0, -1), pieces[index].slice(0, 1)};
  }

  std::vector<Tensor> pieces;
  std::vector<std::int64_t> lengths;
};

struct Adapters {
  ag::StateDict weights;  ///< Under PEFT's keys.
  std::set<std::string> targets;
};

/// Freezes the model, and adds a trainable product of low rank, at first zero, to each projection.
Adapters adapt(Llama& model, ag::Device device) {
  model.requires_grad_(false);
  Adapters adapters;
  for (const auto& [name, module] : model.named_modules()) {
    if (!name.ends_with("_proj")) continue;
    auto& layer = model.get_submodule<ag::nn::Linear>(name);
    ag::nn::Linear a{layer.weight.size(1), rank, {.bias = false}};
    a.to(device);
    const Tensor b = ag::zeros({layer.weight.size(0), rank}, {.device = device, .requires_grad = true});
    layer.register_forward_hook([a, b](const Tensor& input, const Tensor& output) {
      return output + ag::linear(a(input) * (double{alpha} / rank), b);
    });
    adapters.weights.insert_or_assign("base_model.model." + name + ".lora_A.weight", a.weight);
    adapters.weights.insert_or_assign("base_model.model." + name + ".lora_B.weight", b);
    adapters.targets.insert(name.substr(name.rfind('.') + 1));
  }
  return adapters;
}

void train(const Llama& model, const Adapters& adapters, const Lines& lines, std::int64_t steps, ag::Device device) {
  // No token sees the padding after it, and the loss ignores a target of -100. So there is no need for a mask.
  const data::Collate pad =
      data::pad_collate({{"input", {.multiple = 32}}, {"target", {.value = -100, .multiple = 32}}});
  data::DataLoader loader{lines,
                          {.batch_size = batch_size,
                           .shuffle = true,
                           .device = device,
                           .collate_fn = pad,
                           .group_by_length = lines.lengths}};
  std::vector<Tensor> parameters;
  for (const auto& [name, weight] : adapters.weights) parameters.push_back(weight);
  ag::optim::AdamW adamw{parameters, {.lr = 3e-4}};

  auto step = ag::compile([&](const Tensor& tokens, const Tensor& next_tokens) {
    const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16, .enabled = device.is_cuda()}};
    Tensor loss = ag::cross_entropy(model(tokens).flatten(0, 1), next_tokens.flatten());
    adamw.zero_grad();
    loss.backward();
    adamw.step({.max_grad_norm = 1.0});
    return loss;
  });
  for (std::int64_t i = 1; i <= steps; ++i) {
    const auto [tokens, next_tokens] = loader.next();
    const auto loss = step(tokens, next_tokens).item<float>();
    fmt::print("step {}: {}x{} tokens, loss {:.5f}\n", i, tokens.size(0), tokens.size(1), loss);
  }
}

void save(const Adapters& adapters, const fs::path& base, const fs::path& folder) {
  const nlohmann::json config{{"peft_type", "LORA"},
                              {"task_type", "CAUSAL_LM"},
                              {"r", rank},
                              {"lora_alpha", alpha},
                              {"target_modules", adapters.targets},
                              {"base_model_name_or_path", fs::absolute(base).string()}};
  ag::save(adapters.weights, folder / "adapter_model.safetensors");
  fmt::output_file((folder / "adapter_config.json").string()).print("{}\n", config.dump(2));
}

int main(int argc, char** argv) try {
  const std::string_view count = argc == 5 ? argv[4] : "200";
  std::uint32_t steps = 0;
  const auto [end, error] = std::from_chars(count.begin(), count.end(), steps);
  if (argc < 4 || argc > 5 || error != std::errc{} || end != count.end()) {
    throw std::invalid_argument("usage: lora MODEL_FOLDER TEXT_FILE ADAPTER_FOLDER [STEPS]");
  }
  const programs::ModelFolder folder{argv[1]};
  if (!std::holds_alternative<ag::models::LlamaConfig>(folder.config)) {
    throw std::invalid_argument(folder.path.string() + " is not of Llama's family");
  }
  const Lines lines{argv[2], folder};
  const fs::path output = argv[3];
  fs::create_directories(output);
  if (fs::exists(output / "adapter_model.safetensors"))
    throw std::invalid_argument(output.string() + " already has adapters");

  const ag::Device device = ag::default_device();
  Llama model = std::get<Llama>(folder.load(device, device.is_cuda() ? ag::bfloat16 : ag::float32));
  ag::manual_seed(0);
  const Adapters adapters = adapt(model, device);
  train(model, adapters, lines, steps, device);
  save(adapters, folder.path, output);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
