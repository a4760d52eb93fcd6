// One compiled training step over inputs of many lengths.
#include "device/block_cache.hpp"
#include "helpers.hpp"

namespace {

constexpr std::int64_t length_count = 24;

struct LengthsRun {
  Tensor losses;
  Tensor weights;
  std::int64_t weight_bytes = 0;
  std::int64_t peak_bytes = 0;  ///< With the model.
  Integers traces;              ///< After each round.
};

LengthsRun train_over(const Integers& lengths, int rounds, ag::Device device, bool in_half, bool compiles) {
  ag::detail::BlockCache& memory = ag::detail::block_cache(device);
  const std::int64_t before = memory.bytes_in_use();
  ag::manual_seed(2);
  nn::Sequential model{nn::Embedding{64, 96}, nn::Linear{96, 128}, nn::Tanh{},         nn::LayerNorm{{128}},
                       nn::Linear{128, 128},  nn::GELU{},          nn::Linear{128, 64}};
  model.to(device);
  ag::optim::SGD sgd{model.parameters(), {.lr = 0.01, .momentum = 0.5}};
  const auto eager = [&](const Tensor& tokens) {
    const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16, .enabled = in_half}};
    Tensor loss = ag::cross_entropy(model(tokens), tokens.flip({0}));
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    return loss;
  };
  auto compiled = ag::compile(eager);

  LengthsRun run;
  Reals losses;
  memory.reset_peak();
  for (int round = 0; round < rounds; ++round) {
    for (const std::int64_t length : lengths) {
      const Tensor tokens = ag::remainder(ag::arange(length, {.device = device}) * 5, 64);
      losses.push_back((compiles ? compiled(tokens) : eager(tokens)).item<double>());
    }
    run.traces.push_back(compiled.trace_count());
  }
  run.peak_bytes = memory.peak() - before;

  std::vector<Tensor> weights;
  for (const Tensor& weight : model.parameters()) weights.push_back(weight.detach().flatten().cpu());
  run.losses = ag::tensor(losses);
  run.weights = ag::cat(weights);
  run.weight_bytes = run.weights.numel() * 4;
  return run;
}

}  // namespace

TEST_CASE("24 lengths in turn train as eagerly, stop tracing, and share their memory", "[compile]") {
  const ag::Device device = ag::Device::cpu();
  const bool in_half = GENERATE(false, true);
  CAPTURE(in_half);
  Integers lengths;
  for (std::int64_t i = 0; i < length_count; ++i) lengths.push_back(2 + (i * 7 % length_count));
  constexpr int rounds = 6;
  const LengthsRun eager = train_over(lengths, rounds, device, in_half, false);
  const LengthsRun many = train_over(lengths, rounds, device, in_half, true);
  const LengthsRun longest = train_over({length_count + 1}, rounds, device, in_half, true);

  CHECK(error_between(many.losses, eager.losses) < (in_half ? 1e-2 : 1e-5));
  CHECK(error_between(many.weights, eager.weights) < (in_half ? 1e-3 : 1e-5));
  CHECK(many.losses[-length_count].item<double>() < 0.8 * many.losses[0].item<double>());
  CHECK(many.traces.back() == length_count);
  CHECK(many.traces.back() == many.traces[rounds - 3]);
  CHECK(longest.peak_bytes > 3 * many.weight_bytes);
  CHECK(many.peak_bytes <= longest.peak_bytes + many.weight_bytes);
}
