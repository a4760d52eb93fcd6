#include "harness.hpp"

using cx::bfloat16;
using cx::Causal;
using cx::half;
using cx::heads_first;
using cx::tokens_first;
using testing::check_inference;
using testing::check_training;
using testing::random_inputs;

namespace {

constexpr cx::AttentionFeatures learned_bias{.bias = true, .bias_gradient = true};

}  // namespace

TEST_CASE("attention with a bias", "[attention][gpu]") {
  NEEDS_GPU();
  const auto q = heads_first<half>({2, 3, 128, 64});
  const auto kv = heads_first<half>({2, 3, 256, 64});
  const auto [batch, heads] = GENERATE(std::pair{1, 1}, std::pair{2, 1}, std::pair{1, 3}, std::pair{2, 3});
  const cx::AttentionDescriptor attention{q, kv, kv, cx::attention_bias<half>({batch, heads, 128, 256})};
  check_training(attention);
}

TEST_CASE("attention with one bias for all queries", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = heads_first<half>({2, 3, 128, 64});
  const auto [batch, heads] = GENERATE(std::pair{1, 1}, std::pair{2, 1}, std::pair{2, 3});
  const auto bias = cx::attention_bias<half>({batch, heads, 1, 128});
  check_training(cx::AttentionDescriptor{x, x, x, bias});
}

TEST_CASE("attention with a bias's gradient", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = tokens_first<bfloat16>({2, 3, 256, 64});
  const auto [batch, heads] = GENERATE(std::pair{1, 1}, std::pair{2, 1}, std::pair{1, 3}, std::pair{2, 3});
  const Causal causal = GENERATE(Causal::none, Causal::top_left);
  const auto bias = cx::attention_bias<bfloat16>({batch, heads, 256, 256});
  check_training(cx::AttentionDescriptor<bfloat16, learned_bias>{x, x, x, bias, {.causal = causal}});
}

TEST_CASE("attention with a bias over odd lengths", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [queries, keys] = GENERATE(std::pair{51, 76}, std::pair{51, 77}, std::pair{1, 128}, std::pair{100, 1});
  const auto q = heads_first<half>({2, 2, queries, 64});
  const auto kv = heads_first<half>({2, 2, keys, 64});
  const auto bias = cx::attention_bias<half>({1, 2, queries, keys});
  check_training(cx::AttentionDescriptor{q, kv, kv, bias});
  check_training(cx::AttentionDescriptor<half, learned_bias>{q, kv, kv, bias});
}

TEST_CASE("attention with a strided bias", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = heads_first<half>({2, 2, 128, 64});
  const int row = GENERATE(144, 131);
  const cx::AttentionTensor<half> bias{{1, 2, 128, 128}, {1, row, 2 * row, 1}};
  check_training(cx::AttentionDescriptor{x, x, x, bias});
}

TEST_CASE("attention with a bias under the bottom-right mask", "[attention][gpu]") {
  NEEDS_GPU();
  const auto q = heads_first<half>({2, 2, 100, 64});
  const auto kv = heads_first<half>({2, 2, 256, 64});
  const auto bias = cx::attention_bias<half>({1, 2, 100, 256});
  check_training(cx::AttentionDescriptor<half, learned_bias>{q, kv, kv, bias, {.causal = Causal::bottom_right}});
}

TEST_CASE("attention with a bias and padding and grouped queries", "[attention][gpu]") {
  NEEDS_GPU();
  constexpr cx::AttentionFeatures features{.bias = true, .bias_gradient = true, .padding = true};
  const auto qkv = cx::packed_qkv<bfloat16>({5, 4, 200, 64}, 2);
  const cx::AttentionDescriptor<bfloat16, features> attention{
      qkv.q, qkv.k, qkv.v, cx::attention_bias<bfloat16>({1, 4, 200, 200}), {.causal = Causal::top_left}};
  auto inputs = random_inputs(attention);
  inputs.q_lengths = {200, 17, 129, 0, 40};
  inputs.kv_lengths = {200, 17, 129, 40, 0};
  check_training(attention, inputs);
  check_inference(attention, inputs);
}
