#include "harness.hpp"

using cx::bfloat16;
using cx::Causal;
using cx::half;
using cx::heads_first;
using cx::tokens_first;
using testing::check_training;

TEST_CASE("attention with grouped queries", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [k_heads, v_heads] = GENERATE(std::pair{2, 2}, std::pair{1, 1}, std::pair{3, 2}, std::pair{6, 1});
  check_training(cx::AttentionDescriptor{tokens_first<bfloat16>({2, 6, 128, 64}),
                                         tokens_first<bfloat16>({2, k_heads, 128, 64}),
                                         tokens_first<bfloat16>({2, v_heads, 128, 64}),
                                         {.causal = Causal::top_left}});
}

TEST_CASE("attention over head sizes", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [qk, v] = GENERATE(std::pair{8, 8}, std::pair{72, 40}, std::pair{32, 128}, std::pair{128, 128});
  const auto x = heads_first<half>({1, 2, 130, qk});
  check_training(cx::AttentionDescriptor{x, x, heads_first<half>({1, 2, 130, v})});
}

TEST_CASE("attention over tensors with gaps", "[attention][gpu]") {
  NEEDS_GPU();
  using Tensor = cx::AttentionTensor<half>;
  const Tensor q{{2, 3, 100, 64}, {72, 144, 440, 1}};
  const Tensor k{{2, 3, 90, 64}, {30000, 8000, 80, 1}};
  const Tensor y{{2, 3, 100, 64}, {96, 20000, 192, 1}};
  check_training(cx::AttentionDescriptor{q, k, tokens_first<half>({2, 3, 90, 64})}.with_output(y));

  const Tensor odd_unit_strides{{1, 1, 128, 64}, {1, 3, 64, 1}};
  check_training(cx::AttentionDescriptor{odd_unit_strides, odd_unit_strides, odd_unit_strides});
}

TEST_CASE("attention with the largest head sizes", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [qk, v] = GENERATE(std::pair{256, 256}, std::pair{192, 128}, std::pair{64, 256}, std::pair{160, 160});
  const auto x = heads_first<half>({1, 2, 130, qk});
  const cx::AttentionDescriptor attention{x, x, heads_first<half>({1, 2, 130, v})};
  if (!cx::try_plan_backward(testing::gpu().handle, attention))
    return testing::skip("this GPU takes only smaller ones");
  check_training(attention);
}
