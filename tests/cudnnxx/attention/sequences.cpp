// Paged caches and ragged batches against the reference.

#include "harness.hpp"

using cx::bfloat16;
using cx::Causal;
using cx::half;
using cx::heads_first;
using cx::tokens_first;
using testing::check_inference;
using testing::check_training;
using testing::gpu;
using testing::random_inputs;

namespace {

using Paged = cx::AttentionDescriptor<bfloat16, cx::AttentionFeatures{.paged = true}>;
using Ragged = cx::AttentionDescriptor<half, cx::AttentionFeatures{.ragged = true}>;
using Serving = cx::AttentionDescriptor<half, cx::AttentionFeatures{.sinks = true, .paged = true, .ragged = true}>;

}  // namespace

TEST_CASE("attention decodes from a paged cache", "[attention][gpu]") {
  NEEDS_GPU();
  const auto [page, is_tokens_first] = GENERATE(std::pair{16, true}, std::pair{1, true}, std::pair{256, false});
  const cx::HeadsShape<> shape{2048 / page, 2, page, 128};
  const auto pool = is_tokens_first ? tokens_first<bfloat16>(shape) : heads_first<bfloat16>(shape);
  const Paged attention{heads_first<bfloat16>({4, 8, 1, 128}), pool, pool, cx::AttentionSequences<>{4, 1, 1500}};
  auto inputs = random_inputs(attention);
  inputs.q_lengths = {1, 1, 1, 1};
  inputs.kv_lengths = {1500, 1, 257, 1024};
  check_inference(attention, inputs);

  // A place in the batch that is not in use leaves the others alone.
  inputs.q_lengths[1] = inputs.kv_lengths[1] = 0;
  testing::HostTensor y = run(attention, inputs, cx::plan_inference(gpu().handle, attention)).y;
  std::fill_n(y.values.begin() + 1024, 1024, 0);
  CHECK(relative_error(y, attend(attention.options(), inputs).y) <= testing::tolerance<bfloat16>());
}

TEST_CASE("attention over a paged cache with a window and a soft cap", "[attention][gpu]") {
  NEEDS_GPU();
  const int queries = GENERATE(1, 150);
  const auto pool = tokens_first<bfloat16>({40, 2, 32, 64});
  const Paged attention{tokens_first<bfloat16>({3, 4, queries, 64}),
                        pool,
                        pool,
                        cx::AttentionSequences<>{3, queries, 500},
                        {.causal = Causal::bottom_right, .window = 70, .soft_cap = 2}};
  auto inputs = random_inputs(attention);
  inputs.q_lengths = {queries, 1, (queries + 1) / 2};
  inputs.kv_lengths = {500, 33, 290};
  check_inference(attention, inputs);
  testing::check_forward(run(attention, inputs, cx::plan_training(gpu().handle, attention)),
                         attend(attention.options(), inputs), CUDNN_DATA_BFLOAT16);
}

TEST_CASE("attention over a ragged batch of packed projections", "[attention][gpu]") {
  NEEDS_GPU();
  const auto qkv = cx::packed_qkv<half>({1, 4, 530, 64}, 2);
  const Ragged attention{qkv.q, qkv.k, qkv.v, cx::AttentionSequences<>{5, 300, 300}, {.causal = Causal::top_left}};
  auto inputs = random_inputs(attention);
  inputs.q_offsets = inputs.kv_offsets = {0, 300, 301, 301, 430, 517};
  check_training(attention, inputs);
}

TEST_CASE("attention between two ragged batches", "[attention][gpu]") {
  NEEDS_GPU();
  const Ragged attention{tokens_first<half>({1, 2, 260, 64}), tokens_first<half>({1, 2, 500, 64}),
                         tokens_first<half>({1, 2, 500, 32}), cx::AttentionSequences<>{4, 140, 256}};
  auto inputs = random_inputs(attention);
  // The last sequence of keys is longer than its limit.
  inputs.q_offsets = {3, 143, 143, 160, 260};
  inputs.kv_offsets = {0, 77, 200, 200, 500};
  check_training(attention, inputs);

  // Offsets outside the tensor count as its ends.
  inputs.kv_offsets = {0, 77, 200, 400, 500};
  const testing::HostTensor expected = attend(attention.options(), inputs).y;
  inputs.kv_offsets = {-9, 77, 200, 400, 1 << 30};
  CHECK(relative_error(run(attention, inputs, cx::plan_inference(gpu().handle, attention)).y, expected) <=
        testing::tolerance<half>());
}

TEST_CASE("attention decodes a ragged batch", "[attention][gpu]") {
  NEEDS_GPU();
  const auto kv = tokens_first<half>({1, 2, 1400, 64});
  const Ragged attention{tokens_first<half>({1, 8, 4, 64}), kv, kv, cx::AttentionSequences<>{4, 1, 1100}};
  auto inputs = random_inputs(attention);
  inputs.q_offsets = {0, 1, 1, 2, 3};
  inputs.kv_offsets = {0, 1100, 1130, 1131, 1390};
  check_inference(attention, inputs);
  check_training(attention, inputs);
}

TEST_CASE("attention over a ragged batch with a soft cap or sinks", "[attention][gpu]") {
  NEEDS_GPU();
  const auto check = [](const auto& attention) {
    auto inputs = random_inputs(attention);
    inputs.q_offsets = {0, 150, 150, 167, 230};
    inputs.kv_offsets = {0, 200, 210, 227, 330};
    check_training(attention, inputs);
  };
  const auto q = tokens_first<half>({1, 4, 240, 64}), kv = tokens_first<half>({1, 2, 340, 64});
  const cx::AttentionSequences<> four{4, 150, 200};
  using Sinking = cx::AttentionDescriptor<half, cx::AttentionFeatures{.sinks = true, .ragged = true}>;
  SECTION("a soft cap") { check(Ragged{q, kv, kv, four, {.causal = Causal::bottom_right, .soft_cap = 2}}); }
  SECTION("sinks") { check(Sinking{q, kv, kv, four, {.causal = Causal::bottom_right}}); }
}

TEST_CASE("attention with sinks decodes from a paged cache", "[attention][gpu]") {
  NEEDS_GPU();
  const auto pool = tokens_first<half>({64, 2, 16, 64});
  const cx::AttentionDescriptor<half, cx::AttentionFeatures{.sinks = true, .paged = true}> attention{
      tokens_first<half>({3, 8, 1, 64}), pool, pool, cx::AttentionSequences<>{3, 1, 1100}};
  auto inputs = random_inputs(attention);
  inputs.q_lengths = {1, 1, 1};
  inputs.kv_lengths = {1100, 1, 130};
  check_inference(attention, inputs);
}

TEST_CASE("attention with sinks prefills and decodes a ragged batch from a paged cache", "[attention][gpu]") {
  NEEDS_GPU();
  const auto pool = tokens_first<half>({64, 2, 16, 64});
  const Serving attention{tokens_first<half>({1, 8, 200, 64}),
                          pool,
                          pool,
                          cx::AttentionSequences<>{5, 150, 400},
                          {.causal = Causal::bottom_right, .window = 128}};
  auto inputs = random_inputs(attention);
  inputs.q_offsets = {0, 1, 151, 151, 152, 190};
  inputs.kv_lengths = {400, 150, 0, 17, 333};
  check_inference(attention, inputs);
}

TEST_CASE("paged and ragged attention can be timed, but not verified", "[attention][gpu]") {
  NEEDS_GPU();
  const auto pool = tokens_first<half>({8, 2, 16, 64});
  const Serving attention{tokens_first<half>({1, 2, 40, 64}), pool, pool, cx::AttentionSequences<>{2, 30, 100}};
  CHECK_THROWS_WITH(cx::plan_inference(gpu().handle, attention, {.verify = true}), ContainsSubstring("paged, ragged"));
  const auto plan = cx::plan_inference(gpu().handle, attention, {.search = cx::Search::timed});
  auto inputs = random_inputs(attention);
  inputs.q_offsets = {0, 30, 40};
  inputs.kv_lengths = {100, 11};
  CHECK(relative_error(run(attention, inputs, plan).y, attend(attention.options(), inputs).y) <=
        testing::tolerance<half>());

  auto wrong = inputs;
  wrong.page_table.resize(16);
  CHECK_THROWS_WITH(run(attention, wrong, plan),
                    ContainsSubstring("page_table has 16 elements") && ContainsSubstring("needs exactly 14"));
  for (const int size : {2, 4}) {
    inputs.q_offsets.resize(size);
    CHECK_THROWS_WITH(run(attention, inputs, plan),
                      ContainsSubstring("q_offsets has") && ContainsSubstring("needs exactly 3"));
  }
}

TEST_CASE("sequences must agree with the tensors", "[attention]") {
  const auto q = heads_first<bfloat16>({4, 8, 1, 64});
  const auto pool = tokens_first<bfloat16>({50, 2, 16, 64});
  const Paged paged{q, pool, pool, cx::AttentionSequences<>{4, 1, 97}};
  CHECK(testing::shape_of(paged.page_table()) == testing::Shape{4, 1, 7, 1});
  CHECK_THROWS_WITH((Paged{q, pool, pool, cx::AttentionSequences<>{5, 1, 97}}),
                    ContainsSubstring("count 5 as its batch"));
  CHECK_THROWS_WITH((Paged{q, pool, pool, cx::AttentionSequences<>{4, 2, 97}}), ContainsSubstring("max_queries 2"));
  CHECK_THROWS_WITH((Paged{q, pool, pool, cx::AttentionSequences<>{4, 1, 0}}), ContainsSubstring("must be from 1 to"));
  CHECK_THROWS_WITH((Paged{q, pool, tokens_first<bfloat16>({49, 2, 16, 64}), cx::AttentionSequences<>{4, 1, 97}}),
                    ContainsSubstring("same number of pages"));

  const auto tokens = tokens_first<half>({1, 2, 90, 64});
  const auto batch = tokens_first<half>({3, 2, 30, 64});
  const cx::AttentionSequences<> three{3, 40, 40};
  CHECK(testing::shape_of(Ragged{tokens, tokens, tokens, three}.log_sum_exp()) == testing::Shape{3, 2, 40, 1});
  CHECK_THROWS_WITH((Ragged{batch, batch, batch, three}), ContainsSubstring("must have a batch of 1"));
  CHECK_THROWS_WITH((Ragged{tokens, batch, batch, three}), ContainsSubstring("same batch"));
}
