// With the identity for v, y is the matrix of weights, and its zeros show what was dropped.

#include <algorithm>

#include "harness.hpp"

using cx::bfloat16;
using cx::Causal;
using cx::half;
using testing::gpu;
using testing::HostTensor;

namespace {

constexpr cx::AttentionFeatures dropping{.dropout = true};

template <class T, cx::AttentionFeatures F>
HostTensor kept_weights(const cx::AttentionDescriptor<T, F>& attention, const cx::AttentionTrainingPlan<T, F>& plan,
                        testing::AttentionInputs inputs) {
  const auto keys = static_cast<std::size_t>(inputs.v.dims[2]);
  for (std::size_t i = 0; i < inputs.v.size(); ++i) inputs.v[i] = i / keys % keys == i % keys ? 1 : 0;
  // Even weights, so that none rounds to zero.
  inputs.q = HostTensor{inputs.q.dims};
  return testing::run(attention, inputs, plan).y;
}

double share_that_differs(const HostTensor& a, const HostTensor& b) {
  double count = 0;
  for (std::size_t i = 0; i < a.size(); ++i) count += (a[i] == 0) != (b[i] == 0) ? 1 : 0;
  return count / static_cast<double>(a.size());
}

}  // namespace

TEMPLATE_TEST_CASE("both passes drop the same weights", "[attention][gpu]", half, bfloat16) {
  NEEDS_GPU();
  const auto [queries, keys, causal] =
      GENERATE(std::tuple{256, 128, Causal::none}, std::tuple{128, 128, Causal::top_left},
               std::tuple{50, 72, Causal::bottom_right});
  const cx::AttentionDescriptor<TestType, dropping> attention{cx::tokens_first<TestType>({2, 4, queries, 64}),
                                                              cx::tokens_first<TestType>({2, 2, keys, 64}),
                                                              cx::tokens_first<TestType>({2, 2, keys, keys}),
                                                              {.causal = causal, .dropout = 0.3}};
  auto inputs = testing::random_inputs(attention);
  inputs.offset = 48;
  inputs.kept = kept_weights(attention, cx::plan_training(gpu().handle, attention), inputs);
  testing::check_training(attention, inputs);
}

TEST_CASE("dropout goes with every other feature", "[attention][gpu]") {
  NEEDS_GPU();
  constexpr cx::AttentionFeatures all{.bias = true, .bias_gradient = true, .padding = true, .dropout = true};
  const auto x = cx::heads_first<bfloat16>({2, 2, 64, 64});
  const cx::AttentionDescriptor<bfloat16, all> attention{
      x, x, x, cx::attention_bias<bfloat16>({1, 2, 64, 64}), {.causal = Causal::top_left, .dropout = 0.1}};
  auto inputs = testing::random_inputs(attention);
  inputs.q_lengths = inputs.kv_lengths = {64, 23};
  inputs.kept = kept_weights(attention, cx::plan_training(gpu().handle, attention), inputs);
  testing::check_training(attention, inputs);
}

TEST_CASE("dropout goes with a window or a soft cap", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = cx::heads_first<half>({2, 2, 128, 128});
  const auto options = GENERATE(cx::AttentionOptions{.causal = Causal::top_left, .dropout = 0.3, .window = 50},
                                cx::AttentionOptions{.dropout = 0.3, .soft_cap = 2});
  const cx::AttentionDescriptor<half, dropping> attention{x, x, x, options};
  auto inputs = testing::random_inputs(attention);
  inputs.kept = kept_weights(attention, cx::plan_training(gpu().handle, attention), inputs);
  testing::check_training(attention, inputs);
}

TEST_CASE("the seed and the offset decide what is dropped", "[attention][gpu]") {
  NEEDS_GPU();
  const double p = GENERATE(0.1, 0.75);
  const auto x = cx::heads_first<half>({4, 4, 128, 128});
  const cx::AttentionDescriptor<half, dropping> attention{x, x, x, {.dropout = p}};
  const auto plan = cx::plan_training(gpu().handle, attention);
  auto inputs = testing::random_inputs(attention);
  const HostTensor first = kept_weights(attention, plan, inputs);

  // Five standard deviations of a share of 2^18 draws.
  constexpr double margin = 0.005;
  CHECK_THAT(share_that_differs(first, HostTensor{first.dims, 1}), WithinAbs(p, margin));
  CHECK(kept_weights(attention, plan, inputs).values == first.values);
  const double if_independent = 2 * p * (1 - p);
  inputs.offset = attention.offset_step();
  HostTensor next = kept_weights(attention, plan, inputs);
  // With too short a step, one head would get the mask that another had.
  for (int head = 0; head < 16; ++head) {
    CHECK_THAT(share_that_differs(next, first), WithinAbs(if_independent, margin));
    std::ranges::rotate(next.values, next.values.begin() + 128 * 128);
  }
  inputs.offset = 0;
  inputs.seed += std::int64_t{1} << 40;
  CHECK_THAT(share_that_differs(kept_weights(attention, plan, inputs), first), WithinAbs(if_independent, margin));
}

TEST_CASE("inference and a dropout of 0 drop nothing", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = cx::heads_first<half>({1, 2, 128, 64});
  const cx::AttentionDescriptor<half, dropping> attention{x, x, x, {.dropout = 0.5}};
  testing::check_inference(attention, testing::random_inputs(attention));
  testing::check_training(cx::AttentionDescriptor<half, dropping>{x, x, x});
}
