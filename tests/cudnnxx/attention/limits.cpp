// Inputs on which cuDNN's attention engines are known to go wrong, and the edges of what they support.

#include <limits>

#include "harness.hpp"

using cx::bfloat16;
using cx::half;
using cx::heads_first;
using testing::gpu;

namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// Lowers every score by 128, which changes no softmax.
testing::AttentionInputs with_very_negative_scores(testing::AttentionInputs inputs) {
  for (std::size_t i = 0; i < inputs.q.size(); i += 64) inputs.q[i] = 512;
  for (std::size_t i = 0; i < inputs.k.size(); i += 64) inputs.k[i] = -2;
  return inputs;
}

}  // namespace

TEST_CASE("very negative scores under an explicit mask give the right gradients", "[attention][gpu]") {
  NEEDS_GPU();
  constexpr std::size_t length = 704;
  const auto x = heads_first<bfloat16>({1, 1, length, 64});
  const cx::AttentionDescriptor attention{x, x, x, cx::attention_bias<bfloat16>({.queries = length, .keys = length})};
  auto inputs = with_very_negative_scores(testing::random_inputs(attention));
  for (std::size_t i = 0; i < length * length; ++i) (*inputs.bias)[i] = i % length <= i / length ? 0 : hidden;
  testing::check_training(attention, inputs);
}

TEST_CASE("very negative scores in a part-filled tile give the right gradients", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [queries, keys] = GENERATE(std::pair{704, 704}, std::pair{100, 100}, std::pair{1, 128});
  const auto kv = heads_first<bfloat16>({1, 1, keys, 64});
  const cx::AttentionDescriptor attention{heads_first<bfloat16>({1, 1, queries, 64}), kv, kv};
  testing::check_training(attention, with_very_negative_scores(testing::random_inputs(attention)));
}

TEST_CASE("a query whose keys the bias hides gives zeros", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = heads_first<bfloat16>({1, 1, 128, 64});
  const cx::AttentionDescriptor attention{x, x, x, cx::attention_bias<bfloat16>({.queries = 128, .keys = 128})};
  auto inputs = testing::random_inputs(attention);
  for (std::size_t key = 0; key < 128; ++key) (*inputs.bias)[5 * 128 + key] = hidden;
  testing::check_training(attention, inputs);
}

TEST_CASE("a head size that only the forward passes support is known when planning", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = heads_first<half>({1, 2, 130, 512});
  const cx::AttentionDescriptor attention{x, x, x};
  CHECK(cx::try_plan_inference(gpu().handle, attention).has_value());
  CHECK(cx::try_plan_training(gpu().handle, attention).has_value());
  CHECK_FALSE(cx::try_plan_backward(gpu().handle, attention).has_value());
  CHECK_THROWS_AS(cx::plan_backward(gpu().handle, attention), cx::NotSupported);
  testing::check_inference(attention, testing::random_inputs(attention));
}

TEST_CASE("attention over one key has a backward pass", "[attention][gpu]") {
  NEEDS_GPU();
  const auto kv = heads_first<half>({2, 2, 1, 64});
  testing::check_training(cx::AttentionDescriptor{heads_first<half>({2, 2, GENERATE(1, 100), 64}), kv, kv});
}

TEST_CASE("attention over the most sequences and the most heads", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [batch, heads] = GENERATE(std::pair{65535, 1}, std::pair{1, 65535});
  const auto x = heads_first<half>({batch, heads, 2, 8});
  testing::check_training(cx::AttentionDescriptor{x, x, x});
}
