// Trains a small GPT-2 on the bytes of a text file, and then writes more text like it.
//
//   char_lm FILE [STEPS]
#include <fmt/format.h>

#include <algorithm>
#include <autograd/autograd.hpp>
#include <fstream>
#include <iterator>
#include <set>
#include <string>
#include <vector>

namespace ag = autograd;
using ag::Tensor;
using ag::models::GPT2;

constexpr std::int64_t context = 64;
constexpr std::int64_t batch = 16;

struct Sampling {
  double temperature = 0.8;
  std::int64_t top_k = 20;
  double top_p = 0.95;
};

/// Draws a token from the `top_k` likeliest, cut down to the fewest that hold `top_p` of their probability.
Tensor draw(const Tensor& logits, const Sampling& sampling) {
  const auto [best, tokens] = (logits / sampling.temperature).topk(std::min(sampling.top_k, logits.size(-1)));
  const Tensor chances = best.softmax(-1);
  const Tensor kept = chances.masked_fill(chances.cumsum(-1) - chances >= sampling.top_p, 0);
  return tokens.gather(-1, ag::multinomial(kept, 1));
}

/// Adds `count` tokens to `tokens` (1, length).
Tensor generate(const GPT2& model, Tensor tokens, std::int64_t count, const Sampling& sampling) {
  const ag::NoGradGuard no_grad;
  ag::models::KVCache cache;
  for (std::int64_t i = 0; i < count; ++i) {
    // Positions are absolute, so a full cache cannot slide. It starts again from the last half of the context.
    if (cache.length() == context) cache = {};
    const Tensor unread = tokens.slice(1, cache.length() == 0 ? -context / 2 : -1);
    tokens = ag::cat({tokens, draw(model(unread, cache).select(1, -1), sampling)}, 1);
  }
  return tokens;
}

void train(const GPT2& model, const Tensor& text, std::int64_t steps) {
  const ag::Device device = text.device();
  ag::optim::AdamW adamw{model.parameters(), {.lr = 3e-3}};
  ag::optim::CosineAnnealingLR schedule{adamw, steps};

  // The step draws its own windows of the text, so the host sends it nothing.
  auto step = ag::compile([&] {
    const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16, .enabled = device.is_cuda()}};
    const Tensor starts = ag::randint(text.numel() - context, {batch, 1}, {.device = device});
    const Tensor places = starts + ag::arange(context + 1, {.device = device});
    const Tensor windows = text.index_select(0, places.flatten()).view({batch, context + 1});
    Tensor loss = ag::cross_entropy(model(windows.slice(1, 0, -1)).flatten(0, 1), windows.slice(1, 1).flatten());
    adamw.zero_grad();
    loss.backward();
    adamw.step({.max_grad_norm = 1.0});
    schedule.step();
    return loss;
  });
  for (std::int64_t i = 1; i <= steps; ++i) {
    const Tensor loss = step();
    if (i == 1 || i % 100 == 0 || i == steps) fmt::print("step {}: loss {:.3f}\n", i, loss.item<float>());
  }
}

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw std::invalid_argument("usage: char_lm FILE [STEPS]");
  std::ifstream file{argv[1], std::ios::binary};
  const std::string text{std::istreambuf_iterator<char>{file}, {}};
  if (std::ssize(text) <= context) {
    throw std::invalid_argument(fmt::format("{} is not a readable file of more than {} bytes", argv[1], context));
  }

  const std::set<char> seen{text.begin(), text.end()};
  const std::string alphabet{seen.begin(), seen.end()};
  std::vector<std::int64_t> ids;
  for (const char letter : text) ids.push_back(std::ranges::lower_bound(alphabet, letter) - alphabet.begin());
  const Tensor tokens = ag::tensor(ids, {.device = ag::default_device()});

  GPT2 model{{.vocab_size = std::ssize(alphabet),
              .n_positions = context,
              .n_embd = 96,
              .n_layer = 3,
              .n_head = 3,
              .attn_pdrop = 0}};
  model.to(tokens.device());
  train(model, tokens, argc == 3 ? std::stoll(argv[2]) : 1000);

  model.eval();
  const Tensor sample = generate(model, tokens.slice(0, 0, 8).unsqueeze(0), 400, {});
  for (const std::int64_t id : sample.tolist<std::int64_t>()) fmt::print("{}", alphabet[id]);
  fmt::print("\n");
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
