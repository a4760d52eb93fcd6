// Sliding windows, soft caps and sinks against the reference.

#include "harness.hpp"

using cx::bfloat16;
using cx::Causal;
using cx::half;
using cx::tokens_first;
using testing::check_inference;
using testing::check_training;
using testing::random_inputs;

namespace {

using Sinking = cx::AttentionDescriptor<half, cx::AttentionFeatures{.sinks = true}>;

}  // namespace

TEST_CASE("attention with a window from the top left", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [queries, keys] = GENERATE(std::pair{256, 256}, std::pair{300, 70});
  const auto kv = tokens_first<half>({2, 2, keys, 64});
  check_training(cx::AttentionDescriptor{
      tokens_first<half>({2, 2, queries, 64}), kv, kv, {.causal = Causal::top_left, .window = 37}});
}

TEST_CASE("attention with a window from the bottom right", "[attention][gpu]") {
  NEEDS_GPU();
  const int queries = GENERATE(150, 1);
  const auto kv = tokens_first<half>({2, 2, 1100, 64});
  check_training(cx::AttentionDescriptor{
      tokens_first<half>({2, 4, queries, 64}), kv, kv, {.causal = Causal::bottom_right, .window = 37}});
}

TEST_CASE("attention with a soft cap", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = tokens_first<half>({2, 2, 256, 64});
  check_training(cx::AttentionDescriptor{x, x, x, {.soft_cap = 1.5}});
}

TEST_CASE("attention caps its scores before it adds the bias and masks them", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = tokens_first<bfloat16>({3, 2, 200, 64});
  const auto bias = cx::attention_bias<bfloat16>({1, 2, 200, 200});
  const cx::AttentionOptions options{.causal = Causal::top_left, .window = 50, .soft_cap = 2};
  const cx::AttentionDescriptor attention{x, x, x, bias, options};
  const auto inputs = random_inputs(attention);
  testing::check_forward(run(attention, inputs, cx::plan_training(testing::gpu().handle, attention)),
                         attend(options, inputs), CUDNN_DATA_BFLOAT16);
}

TEST_CASE("attention with a soft cap over padded sequences", "[attention][gpu]") {
  NEEDS_GPU();
  const auto kv = tokens_first<bfloat16>({4, 2, 384, 64});
  const cx::AttentionDescriptor<bfloat16, cx::AttentionFeatures{.padding = true}> attention{
      tokens_first<bfloat16>({4, 4, 200, 64}), kv, kv, {.causal = Causal::bottom_right, .window = 50, .soft_cap = 2}};
  auto inputs = random_inputs(attention);
  inputs.q_lengths = {200, 37, 0, 130};
  inputs.kv_lengths = {384, 150, 9, 3};
  check_training(attention, inputs);

  // Lengths outside the tensors count as their ends.
  const auto expected = attend(attention.options(), inputs);
  inputs.q_lengths = {201, 37, -5, 130};
  inputs.kv_lengths[0] = 1 << 30;
  const auto actual = run(attention, inputs, cx::plan_training(testing::gpu().handle, attention),
                          cx::plan_backward(testing::gpu().handle, attention));
  testing::check_forward(actual, expected, CUDNN_DATA_BFLOAT16);
  testing::check_gradients(actual, expected, CUDNN_DATA_BFLOAT16);
}

TEST_CASE("attention with sinks", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [queries, keys] = GENERATE(std::pair{256, 256}, std::pair{70, 200});
  const auto kv = tokens_first<half>({2, 2, keys, 64});
  const Sinking attention{tokens_first<half>({2, 8, queries, 64}), kv, kv, {.causal = Causal::top_left}};
  check_training(attention);
  CHECK_FALSE(cx::try_plan_backward(testing::gpu().handle, attention, {.deterministic = true}));
}

TEST_CASE("attention with sinks over padded sequences", "[attention][gpu]") {
  NEEDS_GPU();
  const auto kv = tokens_first<half>({5, 2, 384, 64});
  const cx::AttentionDescriptor<half, cx::AttentionFeatures{.padding = true, .sinks = true}> attention{
      tokens_first<half>({5, 4, 200, 64}), kv, kv, {.causal = Causal::bottom_right, .window = 50}};
  auto inputs = random_inputs(attention);
  inputs.q_lengths = {200, 37, 0, 130, 20};
  inputs.kv_lengths = {384, 150, 9, 3, 0};
  check_training(attention, inputs);
}

TEST_CASE("attention with sinks for one query", "[attention][gpu]") {
  NEEDS_GPU();
  const auto kv = tokens_first<half>({3, 2, 700, 64});
  const Sinking attention{tokens_first<half>({3, 8, 1, 64}), kv, kv, {.soft_cap = 2}};
  const auto inputs = random_inputs(attention);
  check_inference(attention, inputs);
  testing::check_forward(run(attention, inputs, cx::plan_training(testing::gpu().handle, attention)),
                         attend(attention.options(), inputs), CUDNN_DATA_HALF);
}

TEST_CASE("a window or a soft cap out of range is refused", "[attention]") {
  const auto x = tokens_first<half>({2, 2, 64, 64});
  const auto make = [&](const cx::AttentionOptions& options) { return cx::AttentionDescriptor{x, x, x, options}; };
  CHECK_THROWS_WITH(make({.window = 8}), ContainsSubstring("window needs a causal mask"));
  CHECK_THROWS_WITH(make({.causal = Causal::top_left, .window = 0}), ContainsSubstring("at least 1, but it is 0"));
  const double cap = GENERATE(0.0, -1.0, 1e-60, 1e60, std::nan(""));
  CHECK_THROWS_WITH(make({.soft_cap = cap}), ContainsSubstring("soft cap must be"));
}
