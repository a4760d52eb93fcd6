// cudnnxx-generate: continues a text with a language model.
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>

#include "common/flags.hpp"
#include "decoder.hpp"
#include "text/tokenizer.hpp"

namespace programs {
namespace {

namespace ag = autograd;
using Clock = std::chrono::steady_clock;

struct Settings {
  std::string model;
  std::string prompt;
  std::int64_t tokens = 128;
  std::string dtype = "auto";
  std::string device = "auto";
  std::optional<double> temperature;
  std::optional<std::int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> repetition_penalty;
  std::uint64_t seed = 0;
  bool ids = false;
};

const std::map<std::string, std::optional<ag::DType>>& dtypes() {
  static const std::map<std::string, std::optional<ag::DType>> all{
      {"auto", std::nullopt}, {"bfloat16", ag::bfloat16}, {"float16", ag::float16}, {"float32", ag::float32}};
  return all;
}

/// CLI11's own check of a range lets "nan" through.
void add_real(CLI::App& app, const char* flag, std::optional<double>& target, double least, double most,
              const std::string& help) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool fits = CLI::detail::lexical_cast(text, value) && value >= least && value <= most;
    return fits ? "" : fmt::format("expected a number from {} to {}, got '{}'", least, most, text);
  };
  app.add_option(flag, target, help)->type_name("X")->check(check);
}

void add_flags(CLI::App& app, Settings& settings) {
  add_path(app, "--model", settings.model, "DIR", "A Llama, Qwen2 or GPT-2, as Hugging Face publishes it")->required();
  app.add_option("--prompt", settings.prompt, "The text to continue, which may hold special tokens")->required();
  add_number(app, "--tokens", settings.tokens, 0, INT32_MAX, "The most tokens to add [128]");
  app.add_option("--dtype", settings.dtype, "[auto: that of the weights]")
      ->type_name("NAME")
      ->check(CLI::IsMember(dtypes()));
  add_real(app, "--temperature", settings.temperature, 0, 1000, "0 is greedy [0, or 1 with --top-k or --top-p]");
  add_number(app, "--top-k", settings.top_k, 0, INT32_MAX, "Draw from so many of the likeliest tokens [0: all]");
  add_real(app, "--top-p", settings.top_p, 0, 1, "Draw from the likeliest tokens that have this share [1]");
  add_real(app, "--repetition-penalty", settings.repetition_penalty, 0.001, 1000,
           "Above 1, tokens that have occurred become less likely [the model's own, or 1]");
  add_number(app, "--seed", settings.seed, 0, UINT64_MAX, "Decides what is drawn [0]");
  app.add_flag("--ids", settings.ids, "Print token ids in place of text: a line of the prompt's, and one of the new");
  add_device(app, settings.device);
}

void check_prompt(const std::vector<std::int64_t>& prompt, const ModelFolder& folder) {
  if (prompt.empty()) throw ag::InvalidArgument("the prompt has no tokens");
  if (std::ssize(prompt) > folder.context) {
    throw ag::InvalidArgument(
        fmt::format("the prompt has {} tokens, and the model's context is {}", prompt.size(), folder.context));
  }
  const std::int64_t known = std::visit([](const auto& config) { return config.vocab_size; }, folder.config);
  if (const std::int64_t id = std::ranges::max(prompt); id >= known)
    throw ag::InvalidArgument(fmt::format("the prompt has the token {}, and the model's vocab_size is {}", id, known));
}

void write_now(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
}

int generate(const Settings& settings, Clock::time_point start) {
  const ModelFolder folder{settings.model};
  // A large vocabulary takes about as long to read as a GPU takes to start.
  auto reading = std::async(std::launch::async, [&] { return Tokenizer{folder.path / "tokenizer.json"}; });
  const ag::Device device = settings.device == "auto" ? ag::default_device() : ag::Device{settings.device};
  if (device.is_cuda()) ag::cuda::synchronize(device);
  const Tokenizer tokenizer = reading.get();
  const std::vector<std::int64_t> prompt = tokenizer.encode(settings.prompt);
  check_prompt(prompt, folder);
  if (settings.ids) write_now(fmt::format("{}\n", fmt::join(prompt, " ")));
  if (settings.tokens == 0) return 0;

  const Sampling sampling{settings.repetition_penalty.value_or(folder.repetition_penalty),
                          settings.temperature.value_or(settings.top_k || settings.top_p ? 1 : 0),
                          settings.top_k.value_or(0), settings.top_p.value_or(1), settings.seed};
  const std::int64_t count = std::min(settings.tokens, folder.context - std::ssize(prompt) + 1);
  TextStream text;
  std::vector<double> seconds;
  bool has_ended = false;
  decode(folder.load(device, dtypes().at(settings.dtype)), prompt, count, sampling, [&](std::int64_t id) {
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    has_ended = std::ranges::count(folder.end_tokens, id) > 0;
    if (settings.ids) {
      write_now(fmt::format("{}{}", seconds.size() > 1 ? " " : "", id));
    } else if (!has_ended) {
      write_now(text.push(tokenizer.bytes(id)));
    }
    return !has_ended;
  });
  write_now(text.finish());
  if (settings.ids || isatty(STDOUT_FILENO) != 0) write_now("\n");

  if (!has_ended && count < settings.tokens)
    fmt::print(stderr, "stopped at the end of the model's context of {} tokens\n", folder.context);
  fmt::print(stderr, "{} + {} tokens on {}: the first after {:.2f} s", prompt.size(), seconds.size(), device,
             seconds.front());
  if (seconds.size() > 1)
    fmt::print(stderr, ", then {:.1f} tokens/s",
               static_cast<double>(seconds.size() - 1) / (seconds.back() - seconds.front()));
  fmt::print(stderr, "\n");
  return 0;
}

}  // namespace
}  // namespace programs

int main(int argc, char** argv) {
  const auto start = programs::Clock::now();
  CLI::App app{"Continues a text with a language model.", "cudnnxx-generate"};
  programs::Settings settings;
  programs::add_flags(app, settings);
  return programs::run_program(app, argc, argv, [&] { return programs::generate(settings, start); });
}
