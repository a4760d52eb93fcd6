// Attention's scale and masks against the reference.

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

constexpr cx::AttentionFeatures padded{.padding = true};

}  // namespace

TEMPLATE_TEST_CASE("attention with no mask", "[attention][gpu]", half, bfloat16) {
  NEEDS_GPU();
  const auto x = heads_first<TestType>({.batch = 2, .heads = 3, .length = 256, .head_size = 64});
  const cx::AttentionDescriptor attention{x, x, x};
  check_training(attention);
  check_inference(attention, random_inputs(attention));
}

TEST_CASE("attention with a scale of its own", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = tokens_first<half>({2, 2, 128, 32});
  const double scale = GENERATE(0.05, 1.0);
  check_training(cx::AttentionDescriptor{x, x, x, {.causal = Causal::top_left, .scale = scale}});
}

TEMPLATE_TEST_CASE("attention with a causal mask", "[attention][gpu]", half, bfloat16) {
  NEEDS_GPU();
  const Causal causal = GENERATE(Causal::top_left, Causal::bottom_right);
  const auto [queries, keys] = GENERATE(std::pair{256, 256}, std::pair{70, 200}, std::pair{200, 70});
  const auto q = tokens_first<TestType>({2, 2, queries, 64});
  const auto kv = tokens_first<TestType>({2, 2, keys, 64});
  check_training(cx::AttentionDescriptor{q, kv, kv, {.causal = causal}});
}

TEST_CASE("attention for one query", "[attention][gpu]") {
  NEEDS_GPU();
  const Causal causal = GENERATE(Causal::none, Causal::top_left, Causal::bottom_right);
  const auto kv = heads_first<bfloat16>({2, 2, 300, 64});
  const cx::AttentionDescriptor attention{heads_first<bfloat16>({2, 8, 1, 64}), kv, kv, {.causal = causal}};
  check_inference(attention, random_inputs(attention));
  check_training(attention);
}

TEST_CASE("attention with a padding mask", "[attention][gpu]") {
  NEEDS_GPU();
  const Causal causal = GENERATE(Causal::none, Causal::top_left, Causal::bottom_right);
  const auto q = tokens_first<bfloat16>({6, 2, 300, 64});
  const cx::AttentionTensor<bfloat16> k{{6, 2, 384, 64}, {70000, 32000, 80, 1}};
  const auto v = cx::packed_qkv<bfloat16>({6, 2, 384, 64}).v;
  const cx::AttentionDescriptor<bfloat16, padded> attention{q, k, v, {.causal = causal}};
  auto inputs = random_inputs(attention);
  inputs.q_lengths = {300, 37, 1, 0, 200, 130};
  inputs.kv_lengths = {384, 150, 9, 20, 0, 3};
  check_training(attention, inputs);
  check_inference(attention, inputs);
}
